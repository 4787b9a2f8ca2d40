#include "actors/weights_relay.hpp"

#include <optional>

namespace troupe {
namespace {

class WeightsRelay {
 public:
  using Handle = RelayActor;

  explicit WeightsRelay(Handle::pointer self) : self_(self) {}

  Handle::behavior_type make_behavior() {
    return {
        [](const Ping& ping) { return answer_ping(ping); },
        [this](const Grant& grant) { hold(grant); },
        [this](const Weights& weights) { keep(weights); },
        [this](const OfferedWeights& offer) { return keep(offer.weights), WeightsTaken{}; },
    };
  }

 private:
  void hold(const Grant& grant) {
    if (!pass_on(grant)) held_.push_back(grant);
  }

  void keep(const Weights& weights) {
    if (newest_ && weights.version <= newest_->version) return;
    newest_ = weights;
    std::erase_if(held_, [this](const Grant& grant) { return pass_on(grant); });
  }

  bool pass_on(const Grant& grant) {
    if (!newest_ || newest_->version < grant.credit.version) return false;
    self_->send(grant.worker, Sample{grant.credit, *newest_});
    return true;
  }

  Handle::pointer self_;
  std::optional<Weights> newest_;
  std::vector<Grant> held_;
};

}  // namespace

RelayActor spawn_weights_relay(caf::actor_system& system) {
  return spawn_actor<WeightsRelay>(system, Placement::shared);
}

}  // namespace troupe
