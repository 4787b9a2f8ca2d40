#pragma once

#include "actors/coordinator/coordinator.hpp"
#include "actors/coordinator/membership.hpp"
#include "actors/coordinator/node_returns.hpp"
#include "actors/coordinator/progress.hpp"
#include "actors/coordinator/stragglers.hpp"
#include "core/run/advice.hpp"

namespace troupe {

/// Tells the run's folder, its callbacks and its host how it is going, and warns of what looks wrong.
class Reporter {
 public:
  using Failure = std::function<void(const std::string&)>;

  /// `on_failure` hears what a callback or a hook has thrown.
  Reporter(const RunSpec& spec, RunFolder& folder, Progress& progress, Membership& membership,
           const CoordinatorHooks& hooks, Failure on_failure);

  /// For a receipt that has some.
  void on_episodes(const Receipt& receipt);
  /// For one that the samplers have settled.
  void on_settled(const Receipt& receipt) { stragglers_.on_receipt(receipt); }

  void write_report();
  void show_headline();
  /// It adds the nodes and the metrics.
  void show_status(RunStatus status);
  /// Writes reports that a full disk has held up, and says if the folder was renamed.
  void tend_folder();

  /// Writes what is left, and gives each metric's last value.
  Report finish();
  /// For a run that has come to its own end.
  void advise() { advice_.on_end(); }

 private:
  void guarded(const std::function<void()>& action) const;

  RunFolder& folder_;
  Progress& progress_;
  Membership& membership_;
  const CoordinatorHooks& hooks_;
  Failure on_failure_;
  bool clustered_;
  CallbackList callbacks_;
  Advice advice_;
  Stragglers stragglers_;
  NodeReturns node_returns_;
  fs::path folder_path_;
  std::string write_error_;
};

}  // namespace troupe
