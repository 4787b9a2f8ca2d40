#include "actors/coordinator/reporter.hpp"

namespace troupe {

Reporter::Reporter(const RunSpec& spec, RunFolder& folder, Progress& progress, Membership& membership,
                   const CoordinatorHooks& hooks, Failure on_failure)
    : folder_(folder),
      progress_(progress),
      membership_(membership),
      hooks_(hooks),
      on_failure_(std::move(on_failure)),
      clustered_(spec.config().nodes.clustered()),
      callbacks_(spec.make_callbacks()),
      advice_(spec, progress.tally, hooks.log),
      stragglers_(membership.samplers(), progress.tally, clustered_, hooks.log),
      // Under replay, each worker may explore at a rate of its own.
      node_returns_(membership.samplers(), spec.plan.replay ? Log() : hooks.log),
      folder_path_(folder.path()) {}

void Reporter::on_episodes(const Receipt& receipt) {
  if (clustered_) node_returns_.on_receipt(receipt);
  for (const Episode& episode : receipt.episodes) {
    if (hooks_.on_episode) guarded([&] { hooks_.on_episode(episode, progress_.tally.env_steps); });
  }
  advice_.on_episodes(progress_.window_return());
}

void Reporter::write_report() {
  const Report report = progress_.report(membership_.samplers().ledger(), [this](Report& draft) {
    folder_.restarts.report(draft);
    stragglers_.report(draft);
    node_returns_.report(draft);
    for (const auto& callbacks : callbacks_) guarded([&] { callbacks->on_train_result(draft); });
  });
  advice_.on_report(report);
  folder_.write(report);
  guarded([&] { hooks_.on_report(report); });
  membership_.subscriptions().report(report);
}

void Reporter::show_headline() {
  guarded([&] { hooks_.on_headline(progress_.headline()); });
}

void Reporter::show_status(RunStatus status) {
  status.metrics = progress_.latest();
  status.nodes = membership_.status();
  status.report_error = write_error_;
  node_returns_.fill(status.nodes);
  const Report headline = progress_.headline();
  for (const auto& [name, value] : headline.values()) status.metrics.set(name, value);
  folder_.restarts.report(status.metrics);
  hooks_.on_status(status);
}

void Reporter::tend_folder() {
  if (!folder_.folder()->deleted() && std::exchange(folder_path_, folder_.path()) != folder_path_)
    hooks_.log(Severity::warning, "the run's folder was renamed; it goes on in " + folder_path_.string());
  const std::string earlier = std::exchange(write_error_, folder_.catch_up());
  if (earlier.empty() == write_error_.empty()) return;
  earlier.empty()
      ? hooks_.log(Severity::warning, "reports wait in memory, and training goes on: " + write_error_)
      : hooks_.log(Severity::info, "the reports that waited have been written");
}

Report Reporter::finish() {
  if (hooks_.leftovers) progress_.add(hooks_.leftovers());
  progress_.has_news() ? write_report()
                       : static_cast<void>(progress_.report(membership_.samplers().ledger()));
  Report last = progress_.latest();
  last.set("mean_env_steps_per_second", last["env_steps"] / last["seconds"]);
  return last;
}

void Reporter::guarded(const std::function<void()>& action) const {
  try {
    action();
  } catch (const std::exception& error) {
    on_failure_(error.what());
  }
}

}  // namespace troupe
