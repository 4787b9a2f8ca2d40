#include "actors/rollout_worker.hpp"

#include <deque>

namespace troupe {
namespace {

class RolloutWorker {
 public:
  using Handle = WorkerActor;

  RolloutWorker(Handle::pointer self, std::shared_ptr<const RunSpec> spec, const WorkerId& id,
                ReplayActor shard, GradientActor gradients)
      : self_(self),
        spec_(std::move(spec)),
        sampler_(*spec_, id),
        shard_(std::move(shard)),
        gradients_(std::move(gradients)) {}

  Handle::behavior_type make_behavior() {
    return {
        [](const Ping& ping) { return answer_ping(ping); },
        [this](const Sample& sample) { take(sample); },
        [this](Continue) { work(); },
    };
  }

 private:
  void take(const Sample& sample) {
    newest_ = sample.weights;
    credits_.push_back(sample.credit);
    if (credits_.size() == 1) work();
  }

  /// While there is credit, exactly one `Continue` is on its way.
  void work() {
    if (!std::exchange(sampling_, true)) sampler_.begin(credits_.front(), in_use_ = newest_);
    if (sampler_.advance(slice_seconds)) {
      gradients_ ? self_->send(gradients_, Differentiate{sampler_.finish(), in_use_})
                 : self_->send(shard_, sampler_.finish());
      credits_.pop_front();
      sampling_ = false;
    }
    if (!credits_.empty()) self_->send(self_, Continue{});
  }

  Handle::pointer self_;
  std::shared_ptr<const RunSpec> spec_;
  Sampler sampler_;
  ReplayActor shard_;
  GradientActor gradients_;
  Weights in_use_;
  Weights newest_;  ///< Taken up between fragments, never inside one.
  std::deque<Credit> credits_;
  bool sampling_ = false;
};

}  // namespace

WorkerActor spawn_rollout_worker(caf::actor_system& system, const std::shared_ptr<const RunSpec>& spec,
                                 const WorkerId& id, const ReplayActor& shard,
                                 const GradientActor& gradients) {
  return spawn_actor<RolloutWorker>(system, Placement::own_thread, spec, id, shard, gradients);
}

}  // namespace troupe
