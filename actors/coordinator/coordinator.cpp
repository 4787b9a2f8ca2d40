#include "actors/coordinator/coordinator.hpp"

#include "actors/coordinator/best_keeper.hpp"
#include "actors/coordinator/membership.hpp"
#include "actors/coordinator/mirror_keeper.hpp"
#include "actors/coordinator/progress.hpp"
#include "actors/coordinator/reporter.hpp"
#include "actors/coordinator/save_schedule.hpp"
#include "actors/coordinator/waking_clock.hpp"

namespace troupe {
namespace {

constexpr int ticks_per_status = 5;

Tally next_generation(const std::optional<Checkpoint>& restored) {
  if (!restored) return {};
  Tally tally = restored->tally;
  ++tally.generation;
  return tally;
}

class Coordinator {
 public:
  using Handle = CoordinatorActor;

  Coordinator(Handle::pointer self, Workplace place, std::shared_ptr<RunFolder> folder,
              const Provisions& provisions, CoordinatorHooks hooks)
      : self_(self),
        place_(std::move(place)),
        config_(place_.spec->config()),
        folder_(std::move(folder)),
        hooks_(std::move(hooks)),
        progress_(config_, next_generation(provisions.checkpoint)),
        tally_(progress_.tally),
        best_(*place_.spec, tally_, folder_->best()),
        best_keeper_(self, folder_->folder(), hooks_.log, [this] { move_on(); }),
        membership_(self, place_, folder_->folder(), provisions, tally_, folder_->restarts, hooks_.log,
                    {[this](const std::string& text) { fail_run(text); },
                     [this](const std::string& text) { abort(text); },
                     [this](const Restart& loss) { roll_back(loss); },
                     [this](const std::string& node) { let_go(node); }, [this] { on_regrouped(); }}),
        learning_(membership_.learning()),
        checkpointer_(membership_.checkpointer()),
        samplers_(membership_.samplers()),
        evaluators_(membership_.evaluators()),
        reporter_(*place_.spec, *folder_, progress_, membership_, hooks_,
                  [this](const std::string& text) { fail_run(text); }),
        clock_(self->clock()),
        saves_(config_, tally_),
        evaluated_at_(tally_.env_steps),
        held_(provisions.held) {
    if (const MirrorSettings settings(config_); !settings.place.empty())
      mirror_.emplace(self, folder_->folder(), settings, tally_.seconds, hooks_.log);
  }

  Handle::behavior_type make_behavior() {
    self_->set_down_handler([this](const caf::down_msg& down) { membership_.on_down(down), move_on(); });
    self_->delayed_send(self_, tick_period, Tick{});
    return {
        [this](const Enlist& request) { membership_.on_enlist(request); },
        [this](const Linked& linked) { membership_.on_linked(linked), move_on(); },
        [this](const LinkLost& lost) { membership_.on_link_lost(lost); },
        [this](Leaving) { membership_.on_leaving(), move_on(); },
        [this](const NodeReport& report) { membership_.on_report(report), move_on(); },
        [this](const Spawned& spawned) { membership_.on_spawned(spawned), move_on(); },
        [this](const JobFailed& failed) { membership_.on_failed(failed); },
        [this](const Ready& ready) { learning_.on_ready(ready), move_on(); },
        [this](const Halted& halted) { learning_.on_halted(halted); },
        [this](const Recalled& recalled) { membership_.on_recalled(recalled), move_on(); },
        [this](const Drained& drained) { checkpointer_.on_drained(drained); },
        [this](const Receipt& receipt) { on_receipt(receipt); },
        [this](const LearnerReport& report) { on_learner_report(report); },
        [this](const LimitReached& limit) { stop(limit.key); },
        [this](const ShardSaved& saved) { on_shard_saved(saved); },
        [this](const LearnerSaved& saved) { on_learner_saved(saved); },
        [this](const CheckpointWritten& written) { on_written(written); },
        [this](const Mirrored& outcome) { mirror_.value().on_mirrored(outcome), move_on(); },
        [this](const Weights& weights) { on_weights(weights); },
        [this](const Evaluated& share) { on_evaluated(share); },
        [this](const Subscribe& request) { membership_.on_subscribe(request.subscriber); },
        [this](const SaveNow& request) { saves_.ask(request.serial); },
        [this](const CopyWeights& request) { copy_asked_ = request.serial; },
        [this](Interrupt) { on_interrupt(); },
        [this](Reopen) { on_reopen(); },
        [this](const Hold& hold) { on_hold(hold.held); },
        [this](Tick) { on_tick(); },
    };
  }

