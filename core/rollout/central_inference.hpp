#pragma once

#include <optional>

#include "core/rollout/question.hpp"
#include "core/spec/run_spec.hpp"

namespace troupe {

/// The policies of all a node's workers. It acts with the newest weights that any of them has shown it.
class CentralInference {
 public:
  CentralInference(const RunSpec& spec, const std::string& device, size_t threads = 1);

  /// With one call to each policy.
  void answer(std::span<Question> questions);

 private:
  struct Served {
    std::unique_ptr<Policy> policy;
    Decisions batch;
  };

  void load(const Weights& weights);
  /// Returns the rows.
  size_t answer(std::span<Question> questions, size_t policy);

  size_t workers_;
  std::vector<Served> served_;
  std::optional<Version> loaded_;
};

}  // namespace troupe
