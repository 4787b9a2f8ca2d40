#pragma once

#include <array>
#include <vector>

#include "algorithms/common/parameters.hpp"
#include "core/kernels/mlp.hpp"

namespace troupe {

/// Parameters in host memory, with the model's networks on the SIMD kernels.
class FusedParameters final : public Parameters {
 public:
  FusedParameters(const ModelSpec& model, const LossLayout& layout);

  size_t size(Buffer buffer) const override { return buffers_[index(buffer)].size(); }
  void read(Buffer buffer, std::span<float> into) const override;
  void read_outcome(std::span<float> into) const override;
  void write(Buffer buffer, std::span<const float> values) override;
  void step(const kernels::AdamFactors& adam, float max_norm) override;
  void blend_targets(float share) override;

  /// One of the model's MLPs, with the current weights or targets.
  const kernels::Mlp& network(const MlpSpec& mlp) { return loaded(networks_, Buffer::weights, mlp); }
  const kernels::Mlp& target(const MlpSpec& mlp) { return loaded(targets_, Buffer::targets, mlp); }

  const float* weights() const { return buffers_[index(Buffer::weights)].data(); }
  float* gradient() { return buffers_[index(Buffer::gradient)].data(); }
  /// Zeroes the results and returns them, for a loss to fill.
  std::span<float> fresh_results();
  /// Writes the model's metric from the acting network's pass.
  void log_model(const kernels::Pass& acting, float scale);
  /// For a shard with no rows.
  void zero_gradient();

 private:
  struct Loaded {
    kernels::Mlp mlp;
    bool stale = true;
  };

  static size_t index(Buffer buffer) { return static_cast<size_t>(buffer); }
  const kernels::Mlp& loaded(std::vector<Loaded>& among, Buffer from, const MlpSpec& mlp);
  void changed(Buffer buffer);

  const ModelSpec& model_;
  size_t model_metric_;
  std::array<std::vector<float>, buffer_count> buffers_;
  std::vector<Loaded> networks_;
  std::vector<Loaded> targets_;
};

}  // namespace troupe
