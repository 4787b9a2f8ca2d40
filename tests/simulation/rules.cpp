#include "tests/simulation/rules.hpp"

#include "actors/protocols/coordination.hpp"
#include "core/checkpoint/checkpoint_store.hpp"
#include "tests/simulation/violation.hpp"

namespace troupe::simulation {
namespace {

template <class T>
const T* as(const Message& message) {
  return message.match_elements<T>() ? &message.get_as<T>(0) : nullptr;
}

uint64_t hash_of(const Batch& batch) {
  uint64_t hash = 0;
  for (const Column& column : batch.columns()) {
    const auto bytes = column.array.bytes();
    hash = 31 * hash +
           std::hash<std::string_view>()({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  }
  return hash;
}

}  // namespace

void Rules::on_message(const Session& session, caf::actor_id actor, const Message& message) {
  if (const auto* grant = as<Grant>(message)) return on_grant(session, *grant);
  if (const auto* receipt = as<Receipt>(message)) return on_receipt(session, *receipt);
  if (const auto* offer = as<OfferedWeights>(message)) return on_weights(session, actor, offer->weights);
  if (const auto* sample = as<Sample>(message)) {
    advance(session, sample->credit, Stage::granted, Stage::sampled);
    require(sample->weights.version >= sample->credit.version,
            "credit came with older weights than it names");
    return on_weights(session, actor, sample->weights);
  }
  if (const auto* fragment = as<Fragment>(message))
    advance(session, fragment->credit, Stage::sampled, Stage::offered);
  if (const auto* draw = as<Draw>(message)) seen_.shards.insert(draw->shard);
  if (const auto* written = as<CheckpointWritten>(message)) seen_.checkpoint |= written->error.empty();
  seen_.evaluation |= message.match_elements<Evaluated>();
}

void Rules::on_grant(const Session& session, const Grant& grant) {
  const Credit& credit = grant.credit;
  const Actor worker{session.number, grant.worker ? grant.worker.id() : 0};
  // A regrouping, or a round that ends without a worker, writes its credit off and issues more.
  const Version period{credit.version.generation, spec_.plan.synchronous ? credit.version.publication : 0};
  const Ticket ticket{Stage::granted, {worker, period}, watch_};
  require(attempts_[session.attempt].tickets.emplace(credit.ticket, ticket).second,
          "credit {} was granted twice", credit.ticket);
  if (!grant.worker) return;
  require(++held_[ticket.holder] <= spec_.plan.credit, "worker {} has more than its credit", credit.worker);
  if (++seen_.credit[worker] == spec_.plan.credit) seen_.workers.insert(credit.worker);
}

void Rules::on_receipt(const Session& session, const Receipt& receipt) {
  for (const Credit& credit : receipt.credits) {
    const Ticket& ticket = advance(session, credit, Stage::offered, Stage::settled);
    --held_[ticket.holder];
    if (ticket.watch == watch_) --seen_.credit[ticket.holder.first];
  }
  Attempt& attempt = attempts_[session.attempt];
  if (receipt.drop_reason.empty()) attempt.accepted += std::ssize(receipt.credits);
  attempt.env_steps += receipt.env_steps;
  has_trained_ |= receipt.env_steps > 0;
  require(!paused_ || receipt.env_steps == 0, "steps are counted while the run is paused");
}

void Rules::on_weights(const Session& session, caf::actor_id actor, const Weights& weights) {
  const auto [generation, publication] = weights.version;
  int64_t& newest = publications_[{{session.number, actor}, generation}];
  require(publication >= std::exchange(newest, publication), "on {}, versions go back to {} in generation {}",
          session.node, publication, generation);
  if (weights.policies.at(0).empty()) return;
  const uint64_t hash = hash_of(weights.policies[0]);
  require(attempts_[session.attempt].weights.try_emplace(weights.version, hash).first->second == hash,
          "two sets of weights are version {} of generation {}", publication, generation);
}

Rules::Ticket& Rules::advance(const Session& session, const Credit& credit, Stage from, Stage to) {
  auto& tickets = attempts_[session.attempt].tickets;
  const auto found = tickets.find(credit.ticket);
  require(found != tickets.end(), "{} has credit {}, which its coordinator never granted", session.node,
          credit.ticket);
  require(std::exchange(found->second.stage, to) == from, "credit {} is used twice", credit.ticket);
  return found->second;
}

void Rules::on_update(const Session& session, const UpdatePath& path, int64_t generation) {
  const LearnerState state = path.state();
  const int64_t update = state.clock.updates;
  const uint64_t hash = hash_of(state.weights) ^ hash_of(state.optimiser);
  require(attempts_[session.attempt].states.try_emplace({generation, update}, hash).first->second == hash,
          "the learners disagree after update {} of generation {}", update, generation);
  require(update > std::exchange(updates_[session.number], update), "the learner on {} has lost update {}",
          session.node, update);
  seen_.learners.insert(session.number);
}

void Rules::on_report(const Session& head, const Report& report) {
  const Attempt& attempt = attempts_[head.attempt];
  require(report["env_steps"] == static_cast<double>(attempt.env_steps),
          "{} steps are reported, and {} were taken", report["env_steps"], attempt.env_steps);
  double accounted_for = report["credit_accepted"] + report["credit_outstanding"];
  for (const auto& [name, value] : report.values())
    accounted_for += name.starts_with("credit_dropped") ? value : 0;
  require(report["credit_issued"] == accounted_for, "the coordinator's credit does not add up");
  require(report["credit_accepted"] == static_cast<double>(attempt.accepted),
          "{} fragments are reported as accepted, and {} were", report["credit_accepted"], attempt.accepted);
  require(!spec_.plan.synchronous || !(report["policy_lag_max"] > 0), "a round had steps of older weights");
}

void Rules::open_checkpoint() {
  const CheckpointStore::Search search = CheckpointStore(folder_).newest_whole(Load::everything);
  for (const auto& [folder, reason] : search.skipped)
    require(false, "the last checkpoint does not open: {}", reason);
  require(search.checkpoint || !saved_steps_, "there is no checkpoint any more");
  if (!search.checkpoint) return;
  require(search.checkpoint->tally.env_steps >= saved_steps_.value_or(0),
          "the last checkpoint has gone back");
  require(!spec_.plan.replay || search.checkpoint->replay.size() == spec_.plan.shards(),
          "the last checkpoint lacks a shard");
  unpack_weights(spec_, search.checkpoint->learner);
  saved_steps_ = search.checkpoint->tally.env_steps;
}

void Rules::on_restored(std::optional<int64_t> steps) {
  saved_steps_ = steps;
  open_checkpoint();
  require(saved_steps_ == steps, "the run does not go on from the mirror's checkpoint");
}

void Rules::watch_anew() {
  ++watch_;
  seen_ = {};
}

std::string Rules::unseen(size_t workers, size_t learners) const {
  if (seen_.workers.size() < workers)
    return fmt::format("only {} of {} workers have all their credit", seen_.workers.size(), workers);
  if (seen_.learners.size() < learners) return "a learner makes no updates";
  if (seen_.shards.size() < spec_.plan.shards()) return "a shard makes no draws";
  if (!seen_.checkpoint) return "no checkpoint is saved";
  return seen_.evaluation ? "" : "no evaluation ends";
}

}  // namespace troupe::simulation
