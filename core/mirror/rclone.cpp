// A `Remote` that runs rclone for each request.

#include <algorithm>
#include <thread>

#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/mirror/remote.hpp"
#include "core/support/process.hpp"
#include "core/support/stopwatch.hpp"

namespace troupe {
namespace {

constexpr size_t rclone_output_limit = 16'000'000;
constexpr int folder_not_found = 3, file_not_found = 4;

/// A file in memory, which a child can fill without anybody reading it meanwhile.
class Scratch {
 public:
  int descriptor() const { return file_.get(); }
  std::string text() const { return read_text(path(), rclone_output_limit); }
  void fill(std::string_view text) const { File(path(), File::Mode::overwrite).write(text); }

 private:
  fs::path path() const { return fmt::format("/proc/self/fd/{}", descriptor()); }

  Descriptor file_{::memfd_create("rclone", MFD_CLOEXEC)};
};

std::vector<std::string> rclone_words(const std::string& place, const Remote::Request& request) {
  using Verb = Remote::Request::Verb;
  const bool has_end = request.path.empty() || place.ends_with('/') || place.ends_with(':');
  const std::string there = place + (has_end ? "" : "/") + request.path;
  // In full, so that no colon in it is taken for a remote's.
  const std::string here = request.local.empty() ? "" : fs::absolute(request.local).string();
  const std::string listed = "--files-from-raw=/dev/fd/3";
  switch (request.verb) {
    case Verb::peek:
      return {"lsf", "--", there};
    case Verb::list:
      return {"lsf", "--recursive", "--files-only", "--", there};
    case Verb::read:
      return {"cat", "--", there};
    case Verb::upload:
      return {"copy", listed, "--no-traverse", "--ignore-times", "--", here, there};
    case Verb::refresh:
      return {"copy", listed, "--no-traverse", "--", here, there};
    case Verb::download:
      return {"copy", listed, "--no-traverse", "--ignore-times", "--", there, here};
    case Verb::remove:
      return {"delete", listed, "--", there};
  }
  return {};
}

class RcloneTransfer final : public Remote::Transfer {
 public:
  RcloneTransfer(const std::string& place, const Remote::Request& request)
      : only_looks_(request.files.empty()) {
    files_.fill(fmt::format("{}\n", fmt::join(request.files, "\n")));
    // The mirror tries again by itself, and must hear of an outage.
    std::vector<std::string> words{"rclone",           "--retries=1",   "--low-level-retries=2",
                                   "--contimeout=10s", "--timeout=60s", "--ask-password=false",
                                   "--log-format="};
    std::ranges::move(rclone_words(place, request), std::back_inserter(words));
    try {
      process_.emplace(Process::Launch{
          "rclone", words, {}, {output_.descriptor(), errors_.descriptor(), files_.descriptor()}});
    } catch (const Error& error) {
      if (!std::string_view(error.what()).ends_with(std::generic_category().message(ENOENT))) throw;
      fail<UsageError>("it needs the program rclone, which is not on the PATH; install it");
    }
  }

  std::optional<std::string> poll() override {
    const std::optional<Process::Exit> exit = process_.value().wait();
    if (!exit) return std::nullopt;
    if (exit->signal == 0 && exit->status == 0) return output_.text();
    if (only_looks_ && (exit->status == folder_not_found || exit->status == file_not_found)) return "";
    std::string reason = errors_.text();
    reason.erase(reason.find_last_not_of(" \t\n") + 1);
    reason.erase(0, reason.rfind("Failed to ") == std::string::npos ? reason.rfind('\n') + 1
                                                                    : reason.rfind("Failed to "));
    std::ranges::replace_if(reason, [](char c) { return c == '\n' || c == '\t'; }, ' ');
    if (reason.find("didn't find section in config file") != std::string::npos)
      fail<UsageError>(
          "rclone has no such remote; `rclone config` makes one, which is then written NAME:BUCKET/FOLDER");
    fail("rclone: {:.500}", reason.empty() ? exit->text() : reason);
  }

 private:
  bool only_looks_;
  Scratch output_, errors_, files_;
  std::optional<Process> process_;
};

class Rclone final : public Remote {
 public:
  explicit Rclone(std::string place) : place_(std::move(place)) {}

  std::unique_ptr<Transfer> start(const Request& request) override {
    return std::make_unique<RcloneTransfer>(place_, request);
  }
  double now() const override { return unix_seconds(); }
  void rest(double seconds) override { std::this_thread::sleep_for(std::chrono::duration<double>(seconds)); }

 private:
  std::string place_;
};

}  // namespace

std::function<std::unique_ptr<Remote>(const std::string&)> Remote::open = [](const std::string& place) {
  return std::make_unique<Rclone>(place);
};

}  // namespace troupe
