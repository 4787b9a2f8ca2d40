#pragma once

#include "actors/coordinator/crew.hpp"

namespace troupe {

/// The actors that a run cannot go on without: learners, replay shards, the weights relay and the
/// checkpoint writer. It starts them, and gathers a checkpoint from them.
///
/// A checkpoint is one cut: the shards stop admitting fragments and drain, and only then, with
/// nothing left in flight, is the learner asked for its state.
class Backbone {
 public:
  Backbone(const CrewContext& context, const fs::path& run_folder, int64_t generation,
           const Provisions& provisions, const Supervisor::OnFailure& on_failure);

  const LearnerActor& learner() const { return learners_.front(); }
  const std::vector<ReplayActor>& shards() const { return shards_; }
  const RelayActor& relay() const { return relay_; }

  /// From `begin_save` until `on_written`.
  bool saving() const { return saving_; }
  void begin_save(Pause::Debt debt);
  void on_shard_saved(const ShardSaved& saved);
  /// Hands the whole cut to the writer.
  void write(const LearnerState& learner, const Tally& tally);
  void resume_shards();
  void on_written() { saving_ = false; }

 private:
  CoordinatorActor::pointer self_;
  std::string config_;
  std::vector<LearnerActor> learners_;
  std::vector<ReplayActor> shards_;
  RelayActor relay_;
  WriterActor writer_;
  bool saving_ = false;
  std::map<size_t, Batch> shard_states_;
};

}  // namespace troupe
