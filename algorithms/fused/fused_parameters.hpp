#pragma once

#include <array>
#include <vector>

#include "algorithms/common/parameters.hpp"
#include "core/algorithm/learner.hpp"
#include "core/model/mlp.hpp"

namespace troupe {

/// The mean size of a row's outputs, summed over the rows.
float output_magnitude(const kernels::Pass& pass);

/// Parameters in host memory, with the model's networks on the SIMD kernels.
///
/// Work is divided between two *sides*, which run at once if the learner has two threads. The networks
/// belong to them in turn, so that each one's weights stay in one core's cache.
class FusedParameters final : public Parameters {
 public:
  FusedParameters(const LearnerContext& context, const LossLayout& layout);

  size_t size(Buffer buffer) const override { return buffers_[index(buffer)].size(); }
  void read(Buffer buffer, std::span<float> into) const override;
  void read_outcome(std::span<float> into) const override;
  void write(Buffer buffer, std::span<const float> values) override;
  void step(const kernels::AdamFactors& adam, float max_norm) override;
  void blend_targets(float share) override;

  /// Calls `half(0)` and `half(1)`.
  template <class Half>
  void on_both_sides(const Half& half) {
    tandem_->run(half);
  }
  /// For a network that is trained while neither side has other work.
  void backward_on_both_sides(const MlpSpec& mlp, kernels::Pass& pass, kernels::Mlp::Write write = {}) {
    network(mlp).backward(pass, gradient(), write, tandem_.get());
  }
  size_t side_of(const MlpSpec& mlp) const { return index(mlp) % 2; }

  /// One of the model's MLPs, with the current weights or targets. It is loaded by the first call after a
  /// change, so two sides may ask for the same one only after that.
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
  struct alignas(64) Loaded {
    kernels::Mlp mlp;
    bool stale = true;
  };

  /// Some of every buffer that is laid out like the weights.
  struct Range {
    size_t begin;
    size_t end;

    std::span<float> of(std::vector<float>& buffer) const { return {&buffer[begin], end - begin}; }
  };

  size_t index(const MlpSpec& mlp) const { return static_cast<size_t>(&mlp - model_.mlps().data()); }
  static size_t index(Buffer buffer) { return static_cast<size_t>(buffer); }
  const kernels::Mlp& loaded(std::vector<Loaded>& among, Buffer from, const MlpSpec& mlp);
  void changed(Buffer buffer);

  const ModelSpec& model_;
  size_t model_metric_;
  std::shared_ptr<Tandem> tandem_;
  std::array<std::vector<Range>, 2> ranges_;  ///< By side.
  std::array<std::vector<float>, buffer_count> buffers_;
  std::vector<Loaded> networks_;
  std::vector<Loaded> targets_;
};

}  // namespace troupe
