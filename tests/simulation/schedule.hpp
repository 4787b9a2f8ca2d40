#pragma once

#include <set>
#include <string>
#include <vector>

#include "core/support/rng.hpp"

namespace troupe::simulation {

struct Fault {
  enum class Kind : uint8_t {
    leave,      ///< It is sent SIGTERM.
    kill,       ///< Its links are reset.
    power_cut,  ///< Its links fall silent.
    freeze,
    cut_off,
    separate,     ///< From one other node.
    delay,        ///< Its links are slow.
    hang,         ///< One of its actors.
    throw_once,   ///< One of its environments.
    break_envs,   ///< All of them, for good.
    disk_errors,  ///< From here on they strike the coordinator's node.
    wipe,         ///< It is killed, and comes back with an empty disk.
    outage,       ///< Of the mirror.
    pause,        ///< By an operator.
    change,       ///< Likewise.
  };

  Kind kind;
  std::string node;
  std::string other;
  double start;
  double seconds;

  std::string text() const;
};

/// A cluster and what befalls it, drawn from a seed.
struct Schedule {
  static constexpr double timeout_seconds = 1;

  explicit Schedule(Rng& rng);

  std::string config;
  std::vector<std::string> nodes;           ///< The coordinator's first.
  std::set<std::string> unlisted_learners;  ///< Among them.
  bool has_mirror = false;
  std::vector<Fault> faults;
  /// Faults begin after the first steps, and spare the coordinator and one learner. So no node that
  /// they spare may restart.
  bool gentle = false;
  /// Whether the run reaches its goal among the faults, and not once it has recovered.
  bool ends_early = false;
  double latency = 0;
  double work_seconds = 0;  ///< What a fragment or a draw takes, on average.
};

}  // namespace troupe::simulation
