#pragma once

#include "core/spec/run_spec.hpp"
#include "core/support/log.hpp"

namespace troupe {

/// The settings that a trial may decide. A resumed run takes them from its checkpoint.
inline constexpr std::array keys_of_the_trial{"env.action_scale", "env.per_process", "env.masks",
                                              "env.autoreset",    "env.seeding",     "env.copies_share"};

/// Before a new run: plays the environment if it `wants_trial`, and takes the remedy for what that finds, or
/// throws `UsageError` where there is none. A setting that was given stays as it is.
std::shared_ptr<const RunSpec> after_trial(std::shared_ptr<const RunSpec> spec, const Log& log,
                                           Trial* played = nullptr);

}  // namespace troupe
