#pragma once

#include <map>
#include <optional>

#include "actors/coordinator/learning_group.hpp"
#include "core/support/folder.hpp"

namespace troupe {

/// Gathers checkpoints, and has them written.
///
/// A checkpoint is one cut: the shards stop admitting fragments and drain, and only then, with nothing left
/// in flight, is the learner asked for its state. Cuts are numbered, and one that a regrouping interrupts
/// begins again afterwards. A missing shard's place is taken by what the last checkpoint had of it.
class Checkpointer {
 public:
  Checkpointer(const JobContext& context, LearningGroup& learning,
               const std::shared_ptr<const Folder>& run_folder);
  Checkpointer(const Checkpointer&) = delete;
  ~Checkpointer();

  const WriterActor& writer() const { return writer_; }

  /// From `begin` until `on_written`.
  bool saving() const { return stage_ != Stage::idle; }
  /// Whether the shards are being drained.
  bool cutting() const { return stage_ == Stage::cutting; }
  bool writing() const { return stage_ == Stage::writing; }

  void begin(Pause::Debt debt);
  void on_drained(const Drained& drained);
  void on_shard_saved(const ShardSaved& saved);
  bool awaits(const LearnerSaved& saved) const { return cutting() && saved.cut == cut_ && learning_.ready(); }
  /// Ends the cut. It goes to the writer once every shard's state has come.
  void complete(const LearnerState& learner, const Tally& tally);
  void on_written() { stage_ = Stage::idle; }

  /// Lets the shards admit fragments, until the next cut.
  void resume_shards();

  void on_regrouped();
  /// For when a shard is lost, or what was saved of it has been read.
  void fill_gaps();

 private:
  enum class Stage : uint8_t { idle, cutting, gathering, writing };

  void pause_shards();

  const JobContext& context_;
  LearningGroup& learning_;
  WriterActor writer_;
  Stage stage_ = Stage::idle;
  Pause::Debt debt_ = Pause::Debt::paid;
  bool open_ = false;
  int64_t cut_ = 0;
  size_t draining_ = 0;
  std::map<size_t, Batch> shard_states_;
  Checkpoint checkpoint_;
};

}  // namespace troupe
