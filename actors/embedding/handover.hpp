#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
#include <set>

#include "core/spec/run_spec.hpp"
#include "core/support/stopwatch.hpp"

namespace troupe {

/// Between the host's drivers and a node's worker: fragments go one way, and weights the other. It belongs
/// to a *place*, not to a trainer, so that drivers go on to feed whichever resumes the run there.
class Handover {
 public:
  struct Settings {
    size_t capacity = 2;
    std::string when_full = "drop_oldest";
    double flush_seconds = 1;
    size_t most_episodes = 0;
  };

  /// All that a driver needs of the run.
  struct Supply {
    std::shared_ptr<const RunSpec> spec;
    Settings settings;
    Weights weights;
    size_t worker = 0;
    uint64_t serial = 0;
  };

  /// It lasts while somebody holds it.
  static std::shared_ptr<Handover> at(const std::string& place);
  static std::string place_of(const fs::path& run_folder) {
    return fs::weakly_canonical(fs::absolute(run_folder));
  }

  void begin_run(std::shared_ptr<const RunSpec> spec, Settings settings, bool fresh);
  /// Drops what waits, and returns all that is still to be counted.
  Metrics end_run();
  void set_paused(bool paused);

  // For drivers.

  /// The lowest number that no other has.
  size_t add_driver();
  void remove_driver(size_t number);
  int64_t drivers_made() const { return drivers_made_; }
  /// That of the newest supply, without a lock.
  uint64_t serial() const { return serial_; }
  /// Nothing if the run's first weights have not come within the time.
  std::optional<Supply> supply(double seconds = 0);
  /// A short one is joined to the next. `signature` is that of the spec that it was sampled under.
  void give(Fragment fragment, const std::string& signature, bool may_wait);
  size_t queued();
  /// Those that the queue had no room for.
  int64_t dropped_steps();

  // For the worker. While there is none, no driver waits.

  void count_worker(int change);
  void publish(const Weights& weights, size_t worker);
  /// It carries the count of what was dropped. None leaves a paused run, which a change may replace.
  std::optional<Fragment> take(double seconds);

 private:
  bool is_full(const Fragment& fragment) const { return fragment.env_steps >= full_steps_; }
  bool has_one_ready() const;
  void drop(const Fragment& fragment);
  void drop_all();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::atomic<uint64_t> serial_ = 0;
  std::atomic<int64_t> drivers_made_ = 0;
  Supply supply_;
  std::string signature_;
  int64_t full_steps_ = 0;
  std::deque<Fragment> queue_;  ///< Only the last may be short.
  int64_t overflowed_steps_ = 0;
  Fragment dropped_;  ///< Only what is still to be counted of those that were dropped.
  std::set<size_t> drivers_;
  Stopwatch since_driver_left_;
  int workers_ = 0;
  bool paused_ = false;
};

}  // namespace troupe
