#pragma once

#include "actors/protocols/coordination.hpp"

namespace troupe {

/// The host's actors that want weights and reports.
class Subscriptions {
 public:
  explicit Subscriptions(CoordinatorActor::pointer self) : self_(self) {}
  Subscriptions(const Subscriptions&) = delete;
  ~Subscriptions();

  void add(const Subscriber& subscriber);
  /// False if it was not one of these that ended.
  bool on_down(const caf::down_msg& down);

  void report(const Report& report) const;
  /// Under numbers that count down from the largest, so that no node has one.
  Audience audience() const;

 private:
  CoordinatorActor::pointer self_;
  std::map<size_t, SubscriptionActor> all_;
  size_t next_id_ = SIZE_MAX;
};

}  // namespace troupe
