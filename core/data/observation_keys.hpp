#pragma once

// The keys of a Dict observation. A nested one has dots, and the frames of a stack share theirs.

#include <map>
#include <span>
#include <string>
#include <vector>

#include "core/data/space.hpp"

namespace troupe {

/// Those of its top level; none unless it is a Dict, or a stack of those.
std::vector<std::string> keys_of(const Space& observation);
bool has_key(const Space& observation, std::string_view key);

/// The observation with only these keys, in its own order. With none, or if it has no keys, it stays whole.
/// Throws if it has keys, and none of these.
Space only_keys(const Space& observation, std::span<const std::string> keys);

/// For each number of a flat `part`, its place in a flat `whole`. Keys are matched by name, and of a longer
/// stack the newest frames are taken. Throws, naming the key, if the whole lacks something.
std::vector<size_t> places_in(const Space& whole, const Space& part);

/// Numbers of an observation that are kept for several steps, oldest first.
struct HistoryRun {
  size_t size = 0;  ///< Of one frame.
  size_t frames = 1;
};

/// The observation with a stack of that many frames in place of each of these keys' values.
Space with_history(const Space& observation, const std::map<std::string, size_t>& frames);
/// All of a flat observation, run after run, with each stack as one.
std::vector<HistoryRun> history_runs(const Space& observation);

}  // namespace troupe
