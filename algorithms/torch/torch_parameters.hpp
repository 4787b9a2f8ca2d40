#pragma once

#include <array>

#include "algorithms/common/parameters.hpp"
#include "algorithms/torch/torch_model.hpp"
#include "core/algorithm/learner.hpp"

namespace troupe {

/// Parameters as libtorch tensors on the learner's device. Only `read` waits for the device.
class TorchParameters final : public Parameters {
 public:
  TorchParameters(const LearnerContext& context, const LossLayout& layout);

  size_t size(Buffer buffer) const override { return static_cast<size_t>(tensor(buffer).numel()); }
  void read(Buffer buffer, std::span<float> into) const override;
  void read_outcome(std::span<float> into) const override;
  void write(Buffer buffer, std::span<const float> values) override;
  void step(const kernels::AdamFactors& adam, float max_norm) override;
  void blend_targets(float share) override;

  const TorchModel& model() const { return model_; }
  /// The same weights, which no gradient reaches.
  const TorchModel& fixed_model() const { return fixed_model_; }
  const TorchModel& target_model() const { return target_model_; }

  /// Host data on the learner's device, by way of pinned memory and without waiting.
  at::Tensor upload(const at::Tensor& host) const;

  /// The forward pass that the model's metrics come from.
  struct ModelPass {
    const TorchModel::Trunk& trunk;
    const at::Tensor& acting_outputs;
    float scale;  ///< Each row's weight.
  };

  /// Stores the loss's gradient, its own metrics and the model's, and the errors of the rows from
  /// `first_error`.
  void backward(const at::Tensor& loss, std::vector<at::Tensor> metrics, const ModelPass& pass,
                const at::Tensor& errors = {}, size_t first_error = 0);

  /// For a shard with no rows: the gradient and the results are 0.
  void skip();

 private:
  const at::Tensor& tensor(Buffer buffer) const { return buffers_[static_cast<size_t>(buffer)]; }

  at::Device device_;
  c10::DeviceGuard current_device_;  ///< Keeps this thread from making a context on any other.
  std::array<at::Tensor, buffer_count> buffers_;
  TorchModel model_;
  TorchModel fixed_model_;
  TorchModel target_model_;
};

}  // namespace troupe
