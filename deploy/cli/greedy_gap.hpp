#pragma once

// Some tasks are best played at random, and a greedy policy then scores far below what training reported.

#include "core/checkpoint/saved_run.hpp"

namespace troupe::cli {

/// If greedy episodes fell well short of training's, plays as many with exploration. If those are far better
/// too, it warns with both scores and returns theirs. `most_steps` limits each episode, unless it is 0.
std::optional<double> check_greedy_gap(const SavedRun& run, std::span<const Episode> greedy, int64_t seed,
                                       int64_t most_steps = 0);

/// The same on a few short episodes, for a run that has just ended. An environment that gets no trial, or is
/// costly to make, is left alone.
void check_greedy_gap(const std::shared_ptr<const RunSpec>& trained, const fs::path& folder);

}  // namespace troupe::cli
