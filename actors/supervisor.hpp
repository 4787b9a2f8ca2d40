#pragma once

#include <functional>
#include <map>
#include <string>

#include "actors/protocols/coordination.hpp"

namespace troupe {

/// Watches a node's actors, and says when one dies or stops answering.
class Supervisor {
 public:
  using OnFailure = std::function<void(const JobFailed&)>;
  using OnStarted = std::function<void(int64_t job)>;

  /// `on_started` is called when all of a job's actors have answered once. A job fails at most once,
  /// and not after it is dismissed.
  Supervisor(NodeManagerActor::pointer self, OnStarted on_started, OnFailure on_failure);

  void watch(int64_t job, const SupervisedActor& actor, std::string name, double timeout_seconds);
  /// Tells a job's actors to quit.
  void dismiss(int64_t job);
  void dismiss_all();

  void on_pong(const Pong& pong);
  /// False if it is not about one of these actors.
  bool on_down(const caf::down_msg& down);
  void on_tick(double seconds);

  /// Whether every actor has quit, but for those that were dismissed long enough ago to be hung.
  bool all_gone() const;
  /// The names of the actors that are still there.
  std::vector<std::string> remaining() const;
  /// Of the actors that are at work.
  std::vector<ActorStatus> status() const;

 private:
  struct Child {
    int64_t job = 0;
    SupervisedActor actor;
    double timeout_seconds = 0;
    ActorStatus status;
    Stopwatch since_answer;
    double seconds = 0;  ///< Since it was last pinged, answered or was dismissed.
    bool pinged = true;
    bool started = false;
    bool dismissed = false;
  };

  void fail(const Child& child, std::string text, bool hung);

  NodeManagerActor::pointer self_;
  OnStarted on_started_;
  OnFailure on_failure_;
  std::map<size_t, Child> children_;
  size_t next_id_ = 0;
};

}  // namespace troupe
