#include "actors/coordinator/sampling_group.hpp"

#include <algorithm>
#include <ranges>
#include <set>

#include "actors/protocols/inference.hpp"

namespace troupe {

SamplingGroup::SamplingGroup(const JobContext& context, const LearningGroup& learning)
    : context_(context), learning_(learning), version_{context.tally.generation, 0} {}

void SamplingGroup::follow_roster(Audience others) {
  if (stopped_ || !context_.spec->plan.samples()) return;
  std::set<std::string> staffed;
  for (const Worker& worker : std::views::values(workers_)) staffed.insert(worker.node);
  for (const Member* node : context_.roster.linked_with(Role::worker)) {
    others.relays[node->serial] = node->relay;
    if (staffed.contains(node->entry.name)) continue;
    const size_t count = context_.spec->on(node->entry).workers;
    const size_t first = first_index(node->entry.name, count);
    for (size_t index = first; index < first + count; ++index) {
      workers_[index].node = node->entry.name;
      workers_[index].relay = node->relay;
      slots_.try_emplace(index, Slot{Backoff(context_.spec->config().workers.backoff_seconds)});
      spawn(index, 0);
    }
  }
  context_.self->send(learning_.learner(), std::move(others));
}

size_t SamplingGroup::lose(const std::string& node, const std::string& drop_reason) {
  for (const auto& [index, worker] : workers_) {
    if (worker.node == node) retire(index, drop_reason);
  }
  const size_t lost = std::erase_if(workers_, [&](const auto& entry) { return entry.second.node == node; });
  muster(false);
  return lost;
}

void SamplingGroup::regroup() {
  version_ = {context_.tally.generation, 0};
  roll_.reset();
  for (auto& [index, worker] : workers_) {
    if (worker.state != State::sampling) continue;
    if (!context_.spec->plan.synchronous && worker.shard == learning_.shard_for(index)) continue;
    take_credit(index, "regrouped");
    worker.state = State::ready;
  }
  muster(true);
}

std::string SamplingGroup::node_of(size_t worker) const {
  const auto found = workers_.find(worker);
  return found == workers_.end() ? "" : found->second.node;
}

bool SamplingGroup::has_workers_beside(const std::string& node) const {
  return std::ranges::any_of(workers_, [&](const auto& entry) { return entry.second.node != node; });
}

bool SamplingGroup::all_spawned() const {
  return std::ranges::count(std::views::values(workers_), State::hiring, &Worker::state) == 0;
}

void SamplingGroup::start() {
  started_ = true;
  muster(true);
}

std::vector<size_t> SamplingGroup::settle(const Receipt& receipt) {
  std::vector<size_t> due;
  for (const Credit& credit : receipt.credits) {
    // Credit that was written off has been issued again already.
    if (ledger_.settle(credit, receipt.drop_reason)) due.push_back(credit.worker);
  }
  if (!context_.spec->plan.synchronous) return due;
  if (!receipt.drop_reason.empty() || receipt.credits.empty()) return {};
  if (receipt.credits.front().version.generation != version_.generation) return {};
  ++version_.publication;
  return sampling();
}

void SamplingGroup::renew(std::span<const size_t> workers) {
  if (context_.spec->plan.synchronous && !workers.empty()) muster(true);
  for (const size_t index : workers) grant(index);
}

void SamplingGroup::stop(Audience others) {
  if (std::exchange(stopped_, true)) return;
  for (const size_t index : std::views::keys(workers_)) retire(index, "stopping");
  workers_.clear();
  // A learner that waits for workers to have its weights must not wait for these.
  if (started_) context_.self->send(learning_.learner(), std::move(others));
}

size_t SamplingGroup::first_index(const std::string& node, size_t count) const {
  const Config& config = context_.spec->config();
  size_t first = 0;
  for (const NodeEntry& listed : config.nodes.listed()) {
    if (listed.name == node) return first;
    first += context_.spec->on(listed).workers;
  }
  for (auto next = workers_.lower_bound(first); next != workers_.end() && next->first < first + count; ++next)
    first = next->first + 1;
  return first;
}

void SamplingGroup::spawn(size_t index, double delay_seconds) {
  const auto on_spawned = [this, index](const SupervisedActor& actor) {
    workers_.at(index).actor = caf::actor_cast<WorkerActor>(actor);
    workers_.at(index).state = State::ready;
    muster(false);
  };
  // It is told of its shard with its first credit, since that may change before then.
  const Job job{Role::worker, index, context_.tally.generation, slots_.at(index).lives++, 0, {}};
  Worker& worker = workers_.at(index);
  worker.job = context_.jobs.spawn(
      *context_.roster.find(worker.node), job,
      {on_spawned, [this, index](const Failure& failure) { replace(index, failure); }}, delay_seconds);
}

void SamplingGroup::retire(size_t index, const std::string& drop_reason) {
  Worker& worker = workers_.at(index);
  worker.state = State::hiring;
  context_.jobs.dismiss(worker.job);
  take_credit(index, drop_reason);
}

void SamplingGroup::take_credit(size_t index, const std::string& drop_reason) {
  context_.self->send(workers_.at(index).relay, Release{index});
  ledger_.write_off(index, drop_reason);
}

void SamplingGroup::replace(size_t index, const Failure& failure) {
  // All of a node's workers go with its central inference, for one restart.
  std::vector<size_t> fallen;
  for (const auto& [other, worker] : workers_) {
    if (other == index || (failure.actor == inference_actor_name && worker.node == failure.node))
      fallen.push_back(other);
  }
  for (const size_t one : fallen) retire(one, failure.hung ? "worker_hung" : "worker_failed");
  if (!context_.may_restart(failure)) return;
  for (const size_t one : fallen) {
    if (workers_.contains(one)) spawn(one, slots_.at(one).backoff.next());
  }
  muster(false);
}

/// Sets ready workers sampling. A round that is under way is not made to wait for them.
void SamplingGroup::muster(bool between_rounds) {
  if (!started_ || stopped_ || !learning_.ready() || !learning_.shard_for(0)) return;
  const DataPlan& plan = context_.spec->plan;
  std::vector<size_t> newcomers;
  if (!plan.synchronous || between_rounds || sampling().empty()) {
    for (auto& [index, worker] : workers_) {
      if (worker.state != State::ready) continue;
      worker.state = State::sampling;
      worker.shard = learning_.shard_for(index);
      context_.self->send(caf::actor_cast<Redirectable>(worker.actor), Redirect{worker.shard});
      newcomers.push_back(index);
    }
  }
  if (const size_t workers = sampling().size(); plan.round.longest > 0 && workers > 0)
    fragment_steps_ = plan.round.fragment_steps(workers * context_.spec->config().workers.envs);
  if ((plan.synchronous || !plan.replay) && std::exchange(roll_, sampling()) != roll_)
    context_.self->send(learning_.shard_for(0), Roll{*roll_});
  for (size_t i = 0; i < plan.credit; ++i) {
    for (const size_t index : newcomers) grant(index);
  }
}

std::vector<size_t> SamplingGroup::sampling() const {
  std::vector<size_t> indices;
  for (const auto& [index, worker] : workers_) {
    if (worker.state == State::sampling) indices.push_back(index);
  }
  return indices;
}

void SamplingGroup::grant(size_t index) {
  const Worker& worker = workers_.at(index);
  Credit credit = ledger_.issue(index, version_);
  credit.fragment_steps = fragment_steps_;
  context_.self->send(worker.relay, Grant{credit, worker.actor});
}

}  // namespace troupe
