#include "actors/coordinator/learning_group.hpp"

#include <algorithm>

#include "core/replay/resharding.hpp"

namespace troupe {

template <class Handle>
std::vector<Handle> LearningGroup::members(Role role) const {
  std::vector<Handle> found;
  for (const Seat& seat : seats_) {
    if (seat.member && seat.role == role) found.push_back(caf::actor_cast<Handle>(seat.actor));
  }
  return found;
}

LearningGroup::LearningGroup(const JobContext& context, Provisions provisions, Handlers handlers)
    : context_(context),
      handlers_(std::move(handlers)),
      first_weights_(std::move(provisions.first_weights)),
      data_set_(std::move(provisions.data_set)) {
  const RunSpec& spec = *context.spec;
  const Checkpoint restored = std::move(provisions.checkpoint).value_or(Checkpoint());
  newest_ = restored.learner;
  for (size_t index = 0; index < spec.plan.shards(); ++index) {
    seats_.push_back({Role::replay, index, spec.shard_node(index)});
    seats_.back().saved = share_of_saved(spec, restored.replay, index);
  }
  for (const NodeEntry& node : spec.config().nodes.listed()) {
    for (size_t i = 0; i < spec.on(node).learners; ++i)
      seats_.push_back({Role::learner, seats_.size() - spec.plan.shards(), node.name, i});
  }
}

void LearningGroup::spawn() {
  for (Seat& seat : seats_) spawn(seat, seat.home);
}

void LearningGroup::follow_roster() {
  if (!started_) return;
  for (const Member& member : context_.roster.members()) {
    if (!member.listed && member.entry.has(Role::learner) && context_.roster.reached(member) &&
        !employs(member.entry.name))
      seat_unlisted(member);
  }
  for (Seat& seat : seats_) {
    if (seat.node == seat.home || seat.recalling) continue;
    const Member* home = context_.roster.find(seat.home);
    if (!home || !context_.roster.reached(*home)) continue;
    if (!seat.node.empty()) vacate(seat), regroup();
    spawn(seat, seat.home);
  }
}

bool LearningGroup::can_spare(const std::string& node) const {
  const Nodes& nodes = context_.spec->config().nodes;
  const bool has_successor = std::ranges::any_of(seats_, [&](const Seat& seat) {
    return seat.role == Role::learner && seat.member && seat.node != node;
  });
  if (!nodes.lists(node)) return has_successor || !employs(node);
  return started_ && context_.tally.env_steps > 0 && node != nodes.head().name && has_successor;
}

bool LearningGroup::employs(const std::string& node) const {
  return std::ranges::count(seats_, node, &Seat::node) > 0;
}

void LearningGroup::lose(const std::string& node) {
  if (!employs(node)) return;
  for (Seat& seat : seats_) {
    if (seat.node == node) vacate(seat);
    if (seat.home == node && !context_.spec->config().nodes.lists(node)) seat.home.clear();
  }
  regroup();
  // A queue holds next to nothing, so any learner's node can take it in the meantime.
  if (context_.spec->plan.replay || !seats_.front().node.empty()) return;
  spawn(seats_.front(), std::ranges::find_if(seats_, &Seat::member)->node);
}

void LearningGroup::on_halted(const Halted& halted) {
  if (stage_ != Stage::halting || halted.generation != context_.tally.generation) return;
  if (newest_.weights.empty() || halted.state.clock.updates > newest_.clock.updates) newest_ = halted.state;
  --awaited_;
  advance();
}

void LearningGroup::on_ready(const Ready& answer) {
  if (answer.generation != context_.tally.generation) return;
  --awaited_;
  advance();
}

void LearningGroup::on_recalled(const std::vector<Batch>& replay) {
  for (Seat& seat : seats_) {
    if (std::exchange(seat.recalling, false)) seat.saved = share_of_saved(*context_.spec, replay, seat.index);
  }
}

LearnerActor LearningGroup::learner() const {
  const auto learners = members<LearnerActor>(Role::learner);
  return learners.empty() ? LearnerActor() : learners.front();
}

std::vector<ReplayActor> LearningGroup::shards() const {
  return members<ReplayActor>(Role::replay);
}

ReplayActor LearningGroup::shard_for(size_t worker) const {
  const Seat& own = seats_[worker % context_.spec->plan.shards()];
  if (own.member) return caf::actor_cast<ReplayActor>(own.actor);
  const std::vector<ReplayActor> others = shards();
  return others.empty() ? ReplayActor() : others[worker / context_.spec->plan.shards() % others.size()];
}

std::optional<Batch> LearningGroup::stand_in(size_t shard) const {
  const Seat& seat = seats_.at(shard);
  if (seat.member || seat.recalling) return std::nullopt;
  Batch state = seat.saved.size() == 1 ? seat.saved.front() : Batch();
  // An empty one would get no file, and those of later shards would not be looked for.
  if (state.empty() && context_.spec->plan.replay) state.add("env_steps", Array::scalar(int64_t{0}));
  return state;
}

void LearningGroup::seat_unlisted(const Member& node) {
  for (size_t i = 0; i < context_.spec->on(node.entry).learners; ++i) {
    const auto free = std::ranges::find(seats_, "", &Seat::home);
    Seat& seat =
        free != seats_.end() ? *free : seats_.emplace_back(Seat{Role::learner, seats_.back().index + 1, ""});
    seat.home = node.entry.name;
    seat.on_node = i;
  }
}

void LearningGroup::spawn(Seat& seat, const std::string& node) {
  const auto on_spawned = [this, &seat](const SupervisedActor& actor) {
    seat.actor = actor;
    if (std::ranges::any_of(seats_, [](const Seat& one) { return !one.node.empty() && !one.actor; })) return;
    if (started_) return regroup();
    join();
    handlers_.on_spawned();
  };
  seat.node = node;
  seat.job = context_.jobs.spawn(*context_.roster.find(node),
                                 {seat.role, seat.index, context_.tally.generation, 0, 0, {}, seat.on_node},
                                 {on_spawned, handlers_.on_failure});
}

void LearningGroup::vacate(Seat& seat) {
  context_.jobs.dismiss(seat.job);
  seat.node.clear();
  seat.actor = nullptr;
  const auto& replay = context_.spec->plan.replay;
  if (!std::exchange(seat.member, false) || seat.role != Role::replay || !replay) return;
  seat.recalling = true;
  handlers_.recall();
}

void LearningGroup::regroup() {
  stage_ = Stage::halting;
  newest_ = {};
  const auto learners = members<HaltableLearner>(Role::learner);
  awaited_ = learners.size();
  const Halt halt{++context_.tally.generation};
  for (const HaltableLearner& learner : learners) post(context_.self, context_.courier, learner, halt);
}

void LearningGroup::join() {
  stage_ = Stage::joining;
  // The draws that were under way are gone, but their steps were sampled all the same.
  if (started_ && context_.spec->plan.samples())
    newest_.clock.env_steps = std::max(newest_.clock.env_steps, context_.tally.env_steps);
  Join order{{}, {}, newest_, std::exchange(first_weights_, {}), context_.tally.generation};
  for (Seat& seat : seats_) {
    if (seat.role == Role::replay) order.shards.push_back(caf::actor_cast<ReplayActor>(seat.actor));
    if (seat.role == Role::learner && seat.actor) seat.member = true;
  }
  order.learners = members<LearnerActor>(Role::learner);
  joined_shards_ = order.shards;
  awaited_ = order.learners.size();
  for (const LearnerActor& learner : order.learners) post(context_.self, context_.courier, learner, order);
}

void LearningGroup::start_shards() {
  stage_ = Stage::starting_shards;
  const int64_t generation = context_.tally.generation;
  // An offline run's steps are counted from a shard's clock.
  Clock clock = std::exchange(newest_, {}).clock;
  if (started_) clock.env_steps = context_.tally.env_steps;
  for (size_t index = 0; index < joined_shards_.size(); ++index) {
    if (!joined_shards_[index]) continue;
    Seat& seat = seats_[index];
    const auto shard = caf::actor_cast<RegroupableReplay>(seat.actor);
    ++awaited_;
    std::exchange(seat.member, true)
        ? post(context_.self, context_.courier, shard, Regroup{learner(), generation})
        : post(context_.self, context_.courier, shard,
               StartShard{learner(), clock, std::exchange(seat.saved, {}), data_set_, generation});
  }
  const std::string& head = context_.spec->config().nodes.head().name;
  const auto may_need_it = [&](const Seat& seat) { return seat.role == Role::replay && seat.home != head; };
  if (std::ranges::none_of(seats_, may_need_it)) data_set_ = {};
}

void LearningGroup::advance() {
  if (awaited_ == 0 && stage_ == Stage::halting) join();
  if (awaited_ == 0 && stage_ == Stage::joining) start_shards();
  if (awaited_ > 0 || stage_ != Stage::starting_shards) return;
  stage_ = Stage::ready;
  if (std::exchange(started_, true)) handlers_.on_regrouped();
}

}  // namespace troupe
