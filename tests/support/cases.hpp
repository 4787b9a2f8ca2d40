#pragma once

#include "tests/support/harness.hpp"

namespace troupe::test {

/// An algorithm with a model and an environment, and the callbacks `test:census`.
struct Case {
  Script script;
  Settings settings;
};

/// A custom model runs only on libtorch.
enum class Models : unsigned char { built_in, custom, all };

/// Every registered algorithm with each kind of model and action that it accepts, and then our own on shapes
/// that fill no vector or tile exactly and on some that do. `TROUPE_TEST_SHARD="1 4"` takes only the second
/// of every four.
void for_each_case(Models models, const std::function<void(const Case&)>& check);

Spec spec_of(const Case& one, const Settings& changes);

/// A loop for the case. For an offline algorithm, its shard holds a data set of random steps.
Loop start(const Case& one, const Settings& changes, const std::shared_ptr<ThreadPool>& pool = nullptr);

/// The draws of the next round, with the weights as the loop's path has them.
std::vector<Draw> next_draws(Loop& loop);

/// Episodes of one step from the observation 0 to the observation 1, where the time limit ends them. Of three
/// choices, a mask forbids the second.
Script one_paid_step(const Space& action, float reward = 1);

/// The next round's last draw, with these actions over and over in place of its own.
Draw draw_with_actions(Loop& loop, const Floats& actions);

/// Both are of the draw's first update. The second makes it.
Floats gradient_of(Loop& loop, const Draw& draw, const std::string& tensor);
Metrics metrics_of(Loop& loop, const Draw& draw);

/// All but those about time and place.
void check_same_metrics(const Metrics& actual, const Metrics& expected, double tolerance);

/// A data set's table, of random play in the script's environment.
Batch random_table(const Script& script, size_t steps);

}  // namespace troupe::test
