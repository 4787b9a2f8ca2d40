#pragma once

#include <functional>
#include <string>

namespace troupe {

enum class Severity : unsigned char { info, warning };

/// Where one-line messages go. The library itself never prints.
using Log = std::function<void(Severity, const std::string&)>;

}  // namespace troupe
