#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "core/support/error.hpp"

namespace troupe {

namespace fs = std::filesystem;

/// The system would not open, read or write a file that may well be sound.
class FileError : public Error {
 public:
  using Error::Error;
};

/// An open file. Every failure is a `FileError` with the path and the system's reason, except that a
/// missing file is a plain `Error`.
class File {
 public:
  enum class Mode : unsigned char { read, overwrite, append };

  File(fs::path path, Mode mode);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  int descriptor() const { return descriptor_; }
  size_t size() const;
  /// Fills as much of `into` as the file has left, and returns how much that was.
  size_t read(std::span<std::byte> into);
  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
  /// Returns how many of the bytes it wrote, and has written none if it throws.
  size_t write_some(std::span<const std::byte> bytes);
  /// Returns once the contents are on the disk. A folder opened for reading can be synced too.
  void sync();
  /// Takes an exclusive lock that lasts until the file is closed. False if someone else has it.
  bool try_lock();

 private:
  [[noreturn]] void fail_to(std::string_view action) const;

  fs::path path_;
  int descriptor_ = -1;
};

/// The whole file. One of more than `limit` bytes is refused without being read to its end.
std::string read_text(const fs::path& path, size_t limit);

/// Readers see the old contents or the new, never a part, even after a crash.
void replace_file(const fs::path& path, const std::function<void(File&)>& write);
void replace_file(const fs::path& path, std::string_view contents);

void create_folder(const fs::path& path);

/// A path as a user typed it, with `~` for the home folder. Throws `UsageError` if it is a URL.
fs::path local_path(const fs::path& typed);

/// Whether a failure's text tells of a full disk or a spent quota, which may soon pass.
bool tells_of_no_space(std::string_view error);

/// Renames, and returns once the new name is on the disk.
void rename_durably(const fs::path& from, const fs::path& to);

}  // namespace troupe
