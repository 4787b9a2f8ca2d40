#pragma once

#include "actors/coordinator/credit_ledger.hpp"
#include "actors/coordinator/learning_group.hpp"
#include "core/support/backoff.hpp"

namespace troupe {

/// The rollout workers and their credit. Each worker node has its `workers.count` of them, a listed node
/// always under the same numbers. The credit of one that fails or is lost is written off, and rounds go
/// on without it until it is back.
class SamplingGroup {
 public:
  SamplingGroup(const JobContext& context, const LearningGroup& learning);

  /// Spawns workers for the linked nodes that have none, and tells the learner where they all are, beside
  /// `others`.
  void follow_roster(Audience others);
  /// For a node that is no longer on the roster. Returns how many workers it had.
  size_t lose(const std::string& node, const std::string& drop_reason);

  /// For a new generation of learners and shards. The credit of a round that is under way is written off, and
  /// so is that of a worker whose shard has changed.
  void regroup();

  bool all_spawned() const;
  /// Empty if there is no such worker.
  std::string node_of(size_t worker) const;
  bool has_workers_beside(const std::string& node) const;
  /// Whether a run that samples has no worker to do it.
  bool deserted() const { return workers_.empty() && !stopped_ && context_.spec->plan.samples(); }

  /// Issues the first credit.
  void start();
  /// Books a receipt, and says which workers are due more credit. They get it from `renew`, so that
  /// the run can stop in between.
  std::vector<size_t> settle(const Receipt& receipt);
  void renew(std::span<const size_t> workers);
  /// Dismisses the workers and writes off what they hold. Only `others` are sent weights from then on.
  void stop(Audience others);

  const CreditLedger& ledger() const { return ledger_; }

 private:
  enum class State : uint8_t { hiring, ready, sampling };

  struct Worker {
    std::string node;
    RelayActor relay;
    int64_t job = 0;
    WorkerActor actor;
    ReplayActor shard;
    State state = State::hiring;
  };

  /// What outlasts a worker and its node.
  struct Slot {
    Backoff backoff;
    int64_t lives = 0;
  };

  size_t first_index(const std::string& node, size_t count) const;
  void spawn(size_t index, double delay_seconds);
  void retire(size_t index, const std::string& drop_reason);
  void take_credit(size_t index, const std::string& drop_reason);
  void replace(size_t index, const Failure& failure);
  void muster(bool between_rounds);
  std::vector<size_t> sampling() const;
  void grant(size_t index);

  const JobContext& context_;
  const LearningGroup& learning_;
  std::map<size_t, Worker> workers_;
  std::map<size_t, Slot> slots_;
  CreditLedger ledger_;
  Version version_;  ///< What new credit names: in a synchronous run, the round being sampled.
  std::optional<std::vector<size_t>> roll_;
  size_t fragment_steps_ = 0;  ///< Each worker's share of a round, as in `Credit`.
  bool started_ = false;
  bool stopped_ = false;
};

}  // namespace troupe
