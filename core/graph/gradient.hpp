#pragma once

#include "core/graph/record.hpp"

namespace troupe::graph {

/// The nodes that a loss's gradient comes from.
struct Derivatives {
  struct OfTensor {
    size_t tensor = 0;
    Id rows = 0;  ///< Its gradient is the sum of this over the rows.
  };

  std::vector<OfTensor> tensors;
  std::vector<Id> backward;  ///< The backward passes that give networks theirs.
};

/// Adds to the record the nodes that differentiate its loss, in reverse mode.
Derivatives differentiate(Record& record);

}  // namespace troupe::graph
