#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/algorithm/policy_spec.hpp"
#include "core/data/flow.hpp"
#include "core/model/encoder.hpp"

namespace troupe {

class ThreadPool;

struct PolicyContext {
  const PolicySpec& spec;
  bool explore = false;  ///< Otherwise it takes the greedy action.
  size_t worker = 0;
  size_t workers = 1;
  std::string device = "cpu";                  ///< One that `Algorithm::check_device` accepts.
  std::shared_ptr<ThreadPool> pool = nullptr;  ///< For the kernels; null for one thread.
};

/// The `worker` and `workers` by which a worker explores. One beyond those that are listed gets a place of
/// its own between theirs.
std::pair<size_t, size_t> exploration_rank(size_t worker, size_t listed);

/// The questions and answers of one call to `Policy::act`, a row for each acting agent.
struct Decisions {
  size_t rows = 0;
  std::vector<std::byte> observations;
  std::vector<uint8_t> masks;  ///< Empty for agents without masks.
  std::vector<Rng*> streams;   ///< Each agent's own, so that its draws do not depend on the batch.
  std::vector<float> states;   ///< [rows, state size]; empty unless the model is recurrent.

  std::vector<float> next_states;
  std::vector<float> actions;      ///< As the model sees them: continuous bounds lie at -1 and 1.
  std::vector<float> env_actions;  ///< In the environment's units, within its bounds.
  std::vector<float> extras;       ///< [rows, extra columns].

  /// Under central inference, the worker that each row is for. Otherwise empty, and all are the policy's own.
  std::vector<size_t> workers;

  /// Null for agents without masks.
  const uint8_t* mask(size_t row) const {
    return masks.empty() ? nullptr : &masks[row * (masks.size() / streams.size())];
  }
};

/// Observations in, actions out. Training, evaluation and `troupe act` all go through this, with the
/// same observation filter and action scaling. An algorithm supplies `choose`.
class Policy {
 public:
  /// With `raw`, `choose` and `explain_inputs` are given no inputs, and read the decisions' observations.
  enum class Observations : uint8_t { encoded, raw };

  explicit Policy(const PolicyContext& context, Observations observations = Observations::encoded);
  virtual ~Policy() = default;

  /// Floats that it records with each step for the learner, beside the action. A name that is repeated is one
  /// column of that many.
  virtual std::vector<std::string> extra_columns() const { return {}; }

  /// Logs what a report should say about how it acts, once for each fragment.
  virtual void log(Metrics& /*metrics*/) const {}

  /// Room for `rows` decisions.
  Decisions make_decisions(size_t rows) const;

  /// Takes one policy's part of `Weights`.
  void load(const Batch& weights, const Clock& clock);

  /// Enough for `log`, where another does the acting.
  void set_clock(const Clock& clock) { clock_ = clock; }

  void act(Decisions& decisions);

  /// What the model makes of the first row, such as `value` or `q`. Needs the whole model's weights.
  Batch explain(Decisions& decisions);

 protected:
  /// `parameters` is the model's acting part, or all of it, and lasts until the next call.
  virtual void load_parameters(std::span<const float> parameters) = 0;
  /// Writes `actions` and `extras` from the encoded observations.
  virtual void choose(const float* inputs, Decisions& decisions) = 0;
  virtual Batch explain_inputs(const float* inputs, Decisions& decisions) = 0;

  const PolicySpec& spec() const { return spec_; }
  const Encoder& encoder() const { return encoder_; }
  bool explores() const { return explore_; }
  const Clock& clock() const { return clock_; }
  /// Throws if only the acting part was loaded.
  std::span<const float> whole_parameters() const;

 private:
  const float* encode(const Decisions& decisions);

  const PolicySpec& spec_;
  bool explore_;
  Observations observations_;
  Clock clock_;
  double reward_unit_ = 1;  ///< That of the model's values.
  Array parameters_;
  Encoder encoder_;
  std::vector<float> inputs_;
};

}  // namespace troupe
