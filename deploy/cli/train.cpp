#include <ctime>

#include <fmt/chrono.h>

#include "actors/trainer.hpp"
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

}  // namespace

int train(const Arguments& arguments) {
  // A closed pipe or a limit on file size must be a failed write, not the end of the run.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  const auto spec = RunSpec::resolve(Config::load(arguments.path, arguments.overrides));
  check_memory(*spec);
  const Config& config = spec->config();
  const fs::path folder =
      arguments.out.empty() ? default_folder(arguments.path, arguments.resume) : fs::path(arguments.out);

  const HeldSignals signals;
  ProgressDisplay display(config);
  const Log log = [&](Severity severity, const std::string& text) { display.log(severity, text); };
  Trainer trainer(spec, {.folder = folder,
                         .start = arguments.resume ? Start::resume : Start::fresh,
                         .log = log,
                         .on_report = [&](const Report& report) { display.show(report); }});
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
  if (!result.error.empty()) {
    print_error(result.error);
    return exit_failed;
  }
  print_log(Severity::info,
            fmt::format("stopped by {}; the run is in {}", result.stopped_by, folder.string()));
  print_result(result.to_json() + "\n");
  return watcher.received() != 0 ? 128 + watcher.received() : 0;
}

}  // namespace troupe::cli
