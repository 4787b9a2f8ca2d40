#pragma once

#include <optional>

#include "actors/coordinator/job_context.hpp"
#include "actors/protocols/evaluation.hpp"
#include "core/support/backoff.hpp"

namespace troupe {

/// The evaluation workers. Each plays a fixed share of an evaluation's episodes, and the share of
/// one that fails goes to its replacement.
class EvaluationGroup {
 public:
  explicit EvaluationGroup(const JobContext& context);

  /// Spreads the workers over the linked evaluator nodes; with none, they run beside the coordinator.
  void follow_roster();

  /// Gives up any evaluation that is under way.
  void begin(const Weights& weights);
  bool busy() const { return weights_.has_value(); }

  struct Evaluation {
    Weights weights;
    Metrics metrics;
  };

  /// Returns the evaluation when this was its last share.
  std::optional<Evaluation> collect(const Evaluated& share);

 private:
  struct Worker {
    std::optional<size_t> node_serial;
    int64_t job = 0;
    EvaluatorActor actor;
    std::optional<Metrics> results;
    Backoff backoff;
  };

  Evaluate task(size_t index) const;
  void place(size_t index, double delay_seconds);
  void send_task(size_t index);

  const JobContext& context_;
  std::vector<Worker> workers_;
  std::optional<Weights> weights_;
  int64_t serial_ = 0;
};

}  // namespace troupe
