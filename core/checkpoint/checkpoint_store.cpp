#include "core/checkpoint/checkpoint_store.hpp"

#include <algorithm>
#include <charconv>

namespace troupe {
namespace {

constexpr const char* partial_suffix = ".partial";

/// The number that a folder's name starts with, or 0.
uint64_t number_of(const fs::path& folder) {
  const std::string name = folder.filename().string();
  uint64_t number = 0;
  std::from_chars(name.data(), name.data() + name.size(), number);
  return number;
}

std::vector<fs::path> entries(const fs::path& folder) {
  std::vector<fs::path> all;
  std::error_code missing;
  for (const auto& entry : fs::directory_iterator(folder, missing)) all.push_back(entry.path());
  return all;
}

}  // namespace

fs::path CheckpointStore::save(Checkpoint checkpoint, size_t keep) const {
  std::error_code ignored;
  uint64_t last = 0;
  for (const fs::path& entry : entries(folder_)) {
    if (number_of(entry) > 0 && entry.extension() == partial_suffix) fs::remove_all(entry, ignored);
    last = std::max(last, number_of(entry));
  }
  fs::path whole = folder_ / fmt::format("{:06}", last + 1);
  const fs::path partial = whole.string() + partial_suffix;
  try {
    create_folder(partial);
    write_checkpoint(partial, std::move(checkpoint));
    rename_durably(partial, whole);
  } catch (const Error&) {
    fs::remove_all(partial, ignored);
    throw;
  }
  const std::vector<fs::path> all = numbered();
  for (size_t i = keep; i < all.size(); ++i) {
    const fs::path doomed = all[i].string() + partial_suffix;
    fs::rename(all[i], doomed, ignored);
    fs::remove_all(doomed, ignored);
  }
  return whole;
}

CheckpointStore::Search CheckpointStore::newest_whole(Load load) const {
  Search search;
  for (const fs::path& folder : numbered()) {
    try {
      search.checkpoint = read_checkpoint(folder, load);
      search.folder = folder;
      break;
    } catch (const UsageError&) {
      throw;
    } catch (const FileError&) {
      throw;
    } catch (const Error& error) {
      search.skipped.push_back({folder, error.what()});
    }
  }
  return search;
}

void CheckpointStore::set_aside(const fs::path& folder) {
  rename_durably(folder, folder.string() + ".damaged");
}

std::vector<fs::path> CheckpointStore::numbered() const {
  std::vector<fs::path> all = entries(folder_);
  std::erase_if(all, [](const fs::path& entry) {
    return entry.filename().string().find_first_not_of("0123456789") != std::string::npos;
  });
  std::ranges::sort(all, std::greater(), number_of);
  return all;
}

bool is_best_folder(const fs::path& path) {
  std::error_code missing;
  const fs::path whole = fs::canonical(path, missing);
  const std::string name = whole.filename().string();
  return name.substr(0, name.find('-')) == best_folder_name && fs::exists(whole / "checkpoints", missing) &&
         !fs::exists(whole / "metrics.jsonl", missing);
}

fs::path run_around(const fs::path& place) {
  fs::path folder = fs::weakly_canonical(fs::absolute(place));
  if (folder.parent_path().filename() == "checkpoints" && is_checkpoint(folder))
    folder = folder.parent_path().parent_path();
  const bool is_within = is_best_folder(folder) && fs::exists(folder.parent_path() / "metrics.jsonl");
  return is_within ? folder.parent_path() : folder;
}

}  // namespace troupe
