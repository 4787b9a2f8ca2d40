#pragma once

#include "core/checkpoint/tally.hpp"
#include "core/config/config.hpp"
#include "core/reporting/status.hpp"
#include "core/support/log.hpp"

namespace troupe {

/// When a checkpoint is due, and how much of the run the last good one has. `now` is the coordinator's clock,
/// which also runs while no training is counted.
class SaveSchedule {
 public:
  SaveSchedule(const Config& config, const Tally& tally)
      : config_(config),
        tally_(tally),
        safe_until_(tally.seconds),
        saved_at_(tally.seconds),
        saved_at_steps_(tally.env_steps) {}

  void ask(int64_t serial) { asked_ = serial; }
  /// A run that is `stranded` counts no time, so it saves what it has at once.
  bool is_due(double now, bool stranded) const;

  void on_begun();
  void on_cut() { cut_at_ = tally_.seconds; }
  void on_written(const std::string& error, double now);

  /// For the last checkpoint: whether it is worth taking again, since the disk is full and has not been for
  /// long.
  bool waits_for_room(const std::string& error, double now, const Log& log);
  bool may_take_last(double now) const { return now >= last_again_at_; }

  /// The last `ask` before the latest checkpoint began.
  int64_t answered() const { return begun_; }
  /// The seconds of training in the last good one.
  double safe_until() const { return safe_until_; }
  CheckpointStatus status() const { return {tally_.seconds - safe_until_, failures_, error_}; }

 private:
  const Config& config_;
  const Tally& tally_;
  double safe_until_;
  double saved_at_;
  int64_t saved_at_steps_;
  double cut_at_ = 0;
  int64_t asked_ = 0;
  int64_t begun_ = 0;
  int64_t failures_ = 0;
  std::string error_;
  double again_at_ = 0;
  double last_again_at_ = 0;
  std::optional<double> full_since_;
};

}  // namespace troupe
