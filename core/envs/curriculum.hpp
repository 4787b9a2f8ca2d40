#pragma once

#include <map>
#include <string>

#include "core/options/options.hpp"

namespace troupe {

/// What `env.schedule` sets on an environment between its episodes, by name.
using Curriculum = std::map<std::string, Schedule>;

/// Throws `Error`, naming the entry that is no schedule.
Curriculum read_curriculum(const FreeTable& table);

}  // namespace troupe