 private:
  enum class Phase : unsigned char {
    starting,
    training,
    stopping,    ///< Waiting for the learners to start, or for an earlier checkpoint to be written.
    draining,    ///< Gathering the last checkpoint. Training time still counts.
    writing,     ///< Writing it.
    evaluating,  ///< The last evaluation.
    closing,     ///< Waiting for the nodes to go, and then for the mirror.
  };

  // Training.

  /// Enters the next phase if what this one waits for has come.
  void move_on() {
    if (phase_ == Phase::starting) {
      if (stop_reason().empty() ? membership_.ready_to_train() : membership_.ready_to_end())
        return begin_training();
    }
    if (phase_ == Phase::stopping && !membership_.has_essential_nodes() && config_.nodes.clustered())
      return close();
    if (phase_ == Phase::stopping && learning_.ready() && !checkpointer_.saving() &&
        saves_.may_take_last(clock_.now()))
      return drain();
    if (phase_ == Phase::draining && checkpointer_.writing()) phase_ = Phase::writing;
    best_keeper_.save(best_, phase_ == Phase::closing);
    if (phase_ == Phase::closing && membership_.disbanded() && !best_keeper_.writing()) end();
  }

  void begin_training() {
    phase_ = Phase::training;
    counted_until_ = clock_.now();
    if (!keep_going()) return;
    if (!held_) checkpointer_.resume_shards();
    samplers_.start();
  }

  void on_hold(bool held) {
    count_time();
    held_ = held;
    if (!held && phase_ == Phase::training && !checkpointer_.cutting()) checkpointer_.resume_shards();
  }

  void on_receipt(const Receipt& receipt) {
    progress_.add(receipt);
    if (!receipt.episodes.empty()) {
      best_.on_episodes(receipt);
      reporter_.on_episodes(receipt);
    }
    const std::vector<size_t> due = samplers_.settle(receipt);
    if (!keep_going()) return;
    if (receipt.env_steps > 0) membership_.on_steps();
    reporter_.on_settled(receipt);
    samplers_.renew(due);
    attend();
  }

  void on_tick() {
    // A long gap means that this thread was held up, which is no other node's fault.
    membership_.on_tick(std::min(seconds_since(last_tick_), 1.0), held_);
    if (keep_going()) {
      attend();
      reporter_.show_headline();
    }
    if (ticks_++ % ticks_per_status == 0) {
      if (folder_->folder()->deleted()) stop("error");
      reporter_.tend_folder();
      if (hooks_.on_status) show_status();
    }
    self_->delayed_send(self_, tick_period, Tick{});
    move_on();
  }

  void on_regrouped() {
    polling_ = false;
    for (int i = 0; i < weights_wanted_; ++i) self_->send(learning_.learner(), WantWeights{});
  }

  void show_status() {
    RunStatus status;
    status.state = state();
    status.checkpoint = saves_.status();
    if (mirror_) status.mirror = mirror_->status(tally_.seconds);
    reporter_.show_status(std::move(status));
  }

  std::string state() const {
    if (phase_ > Phase::training) return "stopping";
    const bool trains = phase_ == Phase::training;
    if (trains && held_) return "paused";
    const std::string awaited = membership_.awaited(trains);
    return !awaited.empty() ? awaited : trains ? "training" : "starting";
  }

