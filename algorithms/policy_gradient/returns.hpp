#pragma once

// Returns and advantages over a trajectory's rows (see `RowKind`). Every span has one element for
// each row, and what is written for a closing row is 0.

#include <span>
#include <unordered_map>

#include "core/data/moments.hpp"
#include "core/data/trajectory.hpp"

namespace troupe {

struct Steps {
  std::span<const RowKind> kind;
  std::span<const float> reward;
  std::span<const float> value;  ///< Of every row's observation, closing rows included.

  /// The value of what the step in row `i` led to.
  float next_value(size_t i) const { return kind[i + 1] == RowKind::terminated ? 0 : value[i + 1]; }
};

/// Generalised advantage estimation (Schulman et al. 2016, eq. 16). The critic's target is the
/// advantage plus the value.
void gae(const Steps& steps, float gamma, float lambda, std::span<float> advantage, std::span<float> target);

struct VTraceLimits {
  double rho = 1;
  double c = 1;
};

/// V-trace (Espeholt et al. 2018, eq. 1 and remark 2), where `ratio` is each action's chance under the
/// learner's policy over its chance under the worker's. The advantage is not yet multiplied by rho.
/// With every ratio 1, it equals `gae`.
void vtrace(const Steps& steps, std::span<const float> ratio, float gamma, float lambda, VTraceLimits limits,
            std::span<float> advantage, std::span<float> target);

/// Shifts and scales `values` at `rows` to mean 0 and deviation 1. Equal values all become 0.
void standardise(std::span<float> values, std::span<const uint32_t> rows);

/// The share of the targets' variance that the values account for; NaN if they have none.
double explained_variance(std::span<const float> value, std::span<const float> target,
                          std::span<const uint32_t> rows);

/// Divides rewards by the running deviation of the discounted return, and clips them to [-10, 10].
class RewardScaler {
 public:
  explicit RewardScaler(double gamma) : gamma_(gamma) {}

  /// Counts the trajectory's returns first, and then scales its rewards into `scaled`.
  void scale(const Batch& trajectory, std::span<float> scaled);

  Moments returns{1};

 private:
  double gamma_;
  std::unordered_map<int32_t, double> running_;  ///< By lane, for episodes that were cut.
};

}  // namespace troupe
