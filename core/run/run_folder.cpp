#include "core/run/run_folder.hpp"

#include "core/checkpoint/same_spaces.hpp"
#include "core/checkpoint/saved_run.hpp"
#include "core/checkpoint/set_limits.hpp"
#include "core/checkpoint/trust.hpp"
#include "core/config/pickles.hpp"
#include "core/config/recording.hpp"
#include "core/data/trajectory.hpp"
#include "core/options/document.hpp"
#include "core/replay/saved_shard.hpp"
#include "core/reporting/rewind.hpp"
#include "core/run/best_policy.hpp"
#include "core/run/inheritance.hpp"
#include "core/spec/torch_encoder.hpp"

namespace troupe {
namespace {

constexpr const char* config_name = "config.toml";
constexpr const char* metrics_name = "metrics.jsonl";
constexpr const char* result_name = "result.json";

/// Refuses settings under which the saved state would mean something else, and logs other changes.
void check_settings(const Config& config, const Config& saved, const fs::path& folder, const Log& log) {
  std::vector<std::string> changes;
  for (const Option& option : config.options()) {
    const Option* earlier = saved.options().find(option.key);
    if (!earlier || earlier->text() == option.text() || option.key.starts_with("cluster.") ||
        option.key == "config_version")
      continue;
    const auto shown = [](const Option* one) { return one->text().empty() ? "not set" : one->text(); };
    if (option.is_fixed) {
      config.refuse(option.key,
                    "cannot resume from {}, which has {} = {}; set that again, or choose another --out",
                    folder.string(), option.key, shown(earlier));
    }
    changes.push_back(fmt::format("{} was {} and is now {}", option.key, shown(earlier), shown(&option)));
  }
  for (const std::string& change : changes) log(Severity::warning, change);
}

void check_replay(const RunSpec& spec, const Checkpoint& checkpoint, const Log& log) {
  if (!spec.plan.replay) return;
  const ReplayPlan& plan = *spec.plan.replay;
  for (const PolicySpec& policy : spec.policies) {
    const bool reshared = checkpoint.replay.size() != plan.shards;
    size_t saved = 0;
    size_t lost = 0;
    for (const Batch& shard : checkpoint.replay) {
      const Array* rewards = shard.find(policy.name + "/" + column::reward);
      const size_t steps = rewards ? rewards->rows() : 0;
      saved += steps;
      lost += steps - std::min(steps, plan.shard_capacity());
    }
    if (reshared) lost = saved - std::min(saved, plan.shard_capacity() * plan.shards);
    if (lost > 0)
      log(Severity::warning, fmt::format("the oldest {} saved steps do not fit in replay.capacity", lost));
  }
}

/// So that no stop rule is met by what was scored on another task.
void forget_scores(Tally& tally) {
  tally.window.clear();
  std::erase_if(tally.latest, [](const auto& entry) {
    const std::string leaf = entry.first.substr(entry.first.rfind('/') + 1);
    return leaf.starts_with("evaluation") || leaf.ends_with("_return") || leaf == "success_rate";
  });
}

void prepare_to_resume(const RunSpec& spec, Checkpoint& checkpoint, const fs::path& folder, const Log& log) {
  const auto saved = saved_config(checkpoint, folder, spec.config());
  if (!have_same_task(spec.config(), *saved)) forget_scores(checkpoint.tally);
  check_settings(spec.config(), *saved, folder, log);
  if (spec.config().recording && saved->recording && !(*spec.config().recording == *saved->recording))
    log(Severity::warning,
        fmt::format("{} is recorded otherwise than in the checkpoint", saved->algorithm_name));
  for (size_t p = 0; p < spec.policies.size(); ++p) {
    const auto entry = std::ranges::find(saved->policies, spec.policies[p].name, &Config::PolicyEntry::name);
    const auto own = entry == saved->policies.end()
                         ? nullptr
                         : saved->of_policy(static_cast<size_t>(entry - saved->policies.begin()));
    check_settings(spec.config(p), own ? *own : *saved, folder, [](Severity, const std::string&) {});
  }
  try {
    check_same_columns(columns_of(spec.config()), columns_of(*saved));
    check_same_spaces(spec.env, checkpoint.spaces);
    unpack_weights(spec, checkpoint.learner);
    fit_to_limits(spec, checkpoint);
    if (spec.league)
      League(spec).restore(checkpoint.learner.optimiser.section(spec.config().league.policy + "/league"));
    for (const Batch& shard : checkpoint.replay) check_saved_shard(spec, shard);
  } catch (const Error& error) {
    fail<UsageError>("cannot resume from {} with this config: {}", folder.string(), error.what());
  }
  check_replay(spec, checkpoint, log);
}

std::shared_ptr<const Folder> open_folder(const fs::path& path) {
  local_path(path);
  try {
    create_folder(path);
  } catch (const Error& error) {
    if (fs::exists(path)) fail<UsageError>("{} is not a folder; choose another --out", path.string());
    throw;
  }
  return std::make_shared<Folder>(path);
}

}  // namespace

RunFolder::RunFolder(const fs::path& path, const RunSpec& spec, Start start, const Log& log)
    : folder_(open_folder(path)), restarts(folder_->anchor()) {
  const auto lock = [&](File& file) {
    if (!file.try_lock())
      fail<UsageError>("another process is training in {}; stop it, or choose another --out", path.string());
  };
  lock(lock_.emplace(path, File::Mode::read));
  const bool resuming = start == Start::resume && holds_run(path);
  if (!resuming) require_unused(path);
  if (is_best_folder(path)) {
    fail<UsageError>("{0} holds only a policy; train from it with model.from = {1} and another --out",
                     path.string(), in_quotes(path.string()));
  }
  // First, since it marks the folder as a run. Over NFS, only a file's lock is seen by other machines.
  lock(metrics_.emplace(path / metrics_name).file());
  if (resuming) find_checkpoint(spec, log);
  if (resuming) find_best(spec, log);

  const std::string config = spec.config().to_toml();
  keep_pickles(spec.config(), path);
  replace_file(path / config_name, config);
  Trust(path, Document(config, config_name, {}), encoder_files(spec.config().model.encoders)).grant(log);
  rewind_metrics(path / metrics_name, checkpoint_ ? checkpoint_->tally.seconds : -1);
  fs::remove(path / result_name);
  events_.emplace(path, checkpoint_ ? checkpoint_->tally.env_steps + 1 : 0);

  if (!spec.config().nodes.clustered()) return;
  marker_ = folder_->anchor() / ".coordinating";
  if (fs::exists(marker_))
    restarts.add(
        {"coordinator_lost", spec.config().nodes.head().name, "", "its process ended without a word"});
  const File marked(marker_, File::Mode::append);
}

RunFolder::~RunFolder() {
  std::error_code ignored;
  if (!marker_.empty()) fs::remove(marker_, ignored);
}

bool RunFolder::holds_run(const fs::path& path) {
  return fs::exists(path / metrics_name) || fs::exists(path / "checkpoints");
}

void RunFolder::require_unused(const fs::path& path) {
  if (holds_run(path)) {
    fail<UsageError>("{} already holds a run; add --resume to go on with it, or choose another --out",
                     path.string());
  }
  for (const char* name : {config_name, result_name}) {
    if (!fs::exists(path / name)) continue;
    fail<UsageError>("{} has a {} that a run would replace; choose another --out", path.string(), name);
  }
}

void RunFolder::write(const Report& report) {
  metrics_.value().add(report.to_json() + "\n");
  events_.value().write(report, static_cast<int64_t>(report["env_steps"]));
}

std::string RunFolder::catch_up() {
  const std::string &of_metrics = metrics_.value().catch_up(), &of_events = events_.value().catch_up();
  return of_metrics.empty() ? of_events : of_metrics;
}

void RunFolder::write(const Result& result) const {
  folder_->use([&](const fs::path& folder) { replace_file(folder / result_name, result.to_json() + "\n"); });
}

void RunFolder::find_checkpoint(const RunSpec& spec, const Log& log) {
  CheckpointStore::Search search = CheckpointStore(path()).newest_whole(Load::everything);
  for (const auto& [folder, reason] : search.skipped) {
    log(Severity::warning, fmt::format("skipping the checkpoint {}: {}", folder.string(), reason));
  }
  if (!search.checkpoint && !search.skipped.empty()) {
    fail<UsageError>("every checkpoint in {} is damaged; restore one from a copy, or choose another --out",
                     path().string());
  }
  if (search.checkpoint) prepare_to_resume(spec, *search.checkpoint, search.folder, log);
  for (const auto& skipped : search.skipped) CheckpointStore::set_aside(skipped.folder);
  log(Severity::info, search.checkpoint
                          ? fmt::format("resuming from {} at {} env steps", search.folder.string(),
                                        with_commas(search.checkpoint->tally.env_steps))
                          : fmt::format("nothing to resume in {}; starting fresh", path().string()));
  checkpoint_ = std::move(search.checkpoint);
}

void RunFolder::find_best(const RunSpec& spec, const Log& log) {
  const fs::path best = path() / best_folder_name;
  CheckpointStore::Search search = CheckpointStore(best).newest_whole(Load::weights);
  if (!search.checkpoint) return;
  // A run that starts afresh may have another model, too.
  if (checkpoint_ &&
      BestPolicy::is_comparable(spec, *saved_config(*search.checkpoint, search.folder, spec.config()),
                                search.checkpoint->tally)) {
    fit_to_limits(spec, *search.checkpoint);
    best_ = std::move(search.checkpoint);
    return;
  }
  fs::path aside;
  for (int serial = 1; aside.empty() || fs::exists(aside); ++serial)
    aside = fmt::format("{}-{}", best.string(), serial);
  rename_durably(best, aside);
  log(Severity::info,
      fmt::format("{}, so the best policy is chosen afresh; the earlier one is in {}",
                  checkpoint_ ? "the task or the way of scoring it has changed" : "there is no checkpoint",
                  aside.string()));
}

}  // namespace troupe
