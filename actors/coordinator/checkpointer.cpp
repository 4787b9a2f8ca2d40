#include "actors/coordinator/checkpointer.hpp"

#include "actors/checkpoint_writer.hpp"
#include "core/envs/spec_json.hpp"
#include "core/spec/torch_encoder.hpp"

namespace troupe {

Checkpointer::Checkpointer(const JobContext& context, LearningGroup& learning,
                           const std::shared_ptr<const Folder>& run_folder)
    : context_(context),
      learning_(learning),
      writer_(spawn_checkpoint_writer(context.self->system(), run_folder,
                                      context.spec->config().checkpoint.keep)) {
  context.self->monitor(writer_);
}

Checkpointer::~Checkpointer() {
  caf::anon_send_exit(writer_, caf::exit_reason::user_shutdown);
}

void Checkpointer::begin(Pause::Debt debt) {
  stage_ = Stage::cutting;
  debt_ = debt;
  open_ = false;
  ++cut_;
  if (learning_.ready()) pause_shards();
}

void Checkpointer::on_drained(const Drained& drained) {
  if (drained.cut == cut_ && learning_.ready() && --draining_ == 0)
    context_.self->send(learning_.learner(), Save{cut_});
}

void Checkpointer::on_shard_saved(const ShardSaved& saved) {
  if (saved.cut != cut_ || !saving() || writing()) return;
  shard_states_[saved.shard] = saved.state;
  fill_gaps();
}

void Checkpointer::complete(const LearnerState& learner, const Tally& tally) {
  const RunSpec& spec = *context_.spec;
  checkpoint_ = {spec.config().to_toml(),
                 tally,
                 learner,
                 {},
                 env_spec_to_json(spec.env),
                 encoder_files(spec.config().model.encoders)};
  stage_ = Stage::gathering;
  fill_gaps();
}

void Checkpointer::resume_shards() {
  open_ = true;
  if (!learning_.ready()) return;
  for (const ReplayActor& shard : learning_.shards()) context_.self->send(shard, Resume{});
}

void Checkpointer::on_regrouped() {
  if (cutting()) begin(debt_);
  if (open_) resume_shards();
}

void Checkpointer::fill_gaps() {
  if (!saving() || writing()) return;
  const size_t shards = context_.spec->plan.shards();
  for (size_t index = 0; index < shards; ++index) {
    if (auto stand_in = learning_.stand_in(index)) shard_states_.try_emplace(index, std::move(*stand_in));
  }
  if (stage_ != Stage::gathering || shard_states_.size() < shards) return;
  for (auto& [index, state] : std::exchange(shard_states_, {}))
    checkpoint_.replay.push_back(std::move(state));
  stage_ = Stage::writing;
  context_.self->send(writer_, std::exchange(checkpoint_, {}));
}

void Checkpointer::pause_shards() {
  shard_states_.clear();
  fill_gaps();
  const std::vector<ReplayActor> shards = learning_.shards();
  draining_ = shards.size();
  for (const ReplayActor& shard : shards) context_.self->send(shard, Pause{debt_, cut_});
  if (shards.empty()) context_.self->send(learning_.learner(), Save{cut_});
}

}  // namespace troupe
