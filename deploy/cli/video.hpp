#pragma once

#include "core/checkpoint/saved_run.hpp"
#include "deploy/cli/commands.hpp"

namespace troupe::cli {

/// Films the first episodes of an evaluation. Python's imageio encodes them.
void write_video(const SavedRun& run, const Arguments& arguments);

}  // namespace troupe::cli
