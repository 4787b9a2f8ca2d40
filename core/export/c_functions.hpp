#pragma once

#include <string_view>

namespace troupe {

/// The C99 source of one of the functions that a generated policy may call. None calls another.
std::string_view c_function(std::string_view name);

}  // namespace troupe
