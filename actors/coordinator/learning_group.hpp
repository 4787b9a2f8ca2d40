#pragma once

#include <deque>

#include "actors/coordinator/job_context.hpp"

namespace troupe {

/// The learners and replay shards. It starts them, and *regroups* them whenever one is lost or comes back:
///
/// 1. A new generation begins. Every learner halts and sends its state.
/// 2. All learners join anew, with the state that has the most updates.
/// 3. The shards are told who leads now, and new ones are started from the last checkpoint.
///
/// Each step waits for every answer of its own generation. A change in between starts again from the first.
class LearningGroup {
 public:
  struct Handlers {
    /// Once, when `learner` may first be used.
    std::function<void()> on_spawned;
    std::function<void(const Failure&)> on_failure;
    /// Whenever it is ready again.
    std::function<void()> on_regrouped;
    /// Have the last checkpoint's tables read, and call `on_recalled`.
    std::function<void()> recall;
  };

  LearningGroup(const JobContext& context, Provisions provisions, Handlers handlers);

  /// Needs every essential node to be linked.
  void spawn();
  /// Gives the nodes that have come back, and unlisted learner nodes, their actors, once every node has
  /// reached them.
  void follow_roster();
  /// Whether a learner elsewhere has the state, and there is work to lose. No run waits for an unlisted node.
  bool can_spare(const std::string& node) const;
  bool employs(const std::string& node) const;
  /// For one that it can spare.
  void lose(const std::string& node);

  void on_halted(const Halted& halted);
  void on_ready(const Ready& answer);
  void on_recalled(const std::vector<Batch>& replay);

  bool ready() const { return stage_ == Stage::ready; }
  /// The one that leads.
  LearnerActor learner() const;
  /// Those that are there.
  std::vector<ReplayActor> shards() const;
  /// Another takes a missing shard's workers. Null if there is none.
  ReplayActor shard_for(size_t worker) const;
  /// What a checkpoint gets for a shard that is missing, once that is known.
  std::optional<Batch> stand_in(size_t shard) const;

 private:
  enum class Stage : uint8_t { hiring, halting, joining, starting_shards, ready };

  struct Seat {
    Role role;
    size_t index;
    std::string home;       ///< The node that the config gives it, or an unlisted one while that is there.
    size_t on_node = 0;     ///< A learner's number there.
    std::string node = {};  ///< Empty while it is vacant.
    int64_t job = 0;
    SupervisedActor actor = {};
    bool member = false;  ///< Whether it has been sent its state.
    bool recalling = false;
    std::vector<Batch> saved = {};  ///< For a shard to start from.
  };

  void seat_unlisted(const Member& node);
  void spawn(Seat& seat, const std::string& node);
  void vacate(Seat& seat);
  void regroup();
  void join();
  void start_shards();
  void advance();
  template <class Handle>
  std::vector<Handle> members(Role role) const;

  const JobContext& context_;
  Handlers handlers_;
  std::deque<Seat> seats_;  ///< The shards by their numbers, and then the learners. None is ever removed.
  std::vector<ReplayActor> joined_shards_;  ///< Those that the learners were last told of.
  Stage stage_ = Stage::hiring;
  size_t awaited_ = 0;
  bool started_ = false;
  LearnerState newest_;
  std::vector<Batch> first_weights_;
  Batch data_set_;
};

}  // namespace troupe
