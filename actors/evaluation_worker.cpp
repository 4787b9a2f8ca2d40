#include "actors/evaluation_worker.hpp"

#include "core/rollout/evaluator.hpp"

namespace troupe {
namespace {

class EvaluationWorker {
 public:
  using Handle = EvaluatorActor;

  EvaluationWorker(Handle::pointer self, std::shared_ptr<const RunSpec> spec, size_t index,
                   size_t most_episodes, CoordinatorActor coordinator)
      : self_(self),
        spec_(std::move(spec)),
        index_(index),
        evaluator_(*spec_, spec_->config().seed, most_episodes),
        coordinator_(std::move(coordinator)) {}

  Handle::behavior_type make_behavior() {
    return {
        [](const Ping& ping) { return answer_ping(ping); },
        [this](const Evaluate& task) { start(task); },
        [this](Continue) { work(); },
    };
  }

 private:
  void start(const Evaluate& task) {
    serial_ = task.serial;
    evaluator_.begin(task.weights, task.first_episode, task.count);
    if (!playing_) work();
  }

  void work() {
    playing_ = !evaluator_.advance(slice_seconds);
    if (playing_) return self_->send(self_, Continue{});
    self_->send(coordinator_, Evaluated{serial_, index_, evaluator_.metrics()});
  }

  Handle::pointer self_;
  std::shared_ptr<const RunSpec> spec_;
  size_t index_;
  Evaluator evaluator_;
  CoordinatorActor coordinator_;
  int64_t serial_ = 0;
  bool playing_ = false;
};

}  // namespace

EvaluatorActor spawn_evaluation_worker(caf::actor_system& system, const std::shared_ptr<const RunSpec>& spec,
                                       size_t index, size_t most_episodes,
                                       const CoordinatorActor& coordinator) {
  return spawn_actor<EvaluationWorker>(system, Placement::own_thread, spec, index, most_episodes,
                                       coordinator);
}

}  // namespace troupe
