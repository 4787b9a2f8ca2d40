#include "actors/rollout_worker.hpp"

#include <deque>

namespace troupe {
namespace {

class RolloutWorker {
 public:
  using Handle = WorkerActor;

  RolloutWorker(Handle::pointer self, std::shared_ptr<const RunSpec> spec, const WorkerId& id,
                ReplayActor shard)
      : self_(self), spec_(std::move(spec)), sampler_(*spec_, id), shard_(std::move(shard)) {}

  Handle::behavior_type make_behavior() {
    return {
        [](const Ping& ping) { return answer_ping(ping); },
        [this](const Sample& sample) { take(sample); },
        [this](Continue) { work(); },
    };
  }

 private:
  void take(const Sample& sample) {
    weights_ = sample.weights;
    credits_.push_back(sample.credit);
    if (credits_.size() == 1) work();
  }

  /// While there is credit, exactly one `Continue` is on its way.
  void work() {
    if (!std::exchange(sampling_, true)) sampler_.begin(credits_.front(), weights_);
    if (sampler_.advance(slice_seconds)) {
      self_->send(shard_, sampler_.finish());
      credits_.pop_front();
      sampling_ = false;
    }
    if (!credits_.empty()) self_->send(self_, Continue{});
  }

  Handle::pointer self_;
  std::shared_ptr<const RunSpec> spec_;
  Sampler sampler_;
  ReplayActor shard_;
  Weights weights_;  ///< The newest. They are taken up between fragments, never inside one.
  std::deque<Credit> credits_;
  bool sampling_ = false;
};

}  // namespace

WorkerActor spawn_rollout_worker(caf::actor_system& system, std::shared_ptr<const RunSpec> spec, WorkerId id,
                                 ReplayActor shard) {
  return spawn_actor<RolloutWorker>(system, Placement::own_thread, std::move(spec), id, std::move(shard));
}

}  // namespace troupe