  std::string_view stop_reason() const {
    const std::string_view by_evaluation = best_.stop_reason();
    return by_evaluation.empty() ? progress_.stop_reason() : by_evaluation;
  }

  /// Brings the time up to date and applies the stop rules.
  bool keep_going() {
    count_time();
    if (phase_ != Phase::training) return false;
    if (const std::string_view reason = stop_reason(); !reason.empty()) stop(reason);
    return phase_ == Phase::training;
  }

  /// Starts whatever has come due.
  void attend() {
    if (progress_.report_due()) {
      poll();
      if (best_.wants_candidate() && weights_wanted_ == 0) ask_for_weights();
    }
    if (copy_asked_ > copy_begun_ && weights_wanted_ == 0) {
      copy_begun_ = copy_asked_;
      copying_ = true;
      ask_for_weights();
    }
    if (saves_.is_due(clock_.now(), membership_.stranded()) && !checkpointer_.saving()) {
      saves_.on_begun();
      best_keeper_.save(best_, true);
      checkpointer_.begin(Pause::Debt::paid);
    }
    if (!evaluators_) return;
    const int64_t period = config_.evaluation.every_env_steps;
    const int64_t periods = tally_.env_steps / period - evaluated_at_ / period;
    if (periods == 0 || weights_wanted_ > 0 || evaluators_->busy()) return;
    Metrics skipped;
    skipped.sum("evaluations_skipped", static_cast<double>(periods - 1));
    progress_.add(skipped);
    evaluate();
  }

  void poll() {
    if (learning_.ready() && !std::exchange(polling_, true)) self_->send(learning_.learner(), Poll{});
  }

  void on_learner_report(const LearnerReport& report) {
    polling_ = false;
    tally_.updates = std::max(tally_.updates, report.clock.updates);
    progress_.add(report.metrics);
    if (keep_going()) reporter_.write_report();
  }

  // Evaluation.

  void evaluate() {
    evaluated_at_ = tally_.env_steps;
    ask_for_weights();
  }

  void ask_for_weights() {
    ++weights_wanted_;
    if (learning_.ready()) self_->send(learning_.learner(), WantWeights{});
  }

  void on_weights(const Weights& weights) {
    if (weights.version.generation != tally_.generation) return;
    --weights_wanted_;
    if (std::exchange(copying_, false))
      return hooks_.on_copied ? hooks_.on_copied(copy_begun_, weights) : void();
    if (phase_ == Phase::closing) return;
    evaluators_ ? evaluators_->begin(weights) : best_.on_candidate(weights);
  }

  void on_evaluated(const Evaluated& share) {
    const auto evaluation = evaluators_ ? evaluators_->collect(share) : std::nullopt;
    if (!evaluation) return;
    progress_.set_evaluation(evaluation->metrics);
    best_.on_evaluated(evaluation->weights, evaluation->metrics);
    // If it stops the run, it is reported before the last evaluation takes its place.
    if (phase_ == Phase::training) keep_going() ? poll() : reporter_.write_report();
    if (phase_ == Phase::evaluating && weights_wanted_ == 0) close();
  }

  // Checkpoints.

  void on_shard_saved(const ShardSaved& saved) {
    if (phase_ != Phase::closing) checkpointer_.on_shard_saved(saved), move_on();
  }

  void on_learner_saved(const LearnerSaved& saved) {
    if (phase_ == Phase::closing || !checkpointer_.awaits(saved)) return;
    count_time();
    tally_.updates = saved.state.clock.updates;
    progress_.add(saved.metrics);
    saves_.on_cut();
    checkpointer_.complete(saved.state, tally_);
    if (phase_ == Phase::training && !held_) checkpointer_.resume_shards();
    if (phase_ != Phase::draining) return;
    best_.on_last(saved.state);
    result_.weights_hash = weights_hash(saved.state.weights);
    move_on();
  }

