#include "actors/coordinator/sampling_crew.hpp"

#include "actors/rollout_worker.hpp"

namespace troupe {

SamplingCrew::SamplingCrew(CrewContext context, int64_t generation, std::vector<ReplayActor> shards,
                           RelayActor relay)
    : context_(std::move(context)),
      shards_(std::move(shards)),
      relay_(std::move(relay)),
      version_{generation, 0} {
  for (size_t index = 0; index < context_.spec->config().workers.count; ++index) {
    workers_.push_back({{.index = index, .generation = generation}, {}});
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
    context_.supervisor.dismiss(worker.actor);
    ledger_.write_off(worker.id.index, "stopping");
  }
}

void SamplingCrew::spawn(size_t index) {
  Worker& worker = workers_[index];
  worker.actor = spawn_rollout_worker(context_.self->system(), context_.spec, worker.id,
                                      shards_[index % shards_.size()]);
  context_.supervisor.watch(worker.actor, fmt::format("worker {}", index),
                            context_.spec->config().workers.timeout_seconds,
                            [this, index](const Failure& failure) { replace(index, failure); });
}

void SamplingCrew::replace(size_t index, const Failure& failure) {
  const std::vector<Credit> lost = ledger_.write_off(index, failure.hung ? "worker_hung" : "worker_failed");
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
