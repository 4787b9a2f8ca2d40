#pragma once

#include "actors/protocols/supervised.hpp"
#include "core/checkpoint/checkpoint.hpp"

namespace troupe {

struct CheckpointWritten {
  std::string error;  ///< Empty if it is on the disk.
  auto fields() { return std::tie(error); }
};

using WriterActor = caf::typed_actor<Answers<Checkpoint, CheckpointWritten>>;

}  // namespace troupe