  void on_written(const CheckpointWritten& written) {
    checkpointer_.on_written();
    saves_.on_written(written.error, clock_.now());
    if (phase_ == Phase::writing && saves_.waits_for_room(written.error, clock_.now(), hooks_.log)) {
      phase_ = Phase::stopping;
      return counted_until_.reset();
    }
    if (hooks_.on_saved) hooks_.on_saved(saves_.answered(), written.error);
    if (!written.error.empty()) {
      const std::string text =
          (folder_->folder()->deleted() ? "" : "no checkpoint was saved, and older ones are kept: ") +
          written.error;
      const bool was_the_last = !result_.weights_hash.empty() && (interrupted_ || !ending_.roll_back);
      was_the_last ? record_error(text) : hooks_.log(Severity::warning, text);
    } else if (mirror_ && phase_ != Phase::writing) {
      mirror_->copy({saves_.safe_until()});
    }
    if (phase_ != Phase::writing) return move_on();
    if (!evaluators_ || interrupted_ || ending_.roll_back || !result_.error.empty()) return close();
    phase_ = Phase::evaluating;
    evaluate();
  }

  // Failures.

  /// For a failure that leaves the learner sound, so that its state is still saved.
  void fail_run(const std::string& text) {
    record_error(text);
    phase_ == Phase::evaluating ? close() : stop("error");
  }

  void abort(const std::string& text) {
    record_error(text);
    close();
  }

  void roll_back(const Restart& loss) {
    const std::string what = loss.actor.empty() ? loss.node : loss.actor + " on " + loss.node;
    const std::string text = fmt::format("{} was lost: {}", what, loss.text);
    // The last checkpoint is in the writer's hands, so at most the last evaluation is missed.
    if (phase_ >= Phase::writing && !ending_.roll_back) return hooks_.log(Severity::warning, text), close();
    if (interrupted_ || !result_.error.empty() || !config_.nodes.clustered()) return abort(text);
    // Until every essential node has come there is nothing to lose, and `cluster.patience_seconds` is the
    // limit.
    if (membership_.has_essential_nodes() &&
        folder_->restarts.recent_rollbacks() >= config_.cluster.max_restarts) {
      return abort(fmt::format("{}; the {} rollbacks of cluster.max_restarts are spent", text,
                               config_.cluster.max_restarts));
    }
    if (membership_.has_essential_nodes()) folder_->restarts.add(loss);
    hooks_.log(Severity::warning, text + "; going back to the last checkpoint");
    ending_.roll_back = true;
    close();
  }

  /// An essential node that is asked to stop stays until a checkpoint is saved, so nothing is lost.
  void let_go(const std::string& node) {
    if (phase_ > Phase::training) return;
    hooks_.log(Severity::info, node + " is leaving; saving a checkpoint, and waiting for it to come back");
    on_reopen();
  }

  void record_error(const std::string& text) {
    if (result_.error.empty()) result_.error = text;
  }

  // Ending.

  void on_interrupt() {
    interrupted_ = true;
    phase_ == Phase::evaluating ? close() : stop("signal");
  }

  void on_reopen() {
    if (phase_ > Phase::training) return;
    ending_.roll_back = true;
    stop("signal");
  }

  void stop(std::string_view reason) {
    if (phase_ > Phase::training) return;
    result_.stopped_by = reason;
    phase_ = Phase::stopping;
    membership_.stop_sampling();
    move_on();
  }

  void drain() {
    phase_ = Phase::draining;
    // The other rules must finish the round, so that a synchronous run repeats.
    const bool hurried = interrupted_ || ending_.roll_back || result_.stopped_by == "seconds";
    checkpointer_.begin(hurried ? Pause::Debt::forgiven : Pause::Debt::paid);
  }

