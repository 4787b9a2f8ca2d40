#pragma once

#include <functional>
#include <map>
#include <string>

#include "actors/protocols/coordination.hpp"

namespace troupe {

struct Failure {
  std::string name;
  std::string text;
  bool hung = false;
};

/// Watches the coordinator's children, and says when one dies or stops answering.
class Supervisor {
 public:
  using OnFailure = std::function<void(const Failure&)>;

  explicit Supervisor(CoordinatorActor::pointer self) : self_(self) {}

  /// `on_failure` is called at most once, and not after the child is dismissed. It then has
  /// `quit_seconds` to finish what it is doing.
  void watch(const SupervisedActor& actor, std::string name, double timeout_seconds, OnFailure on_failure,
             double quit_seconds = 3);
  /// Tells a child to quit.
  void dismiss(const SupervisedActor& actor);
  void dismiss_all();

  void on_pong(const Pong& pong);
  void on_down(const caf::down_msg& down);
  void on_tick(double seconds);

  /// Whether every child that is wanted has answered once.
  bool all_started() const;
  /// Whether every child has quit, but for those that were dismissed long enough ago to be hung.
  bool all_gone() const;
  /// The names of the children that are still there.
  std::vector<std::string> remaining() const;

 private:
  struct Child {
    SupervisedActor actor;
    std::string name;
    double timeout_seconds = 0;
    double quit_seconds = 0;
    OnFailure on_failure;  ///< Empty once it is dismissed.
    double seconds = 0;    ///< Since it was last pinged, answered or was dismissed.
    bool pinged = true;
    bool started = false;
  };

  void dismiss(Child& child);

  CoordinatorActor::pointer self_;
  std::map<size_t, Child> children_;
  size_t next_id_ = 0;
};

}  // namespace troupe
