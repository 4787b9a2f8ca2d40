#include "core/run/run_folder.hpp"

#include <fstream>

#include <nlohmann/json.hpp>

namespace troupe {
namespace {

constexpr const char* config_name = "config.toml";
constexpr const char* metrics_name = "metrics.jsonl";
constexpr const char* result_name = "result.json";

/// Refuses settings under which the saved weights would mean something else.
void check_resumable(const RunSpec& spec, const Checkpoint& checkpoint, const fs::path& folder) {
  const Config& config = spec.config();
  const auto saved = Config::parse(checkpoint.config, (folder / config_name).string());
  for (const char* key : {"env.id", "env.copies", "env.frame_stack", "algorithm.name", "model.hidden",
                          "model.activation", "model.normalize_observations"}) {
    const std::string before = saved->options().find(key)->text();
    if (before == config.options().find(key)->text()) continue;
    config.refuse(key, "cannot resume from {}, which has {} = {}; set that again, or choose another --out",
                  folder.string(), key, before);
  }
  try {
    unpack_weights(spec, checkpoint.learner);
  } catch (const Error& error) {
    fail<UsageError>("cannot resume from {} with this config: {}", folder.string(), error.what());
  }
}

}  // namespace

RunFolder::RunFolder(fs::path path, const RunSpec& spec, Start start, const Log& log)
    : path_(std::move(path)) {
  try {
    create_folder(path_);
  } catch (const Error& error) {
    if (fs::exists(path_)) fail<UsageError>("{} is not a folder; choose another --out", path_.string());
    throw;
  }
  if (!lock_.emplace(path_, File::Mode::read).try_lock()) {
    fail<UsageError>("another process is training in {}; stop it, or choose another --out", path_.string());
  }
  start == Start::resume ? find_checkpoint(spec, log) : require_unused(path_);

  replace_file(path_ / config_name, spec.config().to_toml());
  rewind_metrics(checkpoint_ ? checkpoint_->tally.seconds : -1);
  fs::remove(path_ / result_name);
  metrics_.emplace(path_ / metrics_name, File::Mode::append);
  events_.emplace(path_, checkpoint_ ? checkpoint_->tally.env_steps + 1 : 0);
}

void RunFolder::require_unused(const fs::path& path) {
  for (const char* name : {config_name, metrics_name, result_name, "checkpoints"}) {
    if (!fs::exists(path / name)) continue;
    fail<UsageError>("{} already holds a run; add --resume to go on with it, or choose another --out",
                     path.string());
  }
}

void RunFolder::write(const Report& report) {
  metrics_.value().write(report.to_json() + "\n");
  events_.value().write(report, static_cast<int64_t>(report["env_steps"]));
}

void RunFolder::write(const Result& result) const {
  replace_file(path_ / result_name, result.to_json() + "\n");
}

void RunFolder::find_checkpoint(const RunSpec& spec, const Log& log) {
  CheckpointStore::Search search = CheckpointStore(path_).newest_whole(Load::everything);
  for (const auto& [folder, reason] : search.skipped) {
    log(Severity::warning, fmt::format("skipping the checkpoint {}: {}", folder.string(), reason));
  }
  if (search.checkpoint) check_resumable(spec, *search.checkpoint, search.folder);
  for (const auto& skipped : search.skipped) CheckpointStore::set_aside(skipped.folder);
  log(Severity::info, search.checkpoint
                          ? fmt::format("resuming from {} at {} env steps", search.folder.string(),
                                        with_commas(search.checkpoint->tally.env_steps))
                          : fmt::format("nothing to resume in {}; starting fresh", path_.string()));
  checkpoint_ = std::move(search.checkpoint);
}

/// Moves the lines about work that was lost, and any torn one, to a file of their own.
void RunFolder::rewind_metrics(double seconds) const {
  std::ifstream in(path_ / metrics_name, std::ios::binary);
  size_t kept_bytes = 0;
  std::string discarded;
  for (std::string line; std::getline(in, line);) {
    const auto report = nlohmann::json::parse(line, nullptr, false);
    const bool whole =
        !in.eof() && report.is_object() && report.contains("seconds") && report["seconds"].is_number();
    if (discarded.empty() && whole && report["seconds"].get<double>() <= seconds) {
      kept_bytes += line.size() + 1;
    } else {
      discarded += line + "\n";
    }
  }
  if (discarded.empty()) return;
  File(path_ / "metrics.discarded.jsonl", File::Mode::append).write(discarded);
  fs::resize_file(path_ / metrics_name, kept_bytes);
}

}  // namespace troupe
