#include "core/mirror/layout.hpp"

#include <algorithm>
#include <sstream>

#include <fnmatch.h>

#include "core/checkpoint/checkpoint.hpp"
#include "core/config/config.hpp"
#include "core/support/text.hpp"

namespace troupe {

MirrorSettings::MirrorSettings(const Config& config)
    : place(config.checkpoint.mirror),
      keep(config.checkpoint.keep),
      renewal_seconds(config.cluster.timeout_seconds),
      patience_seconds(config.cluster.patience_seconds) {
  if (place.empty() || place.starts_with('/') || place.find(':') < place.find('/')) return;
  config.refuse("checkpoint.mirror",
                "\"checkpoint.mirror\" must be one of rclone's remotes, such as \"remote:bucket/run\", or a "
                "full path, not {}",
                in_quotes(place.substr(0, 200)));
}

bool is_record(const std::string& path) {
  constexpr std::array patterns{"config.toml",
                                "metrics*.jsonl",
                                "restarts.jsonl",
                                "changes.jsonl",
                                "result.json",
                                "paused",
                                "wandb.json",
                                "mlflow.json",
                                "data.safetensors",
                                "events.out.tfevents.*",
                                "encoder*.pickle",
                                "environment*.pickle",
                                "best-[0-9]*/checkpoints/*/*"};
  return std::ranges::any_of(patterns, [&](const char* pattern) {
    return ::fnmatch(pattern, path.c_str(), FNM_PATHNAME | FNM_PERIOD) == 0;
  });
}

Inventory::Inventory(const std::string& listing) {
  std::istringstream lines(listing);
  for (std::string line; std::getline(lines, line);) {
    if (is_record(line)) records_.push_back(line);
    const fs::path file = line, folder = file.parent_path();
    const std::string number = folder.filename().string();
    if (number.empty() || number.size() > 18 || number.find_first_not_of("0123456789") != std::string::npos)
      continue;
    Copy& copy = shelves_[folder.parent_path().string()][std::stoull(number)];
    copy.folder = folder.string();
    copy.files.push_back(file.filename().string());
    copy.has_manifest = copy.has_manifest || file.filename() == manifest_name;
  }
}

}  // namespace troupe
