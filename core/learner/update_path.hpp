#pragma once

#include <deque>
#include <memory>
#include <utility>
#include <vector>

#include "core/data/normaliser.hpp"
#include "core/learner/exchange.hpp"
#include "core/learner/league.hpp"
#include "core/spec/run_spec.hpp"
#include "core/support/stopwatch.hpp"

namespace troupe {

/// Everything that a learner needs to go on from where another stopped.
struct LearnerState {
  Clock clock;
  Batch weights;    ///< `POLICY/model/TENSOR`, `POLICY/filter/...` and any `POLICY/reward_unit`.
  Batch optimiser;  ///< `POLICY/...`, from `Learner::state`.

  auto fields() { return std::tie(clock, weights, optimiser); }
};

/// The whole models in saved weights, ready for policies. Throws if they do not fit the run.
Weights unpack_weights(const RunSpec& spec, const LearnerState& saved);
/// The reverse.
Batch pack_weights(const RunSpec& spec, const Weights& whole);

/// The one way in which weights change, for every algorithm, backend and number of learners. It
/// holds a `Learner` and an observation filter for each policy, and the clock.
///
///     begin(draw);  while (pending()) { gradients(); apply(); }  finish();
class UpdatePath {
 public:
  /// On a worker it only `differentiate`s. The learner's draws
  /// then hold gradients, which its `gradients()` takes over in place of computing them.
  enum class Site : uint8_t { learner, worker };

  /// Without a device, a learner has the one that the config gives its rank, and a worker the CPU. Without a
  /// pool it has one thread.
  UpdatePath(const RunSpec& spec, Partition shard, int64_t generation, Site site = Site::learner,
             const std::string& device = "", const std::shared_ptr<ThreadPool>& pool = nullptr);

  /// Takes the weights and filter of each policy whose batch is not empty, as a fresh start.
  void load(std::span<const Batch> policies);

  /// Replaces a fragment's steps with their gradients at the whole weights that sampled them.
  Fragment differentiate(Fragment fragment, const Weights& weights);

  void begin(const Draw& draw);
  /// False when the draw is used up, or `stop.updates` is reached.
  bool pending() const { return next_ < minibatches_ && !at_limit(); }
  bool at_limit() const;

  void gradients();
  Share take_gradients();
  /// Replaces the gradients with the sum of every learner's.
  void set_gradients(const Share& total);
  void apply();

  /// Only now do the draw's observations join the filters, so that its updates saw the inputs that
  /// the workers saw. The very first have joined at `begin`: the workers saw none of those.
  Feedback finish();

  /// The acting parts, as the next version.
  Weights publish();
  /// The acting parts, without making a new version.
  Weights weights();
  /// With the critics too.
  Weights whole_weights() const;

  const Clock& clock() const { return clock_; }
  /// What has been logged since the last call.
  Metrics take_metrics();

  LearnerState state() const;
  void restore(const LearnerState& state);

 private:
  struct Trainee {
    explicit Trainee(const PolicySpec& spec);

    void set_normaliser(Normaliser given);
    void count(std::span<const float> observations);
    /// Tells the encoder and the next publication what the normaliser has come to.
    void follow_normaliser();

    const PolicySpec& spec;
    Encoder encoder;
    Normaliser normaliser;
    Batch filter;  ///< Its moments, as they travel; empty for a policy that sees its observations raw.
    bool has_counted = false;
    bool counted_early = false;  ///< The current draw's observations.
    std::unique_ptr<Learner> learner;
    Metrics metrics;
    size_t minibatches = 0;
    std::vector<float> errors;
    std::deque<int64_t> unsettled;  ///< The updates whose results are still on the device.
    bool is_unchecked = false;      ///< Whether its first update is yet to be compared with the CPU's.
    Array published;                ///< Empty once an update has outdated it.
  };

  bool takes_part(const Trainee& trainee) const { return next_ < trainee.minibatches; }

  static Batch acting_weights(Trainee& trainee);
  LearnerContext context_of(size_t policy) const;
  size_t prepare(size_t policy);
  bool keeps_frames(size_t policy);
  /// Waits for the device, and logs and checks the updates that it has made since the last call.
  void settle();
  void count_observations(size_t policy);
  Clock paced_clock() const;
  double lap() { return stopwatch_.lap() - std::exchange(settling_, 0); }
  void follow_with_league();
  void call_back(const Trainee& trainee, size_t policy);

  const RunSpec& spec_;
  Partition shard_;
  std::string device_;
  bool on_learner_;
  bool given_gradients_;
  CallbackList callbacks_;
  Metrics called_back_;
  std::deque<Trainee> trainees_;
  std::optional<League> league_;
  size_t league_policy_ = 0;
  Clock clock_;
  Version version_;
  Draw draw_;
  size_t minibatches_ = 0;
  size_t next_ = 0;
  Metrics metrics_;
  Stopwatch stopwatch_;
  double settling_ = 0;  ///< The seconds of this lap that `settle` has counted already.
};

}  // namespace troupe
