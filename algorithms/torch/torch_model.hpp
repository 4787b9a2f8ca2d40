#pragma once

#include <span>
#include <vector>

#include "algorithms/torch/custom_model.hpp"
#include "algorithms/torch/torch.hpp"
#include "core/kernels/matrix.hpp"
#include "core/model/model_spec.hpp"

namespace troupe {

/// A `ModelSpec` on libtorch: its tensors are views into one flat buffer. A forward pass is a
/// function of those and its inputs, and stores nothing.
class TorchModel {
 public:
  enum class Role : unsigned char { trained, fixed };

  /// `flat` may stop short, and the model then lacks the later tensors.
  TorchModel(const ModelSpec& spec, const at::Tensor& flat, Role role);

  /// All that the trunk works out.
  struct Trunk {
    at::Tensor features;              ///< [rows, features]: the inputs themselves if there is no trunk.
    at::Tensor state;                 ///< [sequences that reach the last step, state size].
    std::vector<at::Tensor> metrics;  ///< Each is [rows].
  };

  /// For a recurrent model the rows are packed sequences, as in `PolicyMinibatch`, which start from
  /// `state`. Without `sequences_by_step`, each row is a sequence.
  Trunk trunk(at::Tensor inputs, const at::Tensor& state = {},
              std::span<const size_t> sequences_by_step = {}) const;

  /// [rows, inputs] to [rows, outputs].
  at::Tensor mlp(const MlpSpec& mlp, at::Tensor inputs) const;

  const at::Tensor& tensor(std::string_view name) const { return tensors_.at(spec_.tensor_index(name)); }
  const std::vector<at::Tensor>& tensors() const { return tensors_; }

 private:
  void run_custom(Trunk& trunk) const;
  void run_lstm(Trunk& trunk, const at::Tensor& state, std::span<const size_t> sequences_by_step) const;

  const ModelSpec& spec_;
  std::unique_ptr<CustomModel> custom_;
  std::vector<at::Tensor> tensors_;
};

/// Host memory as a tensor that shares it.
at::Tensor borrow(const float* data, size_t rows, size_t columns);
at::Tensor borrow(std::span<const float> values);
/// A [columns, rows] matrix as a [rows, columns] tensor.
at::Tensor borrow_transposed(const kernels::Matrix& matrix);

/// libtorch keeps its thread count for each thread, so call this on the thread that will compute.
void use_threads(size_t count);

}  // namespace troupe
