#pragma once

// The callables that `troupe.train` was given, which a run keeps in its folder.

#include <array>
#include <string>

#include "core/support/files.hpp"

namespace troupe {

class Config;

struct Pickle {
  const char* key;  ///< The setting that names it.
  const char* name;

  /// That setting's value.
  std::string reference() const { return std::string("troupe.pickled:") + name; }
  /// Its file there, which need not exist.
  fs::path in(const fs::path& folder) const;
  /// Its file in one of the config's `code_folders`; empty if none has it.
  fs::path source(const Config& config) const;
};

inline constexpr Pickle pickled_environment{"env.factory", "environment"};
inline constexpr Pickle pickled_encoder{"model.torch", "encoder"};
inline constexpr std::array pickles{pickled_environment, pickled_encoder};

/// Copies those that the config names into its run's folder, over none but the run's own earlier ones.
void keep_pickles(const Config& config, const fs::path& folder);

}  // namespace troupe
