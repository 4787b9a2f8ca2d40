#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "core/algorithm/policy_spec.hpp"
#include "core/data/flow.hpp"
#include "core/model/encoder.hpp"

namespace troupe {

class ThreadPool;

/// One learner's part of every minibatch.
struct Partition {
  size_t rank = 0;
  size_t count = 1;

  /// Its rows are `begin(n)` to `end(n)` of `n`. There may be none.
  size_t begin(size_t rows) const { return rows * rank / count; }
  size_t end(size_t rows) const { return rows * (rank + 1) / count; }

  template <class T>
  std::span<T> of(std::span<T> rows) const {
    return rows.first(end(rows.size())).subspan(begin(rows.size()));
  }
};

struct LearnerContext {
  const PolicySpec& spec;
  const Encoder& encoder;  ///< Holds the filter that the data was sampled with.
  Rng rng;                 ///< The same on every learner, so that they agree on every shuffle.
  Partition shard;
  std::string device = "cpu";
  size_t threads = 1;  ///< For libtorch.
  /// For the kernels; null for one thread. The policies of one learner share it.
  std::shared_ptr<ThreadPool> pool = nullptr;
};

/// Trains one policy. It is handed its data, never asks for any, and never waits.
///
/// After `prepare`, each update is `gradients` then `apply`. Several learners exchange what
/// `take_gradients` gives between the two, and each calls `set_gradients` with the sum.
class Learner {
 public:
  virtual ~Learner() = default;

  /// Under replay, before the draw that may first have them: the rewards of the steps that have come.
  virtual void count_rewards(const Readings& /*readings*/, Metrics& /*metrics*/) {}
  /// The reward that its Q values and state values count as 1, if that is not the environment's own 1.
  virtual std::optional<double> reward_unit() const { return {}; }
  /// For values that another run learnt.
  virtual void set_reward_unit(double /*unit*/) {}

  /// Whether it will keep that many frames of a replay table on its device.
  virtual bool keep_frames(size_t /*count*/, size_t /*bytes*/) { return false; }
  /// Then, before `prepare`: the `Draw::frames` that stand for a draw's observations.
  virtual void take_frames(const Batch& /*frames*/) {}

  /// Takes a whole draw, the same on every learner, and returns the number of minibatches in it.
  virtual size_t prepare(const Batch& data, Metrics& metrics) = 0;

  /// The gradient of this learner's rows, weighted so that the shards' gradients add up to the
  /// minibatch's. It stays on the learner's device.
  virtual void gradients(size_t minibatch, const Clock& clock) = 0;

  /// A copy of the rows that the last `gradients` used, for callbacks.
  virtual Batch last_rows() const = 0;

  /// The gradient and the loss's other results, as arrays of floats that add up over shards.
  virtual Batch take_gradients() = 0;
  virtual void set_gradients(const Batch& gradients) = 0;

  /// Clips, steps the optimiser, moves any targets and logs the update's metrics. Throws, naming it,
  /// if a loss or the gradient is not finite.
  virtual void apply(const Clock& clock, Metrics& metrics) = 0;

  /// On a device, `apply` may leave an update's metrics and their check for later, and so not wait. This is
  /// how many it has left. The caller keeps that within `ParameterStore::most_kept`.
  virtual size_t unsettled() const { return 0; }
  /// Does them for the oldest such update.
  virtual void settle(Metrics& /*metrics*/) {}

  /// Whether the last `apply` found that the rest of the draw's minibatches should be left out.
  virtual bool had_enough() const { return false; }

  /// The last update's error on each row of its minibatch, where the algorithm has priorities.
  virtual std::span<const float> errors() const = 0;

  /// A copy of the first `count` parameters.
  virtual Array parameters(size_t count) const = 0;

  /// Replaces them all. Any target networks become the same.
  virtual void set_parameters(std::span<const float> parameters) = 0;

  // On a device, each of these queues the work of the call that must follow it, and does not wait. A run
  // makes one for every policy before it makes any of those calls, and so waits once.

  virtual void before_take_gradients() {}
  virtual void before_apply(const Clock& /*clock*/) {}
  virtual void before_parameters(size_t /*count*/) const {}

  /// All but the parameters that it needs to go on bit for bit.
  virtual Batch state() const = 0;
  virtual void restore(const Batch& state) = 0;
};

}  // namespace troupe
