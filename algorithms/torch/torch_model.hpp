#pragma once

#include <span>
#include <vector>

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

  /// [rows, inputs] to [rows, outputs].
  at::Tensor mlp(const MlpSpec& mlp, at::Tensor inputs) const;

  const at::Tensor& tensor(std::string_view name) const { return tensors_.at(spec_.tensor_index(name)); }
  const std::vector<at::Tensor>& tensors() const { return tensors_; }

 private:
  const ModelSpec& spec_;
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
