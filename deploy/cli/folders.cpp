#include "deploy/cli/folders.hpp"

#include <algorithm>
#include <ctime>

#include <fmt/chrono.h>

namespace troupe::cli {
namespace {

constexpr const char* runs = "runs";

fs::path new_folder(const fs::path& config) {
  create_folder(runs);
  const std::string name =
      fmt::format("{}-{:%Y%m%d-%H%M%S}", config.stem().string(), fmt::localtime(std::time(nullptr)));
  fs::path folder = fs::path(runs) / name;
  // Creating it is what claims it, so runs that start in the same second get a folder each.
  for (int serial = 2; !fs::create_directory(folder); ++serial)
    folder = fs::path(runs) / fmt::format("{}-{:03}", name, serial);
  return folder;
}

/// A cluster that was refused leaves only its nodes' logs.
bool has_begun(const fs::path& folder) {
  std::error_code unreadable;
  return std::ranges::any_of(
      fs::directory_iterator(folder, unreadable),
      [&](const fs::directory_entry& entry) { return entry.path() != nodes_folder(folder); });
}

fs::path latest_of(const fs::path& config, bool only_runs) {
  const std::string prefix = config.stem().string() + "-";
  const auto dated = [&](std::string name) {
    if (!name.starts_with(prefix)) return false;
    name.erase(0, prefix.size());
    return name.size() >= 15 && name[8] == '-' && name.find_first_not_of("0123456789-") == std::string::npos;
  };
  fs::path latest;
  std::error_code missing;
  for (const auto& entry : fs::directory_iterator(runs, missing)) {
    if (dated(entry.path().filename().string()) && (!only_runs || has_begun(entry.path())))
      latest = std::max(latest, entry.path());
  }
  return latest;
}

}  // namespace

fs::path latest_folder(const fs::path& config) {
  return latest_of(config, false);
}

fs::path existing_folder(const Arguments& arguments) {
  return arguments.out.empty() ? latest_of(arguments.path, arguments.resume) : fs::path(arguments.out);
}

ChosenFolder::ChosenFolder(const Arguments& arguments)
    : path_(arguments.out), by_default_(arguments.out.empty()) {
  if (path_.empty() && arguments.resume) path_ = existing_folder(arguments);
  if (path_.empty()) path_ = new_folder(arguments.path);
}

ChosenFolder::~ChosenFolder() {
  std::error_code in_use;
  if (by_default_ && fs::is_empty(path_, in_use) && fs::remove(path_, in_use)) fs::remove(runs, in_use);
}

}  // namespace troupe::cli
