#include "core/backends/torch/executor.hpp"

#include <c10/core/DeviceGuard.h>

namespace troupe::graph {
namespace {

/// One that only acts has an urgent stream of its own, so that it does not queue behind a learner's update.
c10::Stream choose_stream(const ExecutorSpec& spec) {
  const at::Device device(spec.device);
  const c10::impl::VirtualGuardImpl backend(device.type());
  const c10::DeviceGuard current(device);
  return device.is_cuda() && spec.results == 0
             ? backend.getStreamFromGlobalPool(backend.getDevice(), /*isHighPriority=*/true)
             : backend.getStream(backend.getDevice());
}

std::array<at::Tensor, ParameterStore::buffer_count> make_buffers(const ExecutorSpec& spec,
                                                                  c10::Stream stream) {
  const c10::StreamGuard current(stream);
  use_threads(spec.threads);
  const auto zeros = [&](size_t size) { return at::zeros({signed_size(size)}, at::device(stream.device())); };
  const size_t size = spec.model.size();
  const size_t trained = spec.results > 0 ? size : 0;
  return {
      zeros(size),        zeros(trained), zeros(trained), zeros(trained), zeros(spec.has_targets ? size : 0),
      zeros(spec.results)};
}

}  // namespace

TorchExecutor::TorchExecutor(const ExecutorSpec& spec)
    : spec_(spec.model),
      stream_(choose_stream(spec)),
      buffers_(make_buffers(spec, stream_)),
      held_(spec.results > 0 ? spec.model.size() : 0),
      models_{TorchModel(spec.model, tensor(Buffer::weights), TorchModel::Role::trained),
              TorchModel(spec.model, tensor(Buffer::weights), TorchModel::Role::fixed),
              TorchModel(spec.model, tensor(Buffer::targets), TorchModel::Role::fixed)} {}

void TorchExecutor::request(Buffer buffer, size_t count) const {
  const auto current = on_stream();
  at::Tensor& requested = requested_[static_cast<size_t>(buffer)];
  if (!requested.defined() || requested.numel() != signed_size(count))
    requested = download(part(buffer, {0, count}));
}

void TorchExecutor::read(Buffer buffer, std::span<float> into) const {
  request(buffer, into.size());
  wait();
  borrow(into).copy_(std::exchange(requested_[static_cast<size_t>(buffer)], {}));
}

void TorchExecutor::read_outcome(std::span<float> into) const {
  request(Buffer::results, size(Buffer::results));
  read(Buffer::gradient, into.first(size(Buffer::gradient)));
  read(Buffer::results, into.last(size(Buffer::results)));
}

void TorchExecutor::write(Buffer buffer, std::span<const float> values) {
  const auto current = on_stream();
  part(buffer, {0, values.size()}).copy_(upload(borrow(values)));
}

void TorchExecutor::step_groups(std::span<const GroupStep> groups) {
  const auto current = on_stream();
  const at::Tensor total = tensor(Buffer::results).select(0, -1).zero_();
  std::vector<at::Tensor> norms;
  for (const GroupStep& group : groups) {
    at::Tensor squares = at::zeros({}, floats());
    for (const Range& range : group.ranges) squares += part(Buffer::gradient, range).square().sum();
    for (const Table& table : group.sparse) squares += part(Buffer::gradient, table.range()).square().sum();
    total.add_(squares);
    norms.push_back(squares.sqrt());
  }
  total.sqrt_();
  // Decided on the device, so that the host need not wait.
  const at::Tensor sound = tensor(Buffer::results).isfinite().all();
  for (size_t g = 0; g < groups.size(); ++g) {
    const auto& [ranges, adam, max_norm, decayed, decay, assigned, unit, sparse] = groups[g];
    for (const Range& range : assigned)
      part(Buffer::weights, range).sub_(at::where(sound, part(Buffer::gradient, range), 0));
    for (const Range& range : decayed) part(Buffer::weights, range).mul_(1 - decay * sound);
    const at::Tensor scale = (max_norm / (norms[g] + 1e-6)).clamp_max(1);
    for (const Range& range : ranges) {
      const at::Tensor clipped = at::where(sound, part(Buffer::gradient, range) * scale, 0);
      const at::Tensor first = part(Buffer::first_moment, range).lerp_(clipped, 1 - adam.beta1);
      const at::Tensor second =
          part(Buffer::second_moment, range).mul_(adam.beta2).addcmul_(clipped, clipped, 1 - adam.beta2);
      const at::Tensor spread = second.sqrt().mul_(adam.spread_correction).add_(adam.epsilon);
      part(Buffer::weights, range).addcdiv_(first * sound, spread, -adam.step_size);
    }
    for (const Table& table : sparse) step_rows(table, at::where(sound, scale, 0), adam);
    for (const Table& table : unit) {
      const at::Tensor weights = rows_of(Buffer::weights, table);
      weights.div_(at::where(sound, weights.square().sum(1, true).sqrt().clamp_min(1e-12), 1));
    }
  }
}

/// With a scale of 0 it changes nothing.
void TorchExecutor::step_rows(const Table& table, const at::Tensor& scale, const kernels::AdamFactors& adam) {
  const at::Tensor gradient = rows_of(Buffer::gradient, table), clipped = gradient * scale;
  const at::Tensor moves = gradient.ne(0).any(1, true).logical_and(scale > 0);
  const at::Tensor first = rows_of(Buffer::first_moment, table),
                   second = rows_of(Buffer::second_moment, table);
  first.copy_(at::where(moves, first.lerp(clipped, 1 - adam.beta1), first));
  second.copy_(at::where(moves, second * adam.beta2 + clipped.square() * (1 - adam.beta2), second));
  const at::Tensor spread = second.sqrt().mul_(adam.spread_correction).add_(adam.epsilon);
  rows_of(Buffer::weights, table).addcdiv_(first * moves, spread, -adam.step_size);
}

void TorchExecutor::move_targets(std::span<const Range> ranges, float share) {
  const auto current = on_stream();
  for (const Range& range : ranges)
    part(Buffer::targets, range).mul_(1 - share).add_(part(Buffer::weights, range), share);
}

std::unique_ptr<Program> TorchExecutor::compile(const Record& record, const Encoder& encoder) {
  const auto current = on_stream();
  return make_torch_program(*this, record, encoder);
}

void TorchExecutor::lend(std::span<const float> weights) {
  write(Buffer::weights, weights);
  held_ = weights.size();
}

const TorchModel& TorchExecutor::model(At at, size_t end) const {
  const size_t held = at == At::target ? size(Buffer::targets) : held_;
  if (held < end) fail("a graph needs {} of the model's weights, and only {} are here", end, held);
  return models_[static_cast<size_t>(at)];
}

at::Tensor TorchExecutor::upload(const at::Tensor& host) const {
  if (!on_device()) return host;
  // libtorch keeps a pinned block from being reused until the copy from it is done.
  const at::Tensor pinned = at::empty(host.sizes(), host.options().pinned_memory(true)).copy_(host);
  return pinned.to(stream_.device(), /*non_blocking=*/true);
}

at::Tensor TorchExecutor::download(const at::Tensor& tensor) const {
  if (!on_device()) return tensor;
  return at::empty(tensor.sizes(), at::dtype(tensor.dtype()).pinned_memory(true))
      .copy_(tensor, /*non_blocking=*/true);
}

at::Tensor TorchExecutor::part(Buffer buffer, Range range) const {
  return tensor(buffer).slice(0, signed_size(range.begin), signed_size(range.end));
}

at::Tensor TorchExecutor::rows_of(Buffer buffer, const Table& table) const {
  return part(buffer, table.range()).view({signed_size(table.rows), signed_size(table.width)});
}

}  // namespace troupe::graph