  void close() {
    if (phase_ == Phase::closing) return;
    count_time();
    phase_ = Phase::closing;
    ending_.roll_back = ending_.roll_back && !interrupted_ && result_.error.empty();
    // After a signal the other nodes stay, since the coordinator may only be moving.
    membership_.disband(ending_.roll_back ? Farewell{Farewell::Then::rejoin, "the run is being rolled back"}
                        : !result_.error.empty()
                            ? Farewell{Farewell::Then::fail, "the run failed: " + result_.error}
                        : interrupted_ ? Farewell{Farewell::Then::rejoin, "the coordinator was stopped"}
                                       : Farewell{Farewell::Then::finish, "the run is over"});
  }

  void end() {
    ending_.roll_back = ending_.roll_back && !interrupted_ && result_.error.empty();
    if (!ending_.roll_back && !std::exchange(has_result_, true)) {
      write_result();
      if (mirror_) mirror_->copy({saves_.safe_until(), /*is_last=*/true});
    }
    if (has_result_ && mirror_) {
      const std::optional<std::string> error = mirror_->last_word(interrupted_);
      if (!error) return;
      if (!error->empty()) record_error(*error), save_result();
    }
    folder_.reset();
    hooks_.on_end(ending_);
    self_->quit();
  }

  void write_result() {
    result_.metrics = reporter_.finish();
    if (const std::string error = folder_->catch_up(); !error.empty())
      record_error("the last reports are lost: " + error);
    if (result_.error.empty() && !interrupted_) reporter_.advise();
    if (const std::string text = best_.regret(folder_->path()); !text.empty())
      hooks_.log(Severity::warning, text);
    best_.report(result_.metrics);
    folder_->restarts.report(result_.metrics);
    if (result_.stopped_by.empty()) result_.stopped_by = "signal";
    save_result();
  }

  void save_result() {
    const auto settle = [this] { result_.stopped_by = result_.error.empty() ? result_.stopped_by : "error"; };
    settle();
    try {
      folder_->write(result_);
    } catch (const std::exception& error) {
      record_error(error.what());
    }
    settle();
  }

  // Time.

  double seconds_since(double& mark) {
    const double previous = std::exchange(mark, clock_.now());
    return mark - previous;
  }

  void count_time() {
    if (!counted_until_ || phase_ > Phase::draining) return;
    const double seconds = seconds_since(*counted_until_);
    if (!held_ && (phase_ != Phase::training || !membership_.stranded())) tally_.seconds += seconds;
  }

  Handle::pointer self_;
  Workplace place_;
  const Config& config_;
  std::shared_ptr<RunFolder> folder_;
  CoordinatorHooks hooks_;
  Progress progress_;
  Tally& tally_;
  BestPolicy best_;
  BestKeeper best_keeper_;
  Membership membership_;
  LearningGroup& learning_;
  Checkpointer& checkpointer_;
  SamplingGroup& samplers_;
  std::optional<EvaluationGroup>& evaluators_;
  Reporter reporter_;
  std::optional<MirrorKeeper> mirror_;
  WakingClock clock_;
  SaveSchedule saves_;

  Phase phase_ = Phase::starting;
  Ending ending_;
  Result& result_ = ending_.result;
  double last_tick_ = 0;
  std::optional<double> counted_until_;
  int64_t evaluated_at_;
  bool held_;
  int64_t ticks_ = 0;
  int64_t copy_asked_ = 0;
  int64_t copy_begun_ = 0;
  bool copying_ = false;  ///< Whether the next weights are for the host.
  int weights_wanted_ = 0;
  bool polling_ = false;
  bool interrupted_ = false;
  bool has_result_ = false;
};

}  // namespace

CoordinatorActor spawn_coordinator(caf::actor_system& system, const Workplace& place,
                                   const std::shared_ptr<RunFolder>& folder, const Provisions& provisions,
                                   const CoordinatorHooks& hooks) {
  return spawn_actor<Coordinator>(system, Placement::shared, place, folder, provisions, hooks);
}

}  // namespace troupe
