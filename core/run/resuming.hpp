#pragma once

#include "core/checkpoint/tally.hpp"
#include "core/config/config.hpp"
#include "core/support/log.hpp"

namespace troupe {

/// The config of the newest checkpoint in `folder`, with all that `own` gives in place of its settings. Null
/// if there is nothing to add to `own`. Throws `UsageError` if it would bring code that is not trusted.
std::unique_ptr<Config> with_kept_settings(const Config& own, const fs::path& folder, const Log& log);

/// Gives the config the encoders in `folder` that were saved as TorchScript, if they are trusted. Their
/// callables may return what cannot be imported.
void keep_scripted_encoders(Config& config, const fs::path& folder, const Log& log);

/// In a run's config, a budget that the run has spent makes way for one of another kind that an override
/// gives.
void drop_spent_budgets(Document& config, const Tally& tally);

/// In a run's config, for the data set that its teacher made, which has moved if the run has.
void follow_teachers_data(Document& config, const fs::path& folder);

}  // namespace troupe
