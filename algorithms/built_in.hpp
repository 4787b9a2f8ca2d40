#pragma once

#include "core/algorithm/algorithm.hpp"

namespace troupe {

/// Like `register_algorithm`, for Troupe's own. A program's algorithm of the same name takes its place.
template <class T, class... Arguments>
bool register_built_in(const std::string& name, const std::string& summary, Arguments... arguments) {
  return Registry<Algorithm>::add({name, summary, [=] { return std::make_unique<T>(arguments...); }, true});
}

}  // namespace troupe
