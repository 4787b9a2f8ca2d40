#include "actors/coordinator/sampling_crew.hpp"

#include "actors/gradient_worker.hpp"
#include "actors/rollout_worker.hpp"

namespace troupe {

SamplingCrew::SamplingCrew(CrewContext context, int64_t generation, std::vector<ReplayActor> shards,
                           RelayActor relay)
    : context_(std::move(context)),
      shards_(std::move(shards)),
      relay_(std::move(relay)),
      version_{generation, 0} {
  const size_t count = context_.spec->plan.offline ? 0 : context_.spec->config().workers.count;
  for (size_t index = 0; index < count; ++index) {
    workers_.push_back({{.index = index, .generation = generation}, {}, {}});
    spawn(index);
  }
}

void SamplingCrew::start() {
  for (size_t i = 0; i < context_.spec->plan.credit; ++i) {
    for (size_t index = 0; index < workers_.size(); ++index) grant(index);
  }
}

std::vector<size_t> SamplingCrew::settle(const Receipt& receipt) {
  const bool synchronous = context_.spec->plan.synchronous;
  const bool ends_round = synchronous && receipt.drop_reason.empty();
  if (ends_round) ++version_.publication;
  std::vector<size_t> due;
  for (const Credit& credit : receipt.credits) {
    // Credit that was written off has been issued again already.
    const bool was_outstanding = ledger_.settle(credit, receipt.drop_reason);
    if (synchronous ? ends_round : was_outstanding) due.push_back(credit.worker);
  }
  return due;
}

void SamplingCrew::renew(std::span<const size_t> workers) {
  for (const size_t index : workers) grant(index);
}

void SamplingCrew::stop() {
  for (const Worker& worker : workers_) {
    dismiss(worker);
    ledger_.write_off(worker.id.index, "stopping");
  }
}

void SamplingCrew::spawn(size_t index) {
  caf::actor_system& system = context_.self->system();
  const ReplayActor& shard = shards_[index % shards_.size()];
  const auto watch = [&](const SupervisedActor& actor, const char* role) {
    context_.supervisor.watch(actor, fmt::format("{} {}", role, index),
                              context_.spec->config().workers.timeout_seconds,
                              [this, index](const Failure& failure) { replace(index, failure); });
  };
  Worker& worker = workers_[index];
  if (context_.spec->plan.worker_gradients) {
    worker.gradients = spawn_gradient_worker(system, context_.spec, shard);
    watch(worker.gradients, "gradient worker");
  }
  worker.actor = spawn_rollout_worker(system, context_.spec, worker.id, shard, worker.gradients);
  watch(worker.actor, "worker");
}

void SamplingCrew::dismiss(const Worker& worker) {
  context_.supervisor.dismiss(worker.actor);
  if (worker.gradients) context_.supervisor.dismiss(worker.gradients);
}

void SamplingCrew::replace(size_t index, const Failure& failure) {
  const std::vector<Credit> lost = ledger_.write_off(index, failure.hung ? "worker_hung" : "worker_failed");
  dismiss(workers_[index]);
  if (!context_.may_restart(failure)) return;
  ++workers_[index].id.restarts;
  spawn(index);
  for (const Credit& credit : lost) {
    if (credit.version == version_) grant(index);
  }
}

void SamplingCrew::grant(size_t index) {
  context_.self->send(relay_, Grant{ledger_.issue(index, version_), workers_[index].actor});
}

}  // namespace troupe
