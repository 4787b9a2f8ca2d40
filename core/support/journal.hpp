#pragma once

#include <string>

#include "core/support/files.hpp"

namespace troupe {

/// A file that records are added to. Those that the disk will not take wait in memory until it does.
class Journal {
 public:
  /// Past this, further records are lost.
  static constexpr size_t most_waiting_bytes = 256'000'000;

  explicit Journal(const fs::path& path) : file_(path, File::Mode::append) {}

  File& file() { return file_; }

  void add(std::string_view record);
  /// Writes what waits. Returns why it could not, or nothing.
  const std::string& catch_up();

 private:
  File file_;
  std::string waiting_;
  std::string error_;
};

}  // namespace troupe
