#include "deploy/cli/training.hpp"

#include <unistd.h>

#include "core/envs/adapter.hpp"
#include "deploy/cli/events.hpp"
#include "deploy/cli/folders.hpp"
#include "deploy/cli/signal_watcher.hpp"
#include "deploy/cli/trackers.hpp"

namespace troupe::cli {
namespace {

std::string shell_word(const std::string& text) {
  const auto plain = [](unsigned char c) {
    return std::isalnum(c) != 0 ||
           std::string_view("/._-").find(static_cast<char>(c)) != std::string_view::npos;
  };
  if (std::ranges::all_of(text, plain)) return text;
  std::string quoted = "'";
  for (const char c : printable(text)) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return quoted + "'";
}

}  // namespace

void ignore_write_signals() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

Trainer::Options options_for(const fs::path& folder, bool resume, ProgressDisplay& display) {
  const auto show = [&display](const Report& report) { display.show(report); };
  Trainer::Options options{
      .folder = folder,
      .start = resume ? Start::resume : Start::fresh,
      .log = [&display](Severity severity, const std::string& text) { display.log(severity, text); },
      .on_report = show,
      .on_headline = show};
  if (has_events()) report_as_events(options);
  return options;
}

void announce(const RunSpec& spec, const fs::path& folder, ProgressDisplay& display) {
  const Config& config = spec.config();
  const auto& stop = config.stop;
  const bool endless = !stop.episode_return && !stop.env_steps && !stop.updates && !stop.seconds &&
                       !stop.evaluation_return && !stop.no_improvement;
  display.announce(fmt::format("training {} on {} ({} backend) in {}{}", config.algorithm_name,
                               config.env.adapter == EnvAdapter::none ? "its data set" : config.env.id,
                               config.model.backend, folder.string(),
                               endless ? "; no [stop] rule, so Ctrl-C ends it" : ""));
  if (const std::string why = spec.why_libtorch(); !why.empty())
    display.log(Severity::info, "the model runs on libtorch, because of " + why);
}

void conclude(const Result& result, const fs::path& folder, ProgressDisplay& display) {
  display.finish(result.metrics);
  if (!result.error.empty()) throw Error(result.error);
  display.announce(fmt::format("stopped by {}; the run is in {}", result.stopped_by, folder.string()));
}

void print_outcome(const RunSpec& spec, const Result& result, const fs::path& folder) {
  if (isatty(STDOUT_FILENO) == 0) return print_result(result.to_json() + "\n");
  const Report& last = result.metrics;
  std::string text = "\n";
  const auto add = [&](std::string_view label, const char* metric, const std::string& more = "") {
    if (!std::isnan(last[metric]))
      text += fmt::format("  {:<19}{}{}\n", label, shown_return(last[metric]), more);
  };
  add("Training return", "episode_return");
  add("Evaluation return", "evaluation_return");
  add("Success rate", "success_rate");
  add("Elo", "elo");
  if (!spec.league)
    add("Best return", "best_return", fmt::format(", at {} steps", count(last["best_env_steps"])));

  const std::string run = shell_word(folder.string());
  text += fmt::format("\nAll of the result is in {}. Next:\n", printable((folder / "result.json").string()));
  const Config& config = spec.config();
  if (spec.league) text += fmt::format("  troupe match {} random\n", run);
  if (!config.env.is_external()) text += fmt::format("  troupe eval {} --video run.mp4\n", run);
  text += fmt::format("  troupe report {}\n", run);
  if (!spec.policies[0].model.needs_libtorch()) {
    text += fmt::format("  troupe export {}{} -o policy.onnx\n", run,
                        spec.policies.size() > 1 ? " --policy " + shell_word(spec.policies[0].name) : "");
  }
  print_result(text);
}

Finish watch_training(const std::shared_ptr<const RunSpec>& spec, const fs::path& folder, bool resume) {
  const HeldSignals signals;
  ProgressDisplay display(spec->config());
  Trainer trainer(spec, options_for(folder, resume, display));
  announce(*spec, folder, display);
  Trackers trackers(trainer.spec()->config(), folder, display);
  const SignalWatcher watcher(signals, [&] {
    display.announce("saving a checkpoint and stopping; Ctrl-C again stops at once");
    trainer.interrupt();
  });
  const Result& result = trainer.wait();
  trackers.finish(result);
  conclude(result, folder, display);
  return {watcher.exit_status(), result, trainer.spec()};
}

}  // namespace troupe::cli
