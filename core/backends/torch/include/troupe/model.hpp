#pragma once

// Your own layers on libtorch: derive from `CustomModel`, and call `register_model`. Link `Troupe::torch`
// too. <troupe/module.hpp> takes a `torch::nn::Module` as it is.

#include <span>
#include <vector>

#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <torch/csrc/autograd/autograd.h>

#include "core/kernels/matrix.hpp"
#include "core/model/custom_model.hpp"

namespace troupe {

/// A `ModelSpec` on libtorch: its tensors are views into one flat buffer. A forward pass is a function of
/// those and its inputs, and stores nothing.
class TorchModel {
 public:
  enum class Role : unsigned char { trained, fixed };

  /// `flat` may stop short, and the model then lacks the later tensors.
  TorchModel(const ModelSpec& spec, const at::Tensor& flat, Role role);

  const at::Tensor& tensor(std::string_view name) const { return tensors_.at(spec_.tensor_index(name)); }
  const std::vector<at::Tensor>& tensors() const { return tensors_; }

  /// All that a network works out.
  struct Outputs {
    at::Tensor features;              ///< [rows, outputs].
    at::Tensor state;                 ///< [sequences that reach the last step, state size].
    std::vector<at::Tensor> metrics;  ///< Each is [rows].
    /// What is to be subtracted from buffers, by their places among the model's tensors.
    std::vector<std::pair<size_t, at::Tensor>> changes = {};
  };

  /// Each input is [rows, width], and an image may be bytes. A recurrent state has a row for each sequence.
  /// Those are packed: every one's first step, longest first, then every second step, and so on, with
  /// `sequences_by_step` reaching each. Without that, each row is a sequence. In training, the context is the
  /// last input.
  Outputs network(const NetworkSpec& network, std::span<const at::Tensor> inputs,
                  std::span<const size_t> sequences_by_step = {}, bool in_training = false) const;
  /// The network called `trunk`, or the inputs themselves if there is none.
  Outputs trunk(at::Tensor inputs, const at::Tensor& state = {},
                std::span<const size_t> sequences_by_step = {}) const;

 private:
  struct Prepared;

  at::Tensor run_custom(const CustomLayer& layer, const at::Tensor& inputs, Outputs& outputs) const;

  const ModelSpec& spec_;
  std::shared_ptr<CustomModel> custom_;
  std::shared_ptr<Prepared> prepared_;
  std::vector<at::Tensor> tensors_;
};

/// Makes a module's parameter or buffer share the memory of the model's tensor. If both take gradients, it
/// takes that tensor's place; so one that is frozen stays as it is.
void share_tensor(const at::Tensor& own, at::Tensor& in_model);

/// Host memory as a tensor that shares it.
at::Tensor borrow(const float* data, size_t rows, size_t columns);
at::Tensor borrow(std::span<const float> values);
/// A [columns, rows] matrix as a [rows, columns] tensor.
at::Tensor borrow_transposed(const kernels::Matrix& matrix);

/// libtorch keeps its thread count for each thread, so call this on the thread that will compute.
void use_threads(size_t count);

}  // namespace troupe
