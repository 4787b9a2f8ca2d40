#include "actors/coordinator/evaluation_group.hpp"

namespace troupe {

EvaluationGroup::EvaluationGroup(const JobContext& context)
    : context_(context),
      workers_(context.spec->config().evaluation.workers,
               {{}, 0, {}, {}, Backoff(context.spec->config().workers.backoff_seconds)}) {}

void EvaluationGroup::follow_roster() {
  for (size_t index = 0; index < workers_.size(); ++index) place(index, 0);
}

void EvaluationGroup::begin(const Weights& weights) {
  weights_ = weights;
  ++serial_;
  for (size_t index = 0; index < workers_.size(); ++index) {
    workers_[index].results.reset();
    send_task(index);
  }
}

std::optional<EvaluationGroup::Evaluation> EvaluationGroup::collect(const Evaluated& share) {
  if (share.serial != serial_ || !weights_) return std::nullopt;
  workers_.at(share.evaluator).results = share.metrics;
  Metrics metrics;
  for (const Worker& worker : workers_) {
    if (!worker.results) return std::nullopt;
    metrics.merge(*worker.results);
  }
  metrics.max("evaluation_episodes", metrics.entries().at(0).weight);
  metrics.max("evaluation_env_steps", static_cast<double>(weights_->clock.env_steps));
  Evaluation evaluation{std::move(*weights_), std::move(metrics)};
  weights_.reset();
  return evaluation;
}

Evaluate EvaluationGroup::task(size_t index) const {
  const Partition share{index, workers_.size()};
  const size_t episodes = context_.spec->config().evaluation.episodes;
  return {serial_, weights_.value_or(Weights()), share.begin(episodes),
          share.end(episodes) - share.begin(episodes)};
}

void EvaluationGroup::place(size_t index, double delay_seconds) {
  std::vector<const Member*> nodes = context_.roster.linked_with(Role::evaluator);
  if (nodes.empty()) nodes = context_.roster.linked_with(Role::coordinator);
  const Member& node = *nodes.at(index % nodes.size());
  Worker& worker = workers_[index];
  if (std::exchange(worker.node_serial, node.serial) == node.serial) return;

  const auto on_spawned = [this, index](const SupervisedActor& actor) {
    workers_[index].actor = caf::actor_cast<EvaluatorActor>(actor);
    send_task(index);
  };
  const auto on_failure = [this, index](const Failure& failure) {
    Worker& failed = workers_[index];
    failed.actor = nullptr;
    failed.node_serial.reset();
    if (context_.may_restart(failure)) place(index, failed.backoff.next());
  };
  context_.jobs.dismiss(worker.job);
  worker.actor = nullptr;
  worker.job =
      context_.jobs.spawn(node, {Role::evaluator, index, context_.tally.generation, 0, task(index).count, {}},
                          {on_spawned, on_failure}, delay_seconds);
}

void EvaluationGroup::send_task(size_t index) {
  if (busy() && !workers_[index].results)
    post(context_.self, context_.courier, workers_[index].actor, task(index));
}

}  // namespace troupe
