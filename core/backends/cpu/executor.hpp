#pragma once

#include <array>
#include <vector>

#include "core/backends/cpu/networks/network.hpp"
#include "core/backends/cpu/networks/runner.hpp"
#include "core/backends/executor.hpp"

namespace troupe::graph {

/// Parameters in host memory, with the model's networks on the SIMD kernels.
class FusedExecutor final : public Executor {
 public:
  explicit FusedExecutor(const ExecutorSpec& spec);

  size_t size(Buffer buffer) const override { return buffers_[index(buffer)].size(); }
  void read(Buffer buffer, std::span<float> into) const override;
  int64_t refresh_copy(std::span<float> copy, int64_t version) const override;
  void read_outcome(std::span<float> into) const override;
  void write(Buffer buffer, std::span<const float> values) override;
  void step_groups(std::span<const GroupStep> groups) override;
  void move_targets(std::span<const Range> ranges, float share) override;

  std::unique_ptr<Program> compile(const Record& record, const Encoder& encoder) override;
  void lend(std::span<const float> weights) override;

  // The rest is for its programs.

  /// A network at the current weights, or at the targets.
  struct alignas(64) Loaded {
    fused::Network network;
    size_t index = 0;
    At at = At::current;
  };

  Loaded& network(size_t index, At at) { return (at == At::target ? targets_ : networks_)[index]; }
  /// Brings them up to date with the weights.
  void refresh(std::span<Loaded* const> networks);

  const ModelSpec& model() const { return model_; }
  /// Throws unless they reach as far as `end`.
  const float* weights(At at, size_t end) const;
  std::span<float> buffer(Buffer buffer) { return buffers_[index(buffer)]; }
  ThreadPool& pool() { return *pool_; }
  std::span<fused::TouchedRows> tables() { return tables_; }

 private:
  static size_t index(Buffer buffer) { return static_cast<size_t>(buffer); }
  std::span<float> part(Buffer buffer, Range range) {
    return this->buffer(buffer).subspan(range.begin, range.end - range.begin);
  }
  /// Has threads call `visit` on runs of whole cells that cover the weights, for this much work on each.
  template <class Visit>
  void share_cells(size_t work, const Visit& visit);
  void adam(Range range, float scale, const kernels::AdamFactors& factors);
  void project_rows(std::span<const GroupStep> groups);
  void changed(Buffer buffer);

  struct Load {
    fused::Packed* packed = nullptr;
    const float* weights = nullptr;
    fused::Part part;
  };

  const ModelSpec& model_;
  std::shared_ptr<ThreadPool> pool_;
  fused::Runner runner_;
  std::array<std::vector<float>, buffer_count> buffers_;
  std::span<const float> weights_;
  std::vector<fused::TouchedRows> tables_;
  size_t dense_size_;           ///< The weights that are in none of those.
  int64_t version_ = 1;         ///< Of the weights.
  std::vector<float> squares_;  ///< Of the gradient, by cell and group.
  std::vector<float> scales_;   ///< By group.
  fused::Dealer<Range> cells_;
  fused::Dealer<Load> loads_;
  std::vector<Loaded> networks_;
  std::vector<Loaded> targets_;
};

}  // namespace troupe::graph
