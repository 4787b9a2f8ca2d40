#pragma once

#include <string>

#include "core/data/batch.hpp"
#include "core/support/files.hpp"
#include "core/support/log.hpp"

namespace troupe {

class Document;

/// The keys that name code or where it is found, and that no override gave.
std::vector<std::string> foreign_code(const Document& config);

/// Whether the code that a run's folder names may run. It may if this user has started the run or vouched for
/// it, as their state directory records: for that folder, and for that very code.
class Trust {
 public:
  /// What the run is opened for. To resume, the user has a config of their own too.
  enum class Need : uint8_t { policies, playing, training, resuming };

  /// `place` is a run, or a folder within one. `saved` is a config from there, without overrides, and
  /// `encoders` are the files of its checkpoint.
  Trust(const fs::path& place, const Document& saved, const Batch& encoders = {});

  const fs::path& run_folder() const { return folder_; }

  /// Trusts it all from now on, and tells the log if that cannot be recorded.
  void grant(const Log& log);

  bool allows_python() const { return allows(python_); }
  bool allows_encoders() const { return allows(encoders_); }

  /// Takes out of the config the code that is not needed. Throws `UsageError` if any is left that is neither
  /// trusted nor given by an override.
  void screen(Document& config, Need need, const Log& log) const;

 private:
  bool allows(const std::string& digest) const;
  std::vector<fs::path> records(const std::string& digest) const;
  std::vector<std::string> screen_python(Document& config, Need need, const Log& log) const;

  fs::path folder_;
  std::string plugins_, python_, encoders_;  ///< Digests; empty where there is no such code.
  bool granted_ = false;
};

}  // namespace troupe
