#include "actors/coordinator/progress.hpp"

#include <cmath>
#include <utility>

#include "core/reporting/status.hpp"
#include "core/rollout/evaluator.hpp"

namespace troupe {
namespace {

constexpr int most_periods = 1000;
constexpr double longest_thinned_seconds = 60;

/// Doubled until `length` holds fewer than `most_periods` of it.
template <class T>
T thinned(T period, T length) {
  while (length / most_periods >= period) period *= 2;
  return period;
}

}  // namespace

Progress::Progress(const Config& config, Tally start)
    : tally(std::move(start)),
      config_(config),
      thins_steps_(config.report.thin && config.is_untouched("report.every_env_steps")),
      thins_seconds_(config.report.thin && config.is_untouched("report.every_seconds")),
      reported_seconds_(tally.seconds),
      reported_steps_(tally.env_steps),
      reported_updates_(tally.updates) {
  trim_window();
}

void Progress::add(const Receipt& receipt) {
  tally.env_steps += receipt.env_steps;
  add(receipt.metrics);
  if (receipt.episodes.empty()) return;
  tally.episodes += static_cast<int64_t>(receipt.episodes.size());
  tally.window.insert(tally.window.end(), receipt.episodes.begin(), receipt.episodes.end());
  trim_window();
}

void Progress::add(const Metrics& metrics) {
  period_.merge(metrics);
  for (const Metrics::Entry& entry : metrics.entries()) {
    if (entry.reduction == Metrics::Reduction::sum) {
      if (std::isfinite(entry.total)) tally.totals[entry.name] += entry.total;
    } else if (const double value = period_[entry.name]; std::isfinite(value)) {
      tally.latest[entry.name] = value;
    }
  }
}

std::string_view Progress::stop_reason() const {
  const auto& stop = config_.stop;
  if (stop.episode_return && tally.window.size() == stop.window && window_return_ >= *stop.episode_return) {
    return "episode_return";
  }
  if (stop.env_steps && tally.env_steps >= *stop.env_steps) return "env_steps";
  if (stop.updates && tally.updates >= *stop.updates) return "updates";
  if (stop.seconds && tally.seconds >= *stop.seconds) return "seconds";
  return {};
}

bool Progress::report_due() const {
  int64_t steps = config_.report.every_env_steps;
  double seconds = config_.report.every_seconds;
  if (thins_steps_) steps = thinned(steps, reported_steps_);
  if (thins_seconds_) seconds = std::min(thinned(seconds, reported_seconds_), longest_thinned_seconds);
  return tally.env_steps / steps > reported_steps_ / steps || tally.seconds - reported_seconds_ >= seconds;
}

bool Progress::has_news() const {
  return tally.generation == 0 || tally.env_steps > reported_steps_ || tally.updates > reported_updates_ ||
         !evaluation_.entries().empty();
}

Report Progress::headline() const {
  double length = 0;
  for (const Episode& episode : tally.window) length += static_cast<double>(episode.length);
  Report report;
  report.set("seconds", tally.seconds);
  report.set("env_steps", static_cast<double>(tally.env_steps));
  report.set("updates", static_cast<double>(tally.updates));
  report.set("episodes", static_cast<double>(tally.episodes));
  report.set("episode_return", window_return_);
  report.set("episode_length", length / static_cast<double>(tally.window.size()));
  report.set("worker_restarts", static_cast<double>(tally.worker_restarts));
  return report;
}

Report Progress::report(const CreditLedger& ledger, const std::function<void(Report&)>& amend) {
  Report report = headline();
  const auto count = [&](std::string_view name, int64_t value) {
    report.set(name, static_cast<double>(value));
  };
  // Whatever has been reported before keeps its place, even with no value.
  for (const auto& [name, value] : latest_.values()) report.set(name, report[name]);

  reported_updates_ = tally.updates;
  const auto new_steps =
      static_cast<double>(tally.env_steps - std::exchange(reported_steps_, tally.env_steps));
  report.set("env_steps_per_second",
             new_steps / (tally.seconds - std::exchange(reported_seconds_, tally.seconds)));

  period_.merge(std::exchange(evaluation_, {}));
  for (const Metrics::Entry& entry : period_.entries()) {
    if (entry.reduction != Metrics::Reduction::sum && std::isnan(report[entry.name]))
      report.set(entry.name, entry.value());
  }
  period_ = {};
  for (const auto& [name, total] : tally.totals) {
    if (std::isnan(report[name])) report.set(name, total);
  }

  count("credit_issued", ledger.issued());
  count("credit_accepted", ledger.accepted());
  count("credit_outstanding", ledger.outstanding());
  for (const auto& [reason, dropped] : ledger.dropped()) count("credit_dropped_" + reason, dropped);
  if (amend) amend(report);

  for (const auto& [name, value] : report.values()) {
    // Nodes come and go, and their names would pile up.
    if (name.starts_with(node_return_prefix)) continue;
    if (std::isfinite(value) || std::isnan(latest_[name])) latest_.set(name, value);
  }
  for (const auto& [name, value] : tally.latest) {
    if (std::isnan(latest_[name])) latest_.set(name, value);
  }
  return report;
}

void Progress::trim_window() {
  auto& window = tally.window;
  window.erase(window.begin(),
               window.end() - static_cast<ptrdiff_t>(std::min(window.size(), config_.stop.window)));
  window_return_ = mean_return(window);
}

}  // namespace troupe
