#pragma once

#include <troupe/env.hpp>

namespace troupe {

/// Like `register_env`, for Troupe's own. A program's environment of the same name takes its place.
template <class T>
bool register_built_in_env(const std::string& id, const std::string& summary) {
  struct Factory final : detail::FactoryOf<T> {
    bool is_built_in() const override { return true; }
  };
  return Registry<EnvFactory>::add({id, summary, [] { return std::make_unique<Factory>(); }, true});
}

}  // namespace troupe
