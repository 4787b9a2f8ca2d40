#pragma once

#include "actors/coordinator/checkpointer.hpp"
#include "actors/coordinator/evaluation_group.hpp"
#include "actors/coordinator/restart_budget.hpp"
#include "actors/coordinator/sampling_group.hpp"
#include "actors/coordinator/subscriptions.hpp"
#include "core/reporting/restart_log.hpp"
#include "core/support/log.hpp"

namespace troupe {

/// Who is in the run: its nodes, and the actors on them. It brings them together at the start, and
/// deals with every loss that training can go on through. The others are the coordinator's to decide.
class Membership {
 public:
  struct Troubles {
    /// Past the restart budget. The learner is sound, so its state can still be saved.
    std::function<void(const std::string&)> on_spent;
    /// A learner or shard has thrown, or essential nodes never came. Trying again would not help.
    std::function<void(const std::string&)> on_fatal;
    /// No learner is left that has the state.
    std::function<void(const Restart&)> on_hub_lost;
    std::function<void(const std::string& node)> on_essential_node_leaving;
    /// No question to an earlier generation's learner will be answered.
    std::function<void()> on_regrouped;
  };

  Membership(CoordinatorActor::pointer self, const Workplace& place,
             const std::shared_ptr<const Folder>& run_folder, Provisions provisions, Tally& tally,
             RestartLog& restarts, Log log, Troubles troubles);

  void on_enlist(const Enlist& request) { roster_.enlist(request); }
  void on_subscribe(const Subscriber& subscriber);
  void on_linked(const Linked& linked);
  void on_link_lost(const LinkLost& lost);
  void on_recalled(const Recalled& recalled);
  void on_steps() { budget_.on_steps(tally_.seconds); }
  void on_leaving();
  void on_report(const NodeReport& report);
  void on_spawned(const Spawned& spawned) { jobs_.on_spawned(spawned); }
  void on_failed(const JobFailed& failed) { jobs_.on_failed(failed); }
  void on_down(const caf::down_msg& down);
  /// A run that is `paused` misses no workers.
  void on_tick(double seconds, bool paused);

  /// Whether every essential node has come, so that there will be a learner to save.
  bool has_essential_nodes() const { return has_hubs_; }
  bool ready_to_train() const;
  /// For a run that was over already. It needs no workers, but nodes that are waiting for it must be told.
  bool ready_to_end() const;
  /// Whether nothing can be learnt until a node with workers or a shard comes.
  bool stranded() const { return has_learners_ && (samplers_.deserted() || lacks_shard()); }
  /// Who is being waited for; nothing if nobody is.
  std::string awaited(bool training) const;
  std::vector<NodeStatus> status() const;

  void stop_sampling() { samplers_.stop(subscriptions_.audience()); }
  void disband(const Farewell& farewell);
  /// Whether every node has gone since, or has had its time to.
  bool disbanded() const;

  const Subscriptions& subscriptions() const { return subscriptions_; }
  LearningGroup& learning() { return learning_; }
  Checkpointer& checkpointer() { return checkpointer_; }
  SamplingGroup& samplers() { return samplers_; }
  std::optional<EvaluationGroup>& evaluators() { return evaluators_; }

 private:
  bool lacks_shard() const { return learning_.ready() && !learning_.shard_for(0); }
  Member* sender();
  void follow_links();
  void start_jobs_on_nodes();
  /// What it would cost the run to send a node away, as a rank.
  int importance(const Member& member) const;
  void lose(const Member& member, const std::string& why, Farewell::Then then = Farewell::Then::rejoin);
  size_t drop(const Member& member, const Farewell& farewell, const std::string& drop_reason);
  bool may_restart(const Failure& failure);
  bool can_set_aside(const Failure& failure) const;
  void on_regrouped();
  void on_learning_failure(const Failure& failure);
  std::string name_of(const Failure& failure) const;

  CoordinatorActor::pointer self_;
  const Config& config_;
  Tally& tally_;
  RestartLog& restarts_;
  Log log_;
  Troubles troubles_;
  Roster roster_;
  Jobs jobs_;
  Subscriptions subscriptions_;
  JobContext context_;
  LearningGroup learning_;
  Checkpointer checkpointer_;
  SamplingGroup samplers_;
  std::optional<EvaluationGroup> evaluators_;

  RestartBudget budget_;
  double seconds_ =
      0;  ///< Since the start, then since the essential nodes came, then since it was disbanded.
  double deserted_seconds_ = 0;
  bool has_hubs_ = false;
  bool has_learners_ = false;
  bool newcomers_ = false;
  bool disbanding_ = false;
};

}  // namespace troupe
