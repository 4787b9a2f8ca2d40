#include "actors/subscription.hpp"

#include <optional>

namespace troupe {
namespace {

class Subscription {
 public:
  using Handle = SubscriptionActor;

  Subscription(Handle::pointer self, Subscriber subscriber)
      : self_(self), subscriber_(std::move(subscriber)) {}

  ~Subscription() {
    if (weights_.newest) caf::anon_send(subscriber_, std::move(*weights_.newest));
    if (reports_.newest) caf::anon_send(subscriber_, std::move(*reports_.newest));
  }

  Handle::behavior_type make_behavior() {
    self_->set_down_handler([this](const caf::down_msg&) { self_->quit(); });
    self_->monitor(subscriber_);
    return {
        [this](const OfferedWeights& offer) { take(offer); },
        [this](const Reported& reported) { reports_.newest = reported, pass_on(reports_); },
    };
  }

 private:
  template <class Message>
  struct Feed {
    std::optional<Message> newest;
    bool in_flight = false;
  };

  void take(const OfferedWeights& offer) {
    for (const WeightsTaken::By by : {WeightsTaken::By::relay, WeightsTaken::By::workers}) {
      if (offer.sender && by <= offer.until)
        self_->send(offer.sender, WeightsTaken{offer.relay, offer.weights.version, by});
    }
    weights_.newest = offer.weights;
    pass_on(weights_);
  }

  /// Nothing waits for the answer, so it needs no deadline.
  template <class Message>
  void pass_on(Feed<Message>& feed) {
    if (!feed.newest || std::exchange(feed.in_flight, true)) return;
    const auto next = [this, &feed] { feed.in_flight = false, pass_on(feed); };
    self_->request(subscriber_, caf::infinite, *std::exchange(feed.newest, std::nullopt))
        .then(next, [next](const caf::error&) { next(); });
  }

  Handle::pointer self_;
  Subscriber subscriber_;
  Feed<Weights> weights_;
  Feed<Reported> reports_;
};

}  // namespace

SubscriptionActor spawn_subscription(caf::actor_system& system, const Subscriber& subscriber) {
  return spawn_actor<Subscription>(system, Placement::shared, subscriber);
}

}  // namespace troupe
