#include "algorithms/torch/torch_parameters.hpp"

namespace troupe {
namespace {

std::array<at::Tensor, Parameters::buffer_count> make_buffers(const LearnerContext& context,
                                                              const LossLayout& layout, at::Device device) {
  use_threads(context.threads);
  const auto zeros = [&](size_t size) { return at::zeros({static_cast<int64_t>(size)}, at::device(device)); };
  const size_t size = context.spec.model.size();
  return {zeros(size),
          zeros(size),
          zeros(size),
          zeros(size),
          zeros(layout.has_targets ? size : 0),
          zeros(layout.result_count())};
}

}  // namespace

TorchParameters::TorchParameters(const LearnerContext& context, const LossLayout& layout)
    : device_(context.device),
      current_device_(device_),
      buffers_(make_buffers(context, layout, device_)),
      model_(context.spec.model, tensor(Buffer::weights), TorchModel::Role::trained),
      fixed_model_(context.spec.model, tensor(Buffer::weights), TorchModel::Role::fixed),
      target_model_(context.spec.model, tensor(Buffer::targets), TorchModel::Role::fixed) {}

void TorchParameters::read(Buffer buffer, std::span<float> into) const {
  borrow(into).copy_(tensor(buffer).narrow(0, 0, std::ssize(into)));
}

void TorchParameters::read_outcome(std::span<float> into) const {
  borrow(into).copy_(at::cat({tensor(Buffer::gradient), tensor(Buffer::results)}));
}

void TorchParameters::write(Buffer buffer, std::span<const float> values) {
  tensor(buffer).copy_(upload(borrow(values)));
}

void TorchParameters::step(const kernels::AdamFactors& adam, float max_norm) {
  using Factors = kernels::AdamFactors;
  const auto& [weights, gradient, first_moment, second_moment, targets, results] = buffers_;
  const at::Tensor norm = gradient.norm();
  results.select(0, -1).copy_(norm);
  // Decided on the device, so that the host need not wait.
  const at::Tensor sound = results.isfinite().all();
  const at::Tensor clipped = at::where(sound, gradient * (max_norm / (norm + 1e-6)).clamp_max(1), 0);
  first_moment.lerp_(clipped, 1 - Factors::beta1);
  second_moment.mul_(Factors::beta2).addcmul_(clipped, clipped, 1 - Factors::beta2);
  const at::Tensor spread = second_moment.sqrt().mul_(adam.spread_correction).add_(adam.epsilon);
  weights.addcdiv_(first_moment * sound, spread, -adam.step_size);
}

void TorchParameters::blend_targets(float share) {
  tensor(Buffer::targets).mul_(1 - share).add_(tensor(Buffer::weights), share);
}

at::Tensor TorchParameters::upload(const at::Tensor& host) const {
  if (device_.is_cpu()) return host;
  // libtorch keeps a pinned block from being reused until the copy from it is done.
  const at::Tensor pinned = at::empty(host.sizes(), host.options().pinned_memory(true)).copy_(host);
  return pinned.to(device_, /*non_blocking=*/true);
}

void TorchParameters::backward(const at::Tensor& loss, std::vector<at::Tensor> metrics, const ModelPass& pass,
                               const at::Tensor& errors, size_t first_error) {
  const std::vector<at::Tensor>& inputs = model_.tensors();
  std::vector<at::Tensor> gradients =
      torch::autograd::grad({loss}, inputs, {}, false, false, /*allow_unused=*/true);
  const at::NoGradGuard no_grad;
  for (size_t i = 0; i < inputs.size(); ++i) {
    gradients[i] = (gradients[i].defined() ? gradients[i] : at::zeros_like(inputs[i])).reshape(-1);
  }
  at::Tensor gradient = tensor(Buffer::gradient);
  at::cat_out(gradient, gradients);

  metrics.push_back(pass.acting_outputs.abs().mean(1).sum() * pass.scale);
  for (const at::Tensor& metric : pass.trunk.metrics)
    metrics.push_back(metric.to(at::kFloat).sum() * pass.scale);
  const at::Tensor& results = tensor(Buffer::results).zero_();
  results.narrow(0, 0, std::ssize(metrics)).copy_(at::stack(metrics));
  if (errors.defined()) {
    results.narrow(0, static_cast<int64_t>(metrics.size() + first_error), errors.numel()).copy_(errors);
  }
}

void TorchParameters::skip() {
  tensor(Buffer::gradient).zero_();
  tensor(Buffer::results).zero_();
}

}  // namespace troupe
