#pragma once

#include "core/backends/cpu/layouts.hpp"

namespace troupe::graph {

/// The order in which the fused executor runs a record's nodes. It does not depend on the number of threads.
struct Timetable {
  /// Network calls that do not depend on each other, and then all the arithmetic that they make possible.
  struct Level {
    std::vector<Id> calls;  ///< At most one writes each network's gradient.
    std::vector<Id> arithmetic;
  };

  /// A pass over the batch, tile by tile. An operation across the batch begins a new one.
  struct Stage {
    std::vector<Id> before;  ///< Those operations, and whatever is the same for every row.
    std::vector<Level> levels;
  };

  /// The results and the gradients are all taken in the last stage.
  explicit Timetable(const LaidOut& graph);

  std::vector<Stage> stages;
  std::vector<bool> needed;
  /// Which nodes need memory for the whole batch. The rest have it for one tile.
  std::vector<bool> whole;
  std::vector<bool> taken;  ///< The sinks and results, which are read after the last level.
};

}  // namespace troupe::graph
