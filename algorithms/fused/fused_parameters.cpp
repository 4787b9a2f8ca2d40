#include "algorithms/fused/fused_parameters.hpp"

#include <cmath>

namespace troupe {

float output_magnitude(const kernels::Pass& pass) {
  float total = 0;
  for (size_t j = 0; j < pass.outputs.rows(); ++j)
    total += kernels::absolute_sum({pass.outputs[j], pass.rows});
  return total / static_cast<float>(pass.outputs.rows());
}

FusedParameters::FusedParameters(const LearnerContext& context, const LossLayout& layout)
    : model_(context.spec.model), model_metric_(layout.own_metrics), tandem_(context.tandem) {
  for (auto& buffer : buffers_) buffer.resize(model_.size());
  if (!layout.has_targets) buffers_[index(Buffer::targets)] = std::vector<float>();
  buffers_[index(Buffer::results)] = std::vector<float>(layout.result_count());
  const std::span<const MlpSpec> mlps = model_.mlps();
  for (size_t i = 0; i < mlps.size(); ++i) {
    networks_.push_back({kernels::Mlp(mlps[i])});
    if (layout.has_targets) targets_.push_back({kernels::Mlp(mlps[i], kernels::Mlp::Use::inference)});
    // Any other tensors go with a network beside them.
    ranges_[side_of(mlps[i])].push_back(
        {i == 0 ? 0 : mlps[i].offset, i + 1 < mlps.size() ? mlps[i + 1].offset : model_.size()});
  }
}

void FusedParameters::read(Buffer buffer, std::span<float> into) const {
  // In one piece, a large copy would bypass the cache, where the pages that it goes to have just been
  // cleared.
  constexpr size_t piece = 1 << 16;
  for (size_t at = 0; at < into.size(); at += piece)
    std::copy_n(&buffers_[index(buffer)][at], std::min(piece, into.size() - at), &into[at]);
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
  std::vector<float>& gradient = buffers_[index(Buffer::gradient)];
  std::vector<float>& results = buffers_[index(Buffer::results)];
  std::array<float, 2> squares{};
  on_both_sides([&](size_t side) {
    for (const Range& range : ranges_[side])
      squares[side] += kernels::dot(range.of(gradient), range.of(gradient));
  });
  const float norm = results.back() = std::sqrt(squares[0] + squares[1]);
  if (!kernels::all_finite(results)) return;
  const float scale = std::min(max_norm / (norm + 1e-6F), 1.0F);
  on_both_sides([&](size_t side) {
    for (const Range& range : ranges_[side]) {
      const auto part = [&](Buffer buffer) { return range.of(buffers_[index(buffer)]); };
      kernels::adam(part(Buffer::weights), part(Buffer::gradient).data(), part(Buffer::first_moment).data(),
                    part(Buffer::second_moment).data(), scale, adam);
    }
  });
  changed(Buffer::weights);
}

void FusedParameters::blend_targets(float share) {
  on_both_sides([&](size_t side) {
    for (const Range& range : ranges_[side]) {
      kernels::blend(range.of(buffers_[index(Buffer::targets)]), 1 - share,
                     range.of(buffers_[index(Buffer::weights)]), share);
    }
  });
  changed(Buffer::targets);
}

std::span<float> FusedParameters::fresh_results() {
  std::vector<float>& results = buffers_[index(Buffer::results)];
  std::ranges::fill(results, 0);
  return results;
}

void FusedParameters::log_model(const kernels::Pass& acting, float scale) {
  buffers_[index(Buffer::results)][model_metric_] = output_magnitude(acting) * scale;
}

void FusedParameters::zero_gradient() {
  std::ranges::fill(buffers_[index(Buffer::gradient)], 0);
}

const kernels::Mlp& FusedParameters::loaded(std::vector<Loaded>& among, Buffer from, const MlpSpec& mlp) {
  Loaded& network = among.at(index(mlp));
  if (network.stale) {
    network.mlp.load(buffers_[index(from)].data());
    network.stale = false;
  }
  return network.mlp;
}

void FusedParameters::changed(Buffer buffer) {
  if (buffer != Buffer::weights && buffer != Buffer::targets) return;
  for (Loaded& network : buffer == Buffer::weights ? networks_ : targets_) network.stale = true;
}

}  // namespace troupe
