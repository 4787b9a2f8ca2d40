#pragma once

#include <vector>

#include "core/data/batch.hpp"
#include "core/data/space.hpp"

namespace troupe {

/// Some keys of an observation, as the inputs of a policy or a critic. Every key is encoded and normalised
/// once, and a view says where its own then lie.
struct KeyView {
  struct Columns {
    size_t first = 0;
    size_t count = 0;
  };

  /// `part` is `only_keys` of `whole`.
  KeyView(const Space& whole, Space part);

  /// The whole observation's normaliser, as that of the part alone.
  Batch own_filter(const Batch& filter) const;

  Space space;
  std::vector<size_t> numbers;  ///< Among those of the whole that belong to no image.
  std::vector<Columns> vector;  ///< The encoded inputs that those make.
  std::vector<size_t> images;   ///< Among the whole's.
  std::vector<Columns> pixels;  ///< Their encoded inputs.
};

}  // namespace troupe
