#pragma once

#include "core/spec/run_spec.hpp"
#include "core/support/log.hpp"

namespace troupe {

struct Checkpoint;

/// The config of a checkpoint in `folder`, with the plug-ins of `own`, since its own may have moved.
std::unique_ptr<Config> saved_config(const Checkpoint& checkpoint, const fs::path& folder, const Config& own);

struct Setting {
  std::string key, text;
  std::string whose = {};  ///< Ends the log's "setting KEY = VALUE,".
};

/// The spec with those settings, wherever it has the option and the user gave none. The first for a key
/// counts.
std::shared_ptr<const RunSpec> adopt(std::shared_ptr<const RunSpec> spec, std::vector<Setting> settings,
                                     const Log& log = {});

enum class TrialRun : uint8_t { now, later };

/// The spec with the settings that earlier runs fix, wherever the user gave none.
///
/// From the newest checkpoint in `resumed`, a run folder that may be empty, those are all its settings.
/// Without one, they are the model of the runs that `from` names and a warm-up for a fresh critic, and the
/// environment gets its trial.
std::shared_ptr<const RunSpec> inherit(const std::shared_ptr<const RunSpec>& spec, const fs::path& resumed,
                                       const Log& log, TrialRun trial = TrialRun::now);

}  // namespace troupe
