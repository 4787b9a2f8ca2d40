#include "actors/coordinator/backbone.hpp"

#include "actors/checkpoint_writer.hpp"
#include "actors/learner.hpp"
#include "actors/replay_buffer.hpp"
#include "actors/weights_relay.hpp"

namespace troupe {
namespace {

/// Generous, since a replay table of many gigabytes may be going to a slow disk.
constexpr double write_timeout_seconds = 3600;

}  // namespace

Backbone::Backbone(const CrewContext& context, const fs::path& run_folder, int64_t generation,
                   const Provisions& provisions, const Supervisor::OnFailure& on_failure)
    : self_(context.self), config_(context.spec->config().to_toml()) {
  caf::actor_system& system = self_->system();
  const Config& config = context.spec->config();
  relay_ = spawn_weights_relay(system);
  writer_ = spawn_checkpoint_writer(system, run_folder, config.checkpoint.keep);
  for (size_t rank = 0; rank < config.learners.count; ++rank) {
    learners_.push_back(spawn_learner(system, context.spec, rank, generation, self_));
  }
  for (size_t index = 0; index < context.spec->plan.shards(); ++index) {
    shards_.push_back(spawn_replay_buffer(system, context.spec, index, learner(), self_));
  }

  // Each is watched after its first message, so its first answer means that it is ready.
  const Checkpoint restored = provisions.checkpoint.value_or(Checkpoint());
  const double timeout = config.learners.timeout_seconds;
  for (size_t rank = 0; rank < learners_.size(); ++rank) {
    self_->send(learners_[rank],
                Join{learners_, shards_, relay_, restored.learner, provisions.first_weights});
    context.supervisor.watch(learners_[rank], fmt::format("learner {}", rank), timeout, on_failure);
  }
  for (size_t index = 0; index < shards_.size(); ++index) {
    StartShard start{restored.learner.clock, {}, provisions.data_set};
    for (size_t i = index; i < restored.replay.size(); i += shards_.size())
      start.states.push_back(restored.replay[i]);
    self_->send(shards_[index], std::move(start));
    context.supervisor.watch(shards_[index], fmt::format("replay shard {}", index), timeout, on_failure);
  }
  context.supervisor.watch(relay_, "the weights relay", timeout, on_failure);
  context.supervisor.watch(writer_, "the checkpoint writer", write_timeout_seconds, on_failure,
                           write_timeout_seconds);
}

void Backbone::begin_save(Pause::Debt debt) {
  saving_ = true;
  for (const ReplayActor& shard : shards_) self_->send(shard, Pause{debt});
}

void Backbone::on_shard_saved(const ShardSaved& saved) {
  shard_states_[saved.shard] = saved.state;
  if (shard_states_.size() == shards_.size()) self_->send(learner(), Save{});
}

void Backbone::write(const LearnerState& learner, const Tally& tally) {
  Checkpoint checkpoint{.config = config_, .tally = tally, .learner = learner, .replay = {}};
  for (auto& [index, state] : std::exchange(shard_states_, {})) checkpoint.replay.push_back(std::move(state));
  self_->send(writer_, std::move(checkpoint));
}

void Backbone::resume_shards() {
  for (const ReplayActor& shard : shards_) self_->send(shard, Resume{});
}

}  // namespace troupe
