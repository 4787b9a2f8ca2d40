#pragma once

#include <optional>

#include "actors/coordinator/crew.hpp"
#include "actors/protocols/evaluation.hpp"

namespace troupe {

/// The evaluation workers. Each plays a fixed share of an evaluation's episodes, and the share of
/// one that fails goes to its replacement.
class EvaluationCrew {
 public:
  explicit EvaluationCrew(CrewContext context);

  /// Gives up any evaluation that is under way.
  void begin(const Weights& weights);
  bool busy() const { return weights_.has_value(); }

  /// Returns the evaluation's metrics when this was its last share.
  std::optional<Metrics> collect(const Evaluated& share);

 private:
  struct Member {
    EvaluatorActor actor;
    std::optional<Metrics> results;
  };

  Evaluate task(size_t index) const;
  void spawn(size_t index);

  CrewContext context_;
  std::vector<Member> members_;
  std::optional<Weights> weights_;
  int64_t serial_ = 0;
};

}  // namespace troupe
