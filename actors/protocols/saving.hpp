#pragma once

#include "actors/protocols/supervised.hpp"
#include "core/checkpoint/checkpoint.hpp"
#include "core/mirror/mirror.hpp"

namespace troupe {

struct CheckpointWritten {
  std::string error;  ///< Empty if it is on the disk.
  auto fields() { return std::tie(error); }
};

/// Read the last checkpoint's replay tables.
struct Recall {};

struct Recalled {
  std::vector<Batch> replay;
  std::string error;
  auto fields() { return std::tie(replay, error); }
};

using WriterActor = caf::typed_actor<Answers<Checkpoint, CheckpointWritten>, Answers<Recall, Recalled>>;

/// It sends the coordinator `Mirrored` after each try.
using MirrorActor = caf::typed_actor<Takes<CopyRun>, Takes<Tick>>;

}  // namespace troupe
