#include "actors/coordinator/evaluation_crew.hpp"

#include "actors/evaluation_worker.hpp"

namespace troupe {

EvaluationCrew::EvaluationCrew(CrewContext context)
    : context_(std::move(context)), members_(context_.spec->config().evaluation.workers) {
  for (size_t index = 0; index < members_.size(); ++index) spawn(index);
}

void EvaluationCrew::begin(const Weights& weights) {
  weights_ = weights;
  ++serial_;
  for (size_t index = 0; index < members_.size(); ++index) {
    members_[index].results.reset();
    context_.self->send(members_[index].actor, task(index));
  }
}

std::optional<Metrics> EvaluationCrew::collect(const Evaluated& share) {
  if (share.serial != serial_ || !weights_) return std::nullopt;
  members_.at(share.evaluator).results = share.metrics;
  Metrics metrics;
  for (const Member& member : members_) {
    if (!member.results) return std::nullopt;
    metrics.merge(*member.results);
  }
  metrics.max("evaluation_episodes", metrics.entries().at(0).weight);
  metrics.max("evaluation_env_steps", static_cast<double>(weights_->clock.env_steps));
  weights_.reset();
  return metrics;
}

Evaluate EvaluationCrew::task(size_t index) const {
  const Shard share{index, members_.size()};
  const size_t episodes = context_.spec->config().evaluation.episodes;
  return {serial_, weights_.value_or(Weights()), share.begin(episodes),
          share.end(episodes) - share.begin(episodes)};
}

void EvaluationCrew::spawn(size_t index) {
  Member& member = members_[index];
  member.actor = spawn_evaluation_worker(context_.self->system(), context_.spec, index, task(index).count,
                                         context_.self);
  context_.supervisor.watch(member.actor, fmt::format("evaluation worker {}", index),
                            context_.spec->config().workers.timeout_seconds,
                            [this, index](const Failure& failure) {
                              if (context_.may_restart(failure)) spawn(index);
                            });
  if (busy() && !member.results) context_.self->send(member.actor, task(index));
}

}  // namespace troupe
