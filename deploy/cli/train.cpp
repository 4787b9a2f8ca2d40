#include <ctime>

#include <fmt/chrono.h>

#include "actors/trainer.hpp"
#include "core/offline/data_set.hpp"
#include "core/offline/recording.hpp"
#include "core/run/memory_estimate.hpp"
#include "deploy/cli/commands.hpp"
#include "deploy/cli/console.hpp"
#include "deploy/cli/signal_watcher.hpp"

namespace troupe::cli {
namespace {

/// `runs/CONFIG-DATE-TIME`: a new one, or for a resume the latest that there is.
fs::path default_folder(const fs::path& config, bool resume) {
  const fs::path runs = "runs";
  const std::string prefix = config.stem().string() + "-";
  const auto dated = [&](std::string name) {
    if (!name.starts_with(prefix)) return false;
    name.erase(0, prefix.size());
    return name.size() >= 15 && name[8] == '-' && name.find_first_not_of("0123456789-") == std::string::npos;
  };
  fs::path latest;
  std::error_code missing;
  for (const auto& entry : fs::directory_iterator(runs, missing)) {
    if (dated(entry.path().filename().string())) latest = std::max(latest, entry.path());
  }
  if (resume && !latest.empty()) return latest;

  create_folder(runs);
  const std::string name = fmt::format("{}{:%Y%m%d-%H%M%S}", prefix, fmt::localtime(std::time(nullptr)));
  fs::path folder = runs / name;
  // Creating it is what claims it, so runs that start in the same second get a folder each.
  for (int serial = 2; !fs::create_directory(folder); ++serial)
    folder = runs / fmt::format("{}-{:03}", name, serial);
  return folder;
}

/// Gives a default folder up again if the run is refused before anything is written there.
struct Claim {
  fs::path folder;

  ~Claim() {
    std::error_code in_use;
    if (!folder.empty() && fs::is_empty(folder, in_use) && fs::remove(folder, in_use))
      fs::remove(folder.parent_path(), in_use);
  }
};

struct Ending {
  int status = 0;
  Result result;
};

/// Trains with progress on the screen, until the run ends or a signal ends it.
Ending watch_training(const std::shared_ptr<const RunSpec>& spec, const fs::path& folder, Start start) {
  const Config& config = spec->config();
  const HeldSignals signals;
  ProgressDisplay display(config);
  const Log log = [&](Severity severity, const std::string& text) { display.log(severity, text); };
  const auto show = [&](const Report& report) { display.show(report); };
  Trainer trainer(spec,
                  {.folder = folder, .start = start, .log = log, .on_report = show, .on_headline = show});
  const auto& stop = config.stop;
  const bool endless = !stop.episode_return && !stop.env_steps && !stop.updates && !stop.seconds;
  log(Severity::info, fmt::format("training {} on {} ({} backend) in {}{}", config.algorithm_name,
                                  config.env.id, config.model.backend, folder.string(),
                                  endless ? "; no [stop] rule, so Ctrl-C ends it" : ""));
  const SignalWatcher watcher(signals, [&] {
    log(Severity::info, "saving a checkpoint and stopping; Ctrl-C again stops at once");
    trainer.interrupt();
  });

  const Result& result = trainer.wait();
  display.finish(result.metrics);
  if (!result.error.empty()) throw Error(result.error);
  print_log(Severity::info,
            fmt::format("stopped by {}; the run is in {}", result.stopped_by, folder.string()));
  return {watcher.received() != 0 ? 128 + watcher.received() : 0, result};
}

std::shared_ptr<const RunSpec> resolve(const fs::path& config, std::span<const std::string> overrides) {
  auto spec = RunSpec::resolve(Config::load(config, overrides));
  check_memory(*spec);
  spec->check_devices();
  return spec;
}

/// The teacher of an offline run that has no data set yet, on that run's seed and environment; or null.
std::shared_ptr<const RunSpec> find_teacher(const RunSpec& spec) {
  const auto& offline = spec.plan.offline;
  if (!offline || offline->teacher.empty()) return nullptr;
  if (!offline->paths.empty()) {
    print_log(Severity::info, "offline.path is given, so the teacher is not needed");
    return nullptr;
  }
  const Config& config = spec.config();
  const auto own = Config::load(offline->teacher);
  if (own->algorithm->offline() || own->env.id != config.env.id) {
    config.refuse("offline.teacher", "the teacher must learn by playing {}", config.env.id);
  }
  std::vector<std::string> shared;
  for (const Option& option : config.options()) {
    const bool sets_the_scene = option.key == "seed" || option.key.starts_with("env.");
    if (sets_the_scene && !option.text().empty()) shared.push_back(option.key + "=" + option.text());
  }
  auto teacher = resolve(offline->teacher, shared);
  if (teacher->policies.size() != 1) config.refuse("offline.teacher", "the teacher must have one policy");
  return teacher;
}

void record_teacher(const fs::path& run, const RunSpec& student, const fs::path& file) {
  const OfflinePlan& offline = student.plan.offline.value();
  const SavedRun teacher = open_saved_run(run, {}, print_log);
  std::vector<Batch> tables;
  for (const auto& [behaviour, steps] :
       {std::pair{Behaviour::random, offline.random_steps}, {Behaviour::greedy, offline.teacher_steps}}) {
    if (steps > 0)
      tables.push_back(
          record_episodes(teacher, {.behaviour = behaviour, .seed = student.config().seed, .steps = steps}));
  }
  write_data_set(file, concatenate(tables), student.config().env.id);
}

}  // namespace

int train(const Arguments& arguments) {
  // A closed pipe or a limit on file size must be a failed write, not the end of the run.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  auto spec = resolve(arguments.path, arguments.overrides);
  const auto teacher = find_teacher(*spec);
  const fs::path folder =
      arguments.out.empty() ? default_folder(arguments.path, arguments.resume) : fs::path(arguments.out);
  const Start start = arguments.resume ? Start::resume : Start::fresh;
  const Claim claim{arguments.out.empty() ? folder : fs::path()};

  if (teacher) {
    if (start == Start::fresh) RunFolder::require_unused(folder);
    const fs::path data = folder / "data.safetensors";
    if (!fs::exists(data)) {
      if (RunFolder::holds_run(folder)) {
        fail<UsageError>(
            "the run in {} did not make its own data; give its offline.path, or choose another --out",
            folder.string());
      }
      if (const int status = watch_training(teacher, folder / "teacher", start).status; status != 0)
        return status;
      record_teacher(folder / "teacher", *spec, data);
    }
    std::vector<std::string> overrides = arguments.overrides;
    overrides.push_back("offline.path=" + in_quotes(data.string()));
    spec = resolve(arguments.path, overrides);
  }

  const Ending ending = watch_training(spec, folder, start);
  print_result(ending.result.to_json() + "\n");
  return ending.status;
}

}  // namespace troupe::cli
