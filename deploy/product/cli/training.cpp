#include "deploy/product/cli/training.hpp"

#include "core/envs/adapter.hpp"
#include "deploy/product/cli/folders.hpp"
#include "deploy/product/cli/signal_watcher.hpp"

namespace troupe::cli {

std::shared_ptr<const RunSpec> resolve(const fs::path& config, std::span<const std::string> overrides,
                                       Layout layout) {
  auto loaded = Config::load(config, overrides);
  if (loaded->env.adapter == EnvAdapter::host)
    loaded->refuse("env.id", "a \"host\" run gets its steps from a Driver, in a program that embeds Troupe");
  if (layout == Layout::nodes) loaded->spread();
  return RunSpec::resolve(std::move(loaded));
}

void ignore_write_signals() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

Trainer::Options options_for(const fs::path& folder, bool resume, ProgressDisplay& display) {
  const auto show = [&display](const Report& report) { display.show(report); };
  return {.folder = folder,
          .start = resume ? Start::resume : Start::fresh,
          .log = [&display](Severity severity, const std::string& text) { display.log(severity, text); },
          .on_report = show,
          .on_headline = show};
}

void announce(const RunSpec& spec, const Trainer::Options& options) {
  const Config& config = spec.config();
  const auto& stop = config.stop;
  const bool endless = !stop.episode_return && !stop.env_steps && !stop.updates && !stop.seconds &&
                       !stop.evaluation_return && !stop.no_improvement;
  options.log(Severity::info, fmt::format("training {} on {} ({} backend) in {}{}", config.algorithm_name,
                                          config.env.id, config.model.backend, options.folder.string(),
                                          endless ? "; no [stop] rule, so Ctrl-C ends it" : ""));
}

void conclude(const Result& result, const fs::path& folder, ProgressDisplay& display) {
  display.finish(result.metrics);
  if (!result.error.empty()) throw Error(result.error);
  print_log(Severity::info,
            fmt::format("stopped by {}; the run is in {}", result.stopped_by, folder.string()));
}

Finish watch_training(const std::shared_ptr<const RunSpec>& spec, const fs::path& folder, bool resume) {
  const HeldSignals signals;
  ProgressDisplay display(spec->config());
  const Trainer::Options options = options_for(folder, resume, display);
  Trainer trainer(spec, options);
  announce(*spec, options);
  const SignalWatcher watcher(signals, [&] {
    display.log(Severity::info, "saving a checkpoint and stopping; Ctrl-C again stops at once");
    trainer.interrupt();
  });
  const Result& result = trainer.wait();
  conclude(result, folder, display);
  return {watcher.exit_status(), result};
}

net::Secret require_secret(const Config& config, const fs::path& run_folder) {
  if (auto secret = net::Secret::find(config.cluster.secret_file, secret_file_in(run_folder))) return *secret;
  fail<UsageError>(
      "the nodes of a cluster share a secret: set {} or cluster.secret_file, or name the folder of a "
      "running `troupe cluster`",
      net::Secret::variable);
}

}  // namespace troupe::cli
