#pragma once

#include <deque>
#include <map>

#include "core/checkpoint/saved_run.hpp"
#include "core/data/observation_layout.hpp"
#include "deploy/inference/served_policy.hpp"

namespace troupe {

/// One policy of a saved run, which acts and answers questions in the caller's thread.
class SavedPolicy {
 public:
  using Request = inference::ServedPolicy::Request;

  SavedPolicy(const fs::path& path, const std::string& name, bool trusted, const Log& log, Rng& rng);

  const SavedRun& run() const { return run_; }
  const PolicySpec& spec() const { return run_.spec->policies[index_]; }
  /// With the keys that the policy sees, or the `whole` observation if its critic sees others.
  AgentSpec agent(bool whole) const;

  void act(const Request& request, size_t rows, bool explore);
  /// Columns with a row for each observation, in the model's units. The `question` is `explain`, which takes
  /// the `whole` agent's observation; `distribution`; or `log_prob`, of the actions in the request's results.
  Batch answer(const std::string& question, const Request& request, size_t rows);
  /// The reward that its values count as 1. Throws if that was not saved.
  double reward_unit() const;

  Batch tensors() const { return spec().model.name_tensors(run_.weights.policies[index_]["parameters"]); }
  void set_tensor(const std::string& name, std::span<const float> numbers);
  /// As a checkpoint with weights alone, in a new folder.
  void save(const fs::path& folder) const;

 private:
  /// A policy with its own inputs and outputs.
  struct Asked {
    PolicySpec spec;
    std::optional<ObservationLayout> layout;
    std::unique_ptr<Policy> policy;
    Decisions decisions;
  };

  Asked& asked_for(const std::string& question);
  void run_on(Asked& asked, const Request& request, size_t rows, bool takes_actions);

  SavedRun run_;
  size_t index_;
  Rng& rng_;
  std::deque<Rng> streams_;
  std::map<std::string, Asked> asked_;
};

}  // namespace troupe
