#pragma once

#include <optional>

#include "core/config/config.hpp"

namespace troupe::cli {

/// A log that moves to `FILE.1`, `FILE.2` and so on as it fills, within the `[cluster]` settings.
class RotatingLog {
 public:
  /// Appends to what is there. Throws if it cannot.
  RotatingLog(fs::path path, const Config& config);

  /// A line that cannot be written is dropped: a full disk must not end the run.
  void write(std::string_view line);

 private:
  void rotate();

  fs::path path_;
  double most_bytes_;
  size_t kept_;
  std::optional<File> file_;
};

}  // namespace troupe::cli
