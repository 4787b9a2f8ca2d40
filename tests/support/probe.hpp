#pragma once

#include "tests/support/harness.hpp"

namespace troupe::test {

/// An algorithm that learns nothing, for watching the actors. Its one weight is the number of updates
/// made. Its policy records that with each step as the column `weight`, and takes action 1 from the
/// third update on.
struct Probe {
  /// Called on the learner's thread with each draw's steps.
  std::function<void(const Batch& steps, float updates)> on_draw = [](const Batch&, float) {};
};

/// For a config whose algorithm is `test:probe`.
Spec make_spec(std::unique_ptr<Config> config, const Probe& probe);
Spec make_spec(const Script& script, const Probe& probe, const Settings& settings);

}  // namespace troupe::test
