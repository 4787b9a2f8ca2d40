#include "core/support/files.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/support/error.hpp"
#include "core/support/text.hpp"

namespace troupe {

File::File(fs::path path, Mode mode) : path_(std::move(path)) {
  const int flags =
      mode == Mode::read ? O_RDONLY : O_WRONLY | O_CREAT | (mode == Mode::append ? O_APPEND : O_TRUNC);
  descriptor_ = ::open(path_.c_str(), flags | O_CLOEXEC, 0666);
  if (descriptor_ < 0) fail_to(mode == Mode::read ? "read" : "write");
}

File::~File() {
  ::close(descriptor_);
}

size_t File::size() const {
  struct stat status{};
  if (::fstat(descriptor_, &status) != 0) fail_to("read");
  return static_cast<size_t>(status.st_size);
}

size_t File::read(std::span<std::byte> into) {
  size_t done = 0;
  while (done < into.size()) {
    const ssize_t count = ::read(descriptor_, into.data() + done, into.size() - done);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) fail_to("read");
    if (count > 0) done += static_cast<size_t>(count);
  }
  return done;
}

void File::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) bytes = bytes.subspan(write_some(bytes));
}

size_t File::write_some(std::span<const std::byte> bytes) {
  const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
  if (count < 0 && errno != EINTR) fail_to("write");
  return static_cast<size_t>(std::max<ssize_t>(count, 0));
}

void File::sync() {
  // EINVAL: the file system has nothing to sync for this kind of file.
  if (::fsync(descriptor_) != 0 && errno != EINVAL) fail_to("write");
}

bool File::try_lock() {
  // A file system without locks must not stop a run, so only a lock that is really held counts.
  return ::flock(descriptor_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

void File::fail_to(std::string_view action) const {
  const int code = errno;
  const std::string text =
      fmt::format("cannot {} {}: {}", action, path_.string(), std::generic_category().message(code));
  if (code == ENOENT) throw Error(text);
  throw FileError(text);
}

std::string read_text(const fs::path& path, size_t limit) {
  File file(path, File::Mode::read);
  std::string text;
  std::array<char, 1 << 14> chunk{};
  while (const size_t count = file.read(std::as_writable_bytes(std::span(chunk)))) {
    text.append(chunk.data(), count);
    if (text.size() > limit) {
      fail("{} is larger than the limit of {}", path.string(), byte_size(static_cast<double>(limit)));
    }
  }
  return text;
}

void replace_file(const fs::path& path, std::string_view contents) {
  replace_file(path, [&](File& file) { file.write(contents); });
}

void replace_file(const fs::path& path, const std::function<void(File&)>& write) {
  const fs::path partial = path.string() + ".partial";
  try {
    File file(partial, File::Mode::overwrite);
    write(file);
    file.sync();
    rename_durably(partial, path);
  } catch (const Error&) {
    std::error_code ignored;
    fs::remove(partial, ignored);
    throw;
  }
}

void create_folder(const fs::path& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error) fail("cannot create the folder {}: {}", path.string(), error.message());
}

fs::path local_path(const fs::path& typed) {
  if (typed.empty()) return typed;
  const std::string first = typed.begin()->string();
  // Python's paths have lost the second slash.
  const auto in_scheme = [](unsigned char c) { return std::isalnum(c) != 0 || c == '+' || c == '-'; };
  if (first.size() > 2 && first.ends_with(':') && typed.string().size() > first.size() &&
      std::ranges::all_of(first.substr(0, first.size() - 1), in_scheme)) {
    fail<UsageError>("{} is a URL, and Troupe takes only local paths; give a folder where it is mounted",
                     typed.string());
  }
  const char* home = std::getenv("HOME");
  return first == "~" && home ? fs::path(home + typed.string().substr(1)) : typed;
}

bool tells_of_no_space(std::string_view error) {
  return std::ranges::any_of(std::array{ENOSPC, EDQUOT}, [&](int code) {
    return error.ends_with(std::generic_category().message(code));
  });
}

void rename_durably(const fs::path& from, const fs::path& to) {
  std::error_code error;
  fs::rename(from, to, error);
  if (error) fail("cannot rename {} to {}: {}", from.string(), to.string(), error.message());
  File(fs::absolute(to).parent_path(), File::Mode::read).sync();
}

}  // namespace troupe
