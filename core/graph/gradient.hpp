#pragma once

#include "core/graph/record.hpp"

namespace troupe::graph {

/// The nodes that a gradient comes from.
struct Derivatives {
  struct Of {
    size_t index = 0;
    Id gradient = 0;
  };

  /// A loss has a gradient for each row, which are yet to be summed. A network has their sum.
  std::vector<Of> tensors;
  std::vector<Of> arguments;  ///< A network's. One that has no part in its result is left out.
  std::vector<Id> backward;   ///< The backward passes that give a loss's networks theirs.
};

/// Adds to the record the nodes that differentiate its loss, in reverse mode.
Derivatives differentiate(Record& record);

/// The same for a network, from `Op::output_gradient` to its weights, its arguments or both.
Derivatives differentiate_network(Record& record, bool weights, const std::vector<bool>& arguments);

}  // namespace troupe::graph
