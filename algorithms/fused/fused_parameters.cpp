#include "algorithms/fused/fused_parameters.hpp"

#include <cmath>

namespace troupe {

FusedParameters::FusedParameters(const ModelSpec& model, const LossLayout& layout)
    : model_(model), model_metric_(layout.own_metrics) {
  for (auto& buffer : buffers_) buffer.resize(model.size());
  if (!layout.has_targets) buffers_[index(Buffer::targets)] = std::vector<float>();
  buffers_[index(Buffer::results)] = std::vector<float>(layout.result_count());
  for (const MlpSpec& mlp : model.mlps()) {
    networks_.push_back({kernels::Mlp(mlp)});
    if (layout.has_targets) targets_.push_back({kernels::Mlp(mlp)});
  }
}

void FusedParameters::read(Buffer buffer, std::span<float> into) const {
  std::copy_n(buffers_[index(buffer)].begin(), into.size(), into.begin());
}

void FusedParameters::read_outcome(std::span<float> into) const {
  read(Buffer::gradient, into.first(size(Buffer::gradient)));
  read(Buffer::results, into.last(size(Buffer::results)));
}

void FusedParameters::write(Buffer buffer, std::span<const float> values) {
  std::ranges::copy(values, buffers_[index(buffer)].begin());
  changed(buffer);
}

void FusedParameters::step(const kernels::AdamFactors& adam, float max_norm) {
  auto& [weights, gradient, first_moment, second_moment, targets, results] = buffers_;
  const float norm = results.back() = std::sqrt(kernels::dot(gradient, gradient));
  if (!kernels::all_finite(results)) return;
  kernels::adam(weights, gradient.data(), first_moment.data(), second_moment.data(),
                std::min(max_norm / (norm + 1e-6F), 1.0F), adam);
  changed(Buffer::weights);
}

void FusedParameters::blend_targets(float share) {
  kernels::blend(buffers_[index(Buffer::targets)], 1 - share, buffers_[index(Buffer::weights)], share);
  changed(Buffer::targets);
}

std::span<float> FusedParameters::fresh_results() {
  std::vector<float>& results = buffers_[index(Buffer::results)];
  std::ranges::fill(results, 0);
  return results;
}

void FusedParameters::log_model(const kernels::Pass& acting, float scale) {
  float total = 0;
  for (size_t j = 0; j < acting.outputs.rows(); ++j)
    total += kernels::absolute_sum({acting.outputs[j], acting.rows});
  buffers_[index(Buffer::results)][model_metric_] = total * scale / static_cast<float>(acting.outputs.rows());
}

void FusedParameters::zero_gradient() {
  std::ranges::fill(buffers_[index(Buffer::gradient)], 0);
}

const kernels::Mlp& FusedParameters::loaded(std::vector<Loaded>& among, Buffer from, const MlpSpec& mlp) {
  Loaded& network = among.at(static_cast<size_t>(&mlp - model_.mlps().data()));
  if (std::exchange(network.stale, false)) network.mlp.load(buffers_[index(from)].data());
  return network.mlp;
}

void FusedParameters::changed(Buffer buffer) {
  if (buffer != Buffer::weights && buffer != Buffer::targets) return;
  for (Loaded& network : buffer == Buffer::weights ? networks_ : targets_) network.stale = true;
}

}  // namespace troupe
