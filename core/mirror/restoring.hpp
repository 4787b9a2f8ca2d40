#pragma once

#include "core/mirror/layout.hpp"
#include "core/support/log.hpp"

namespace troupe {

/// Whether a resume there would find nothing to go on from.
bool lacks_checkpoints(const fs::path& folder);

/// Comes before a run opens its folder. A resume in one that has no checkpoint gets the mirror's newest whole
/// one, and waits for the mirror as long as its patience lasts; any other start only warns of an outage.
/// Throws `UsageError` if the place is not this run's to use, and `Error` if a live run has it.
void consult_mirror(const MirrorSettings& settings, const fs::path& folder, bool resumes, const Log& log);

}  // namespace troupe
