#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>

#include "core/config/described_adapter.hpp"
#include "core/data/flow.hpp"

namespace troupe {

/// Between the host's drivers and the run's worker: fragments go one way, and weights the other.
class Handover {
 public:
  size_t capacity = 2;
  std::string when_full = "drop_oldest";

  /// Forgets an earlier run.
  void clear();

  /// These are for drivers.
  size_t next_driver();
  void give(Fragment fragment);
  size_t queued();
  /// Nothing if the first have not come within the time.
  std::optional<Weights> weights(double seconds = 0);

  /// These are for the worker. While there is none, no driver waits.
  void count_worker(int change);
  void publish(const Weights& weights);
  std::optional<Fragment> take(double seconds);

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Fragment> queue_;
  Fragment dropped_;  ///< Only what is still to be counted of those that were dropped.
  std::optional<Weights> weights_;
  size_t drivers_ = 0;
  int workers_ = 0;
};

/// `env.id = "host"`.
class HostAdapter final : public DescribedAdapter {
 public:
  void declare(Options& options) override;
  std::unique_ptr<Env> make() const override;
  void begin_run() const override { handover_.clear(); }
  std::unique_ptr<FragmentSource> serve(const RunSpec& spec, const WorkerId& id) const override;

  Handover& handover() const { return handover_; }

 private:
  mutable Handover handover_;
};

}  // namespace troupe
