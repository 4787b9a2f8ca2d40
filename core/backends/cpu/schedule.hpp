#pragma once

#include <array>

#include "core/backends/cpu/layouts.hpp"

namespace troupe::graph {

/// Work is divided between two *sides*, which run at once if the learner has two threads. The networks belong
/// to them in turn, so that each one's weights stay in one core's cache.
inline size_t home_side(size_t network) {
  return network % 2;
}

/// The order in which the fused executor runs a record's nodes. It does not depend on the number of threads.
struct Timetable {
  /// Network calls that do not depend on each other, and then all the arithmetic that they make possible.
  struct Level {
    std::array<std::vector<Id>, 2> calls;  ///< By side.
    /// The sides would be too unequal, so all calls are on the first, and both threads work on each.
    bool together = false;
    std::vector<Id> arithmetic;
  };

  /// A pass over the batch, tile by tile. An operation across the batch begins a new one.
  struct Stage {
    std::vector<Id> before;  ///< Those operations, and whatever is the same for every row.
    std::vector<Level> levels;
  };

  /// The results and the gradients are all taken in the last stage.
  Timetable(const LaidOut& graph, const ModelSpec& model);

  std::vector<Stage> stages;
  std::vector<bool> needed;
  /// Which nodes need memory for the whole batch. The rest have it for one tile.
  std::vector<bool> whole;
  std::vector<bool> taken;  ///< The sinks and results, which are read after the last level.
};

}  // namespace troupe::graph
