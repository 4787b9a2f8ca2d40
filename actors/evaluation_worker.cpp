#include <troupe/actors.hpp>

#include "core/rollout/evaluator.hpp"
#include "core/run/evaluation_spec.hpp"

namespace troupe {
namespace {

std::shared_ptr<const RunSpec> spec_to_play(const std::shared_ptr<const RunSpec>& run) {
  if (auto other = evaluation_spec(*run)) return other;
  // A simulator that the run has made already is for its rollout worker.
  const bool may_have_one = run->env.steps_together && run->config().env.is_python();
  return may_have_one ? RunSpec::resolve(run->config().copy(), run->env) : run;
}

class EvaluationWorker {
 public:
  using Handle = EvaluatorActor;

  EvaluationWorker(Handle::pointer self, Workplace place, size_t index, size_t most_episodes)
      : self_(self),
        place_(std::move(place)),
        index_(index),
        spec_(spec_to_play(place_.spec)),
        evaluator_(*spec_, place_.spec->config().seed, most_episodes, Behaviour::greedy, 0,
                   place_.cores().evaluation_processes) {}

  Handle::behavior_type make_behavior() {
    return {
        [this](const Ping& ping) { return answer_ping(ping, vitals_); },
        [this](const Evaluate& task) { start(task); },
        [this](Continue) { work(); },
    };
  }

 private:
  void start(const Evaluate& task) {
    serial_ = task.serial;
    vitals_.queue = static_cast<double>(task.count);
    vitals_.memory = bytes_of(task.weights);
    evaluator_.begin(task.weights, task.first_episode, task.count);
    if (!playing_) work();
  }

  void work() {
    playing_ = !evaluator_.advance(slice_seconds);
    if (playing_) return self_->send(self_, Continue{});
    vitals_.queue = 0;
    for (const Episode& episode : evaluator_.episodes()) vitals_.work += static_cast<double>(episode.length);
    self_->send(place_.coordinator, Evaluated{serial_, index_, evaluator_.metrics()});
  }

  Handle::pointer self_;
  Workplace place_;
  size_t index_;
  std::shared_ptr<const RunSpec> spec_;
  Evaluator evaluator_;
  Vitals vitals_;
  int64_t serial_ = 0;
  bool playing_ = false;
};

}  // namespace

EvaluatorActor spawn_evaluation_worker(caf::actor_system& system, const Workplace& place, size_t index,
                                       size_t most_episodes) {
  return spawn_actor<EvaluationWorker>(system, Placement::own_thread, place, index, most_episodes);
}

}  // namespace troupe
