#include "actors/coordinator/coordinator.hpp"

#include "actors/coordinator/backbone.hpp"
#include "actors/coordinator/evaluation_crew.hpp"
#include "actors/coordinator/sampling_crew.hpp"

namespace troupe {
namespace {

constexpr std::chrono::milliseconds tick_period{100};

Tally next_generation(const std::optional<Checkpoint>& restored) {
  if (!restored) return {};
  Tally tally = restored->tally;
  ++tally.generation;
  return tally;
}

class Coordinator {
 public:
  using Handle = CoordinatorActor;

  Coordinator(Handle::pointer self, const std::shared_ptr<const RunSpec>& spec,
              std::shared_ptr<RunFolder> folder, const Provisions& provisions, Host host)
      : self_(self),
        config_(spec->config()),
        folder_(std::move(folder)),
        host_(std::move(host)),
        callbacks_(spec->make_callbacks()),
        progress_(config_, next_generation(provisions.checkpoint)),
        tally_(progress_.tally),
        supervisor_(self),
        context_{self, spec, supervisor_, [this](const Failure& failure) { return may_restart(failure); }},
        backbone_(context_, folder_->path(), tally_.generation, provisions,
                  [this](const Failure& failure) { abort(failure); }),
        samplers_(context_, tally_.generation, backbone_.shards(), backbone_.relay()),
        last_tick_(self->clock().now()),
        saved_at_(tally_.seconds),
        evaluated_at_(tally_.env_steps) {
    if (config_.evaluation.enabled) evaluators_.emplace(context_);
  }

  Handle::behavior_type make_behavior() {
    self_->set_down_handler([this](const caf::down_msg& down) { on_down(down); });
    self_->delayed_send(self_, tick_period, Tick{});
    return {
        [this](const Pong& pong) { on_pong(pong); },
        [this](const Receipt& receipt) { on_receipt(receipt); },
        [this](const LearnerReport& report) { on_learner_report(report); },
        [this](const LimitReached& limit) { stop(limit.key); },
        [this](const ShardSaved& saved) { backbone_.on_shard_saved(saved); },
        [this](const LearnerSaved& saved) { on_learner_saved(saved); },
        [this](const CheckpointWritten& written) { on_written(written); },
        [this](const Weights& weights) { on_weights(weights); },
        [this](const Evaluated& share) { on_evaluated(share); },
        [this](Interrupt) { on_interrupt(); },
        [this](Tick) { on_tick(); },
    };
  }

 private:
  enum class Phase : unsigned char {
    starting,
    training,
    stopping,    ///< Waiting for an earlier checkpoint to be written.
    draining,    ///< Gathering the last checkpoint. Training time still counts.
    writing,     ///< Writing it.
    evaluating,  ///< The last evaluation.
    closing,     ///< Waiting for the other actors to quit.
  };

  // Training.

  void on_pong(const Pong& pong) {
    supervisor_.on_pong(pong);
    if (phase_ != Phase::starting || !supervisor_.all_started()) return;
    phase_ = Phase::training;
    counted_until_ = self_->clock().now();
    if (!keep_going()) return;
    backbone_.resume_shards();
    samplers_.start();
  }

  void on_receipt(const Receipt& receipt) {
    progress_.add(receipt);
    const std::vector<size_t> due = samplers_.settle(receipt);
    if (!keep_going()) return;
    samplers_.renew(due);
    attend();
  }

  void on_tick() {
    supervisor_.on_tick(seconds_since(last_tick_));
    if (keep_going()) {
      attend();
      guarded([&] { host_.on_headline(progress_.headline()); });
    }
    self_->delayed_send(self_, tick_period, Tick{});
    end_if_closed();
  }

  /// Brings the time up to date and applies the stop rules.
  bool keep_going() {
    count_time();
    if (phase_ != Phase::training) return false;
    if (const std::string_view reason = progress_.stop_reason(); !reason.empty()) stop(reason);
    return phase_ == Phase::training;
  }

  /// Starts whatever has come due.
  void attend() {
    if (progress_.report_due()) poll();
    if (!backbone_.saving() && tally_.seconds - saved_at_ >= config_.checkpoint.every_seconds)
      backbone_.begin_save(Pause::Debt::paid);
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
    if (!std::exchange(polling_, true)) self_->send(backbone_.learner(), Poll{});
  }

  void on_learner_report(const LearnerReport& report) {
    polling_ = false;
    tally_.updates = report.clock.updates;
    progress_.add(report.metrics);
    if (keep_going()) write_report();
  }

  void write_report() {
    const Report report = progress_.report(samplers_.ledger(), [this](Report& draft) {
      for (const auto& callbacks : callbacks_) guarded([&] { callbacks->on_train_result(draft); });
    });
    guarded([&] { folder_->write(report); });
    guarded([&] { host_.on_report(report); });
  }

  // Evaluation.

  void evaluate() {
    evaluated_at_ = tally_.env_steps;
    ++weights_wanted_;
    self_->send(backbone_.learner(), WantWeights{});
  }

  void on_weights(const Weights& weights) {
    --weights_wanted_;
    if (evaluators_) evaluators_->begin(weights);
  }

  void on_evaluated(const Evaluated& share) {
    const std::optional<Metrics> metrics = evaluators_ ? evaluators_->collect(share) : std::nullopt;
    if (!metrics) return;
    progress_.set_evaluation(*metrics);
    if (phase_ == Phase::training) poll();
    if (phase_ == Phase::evaluating && weights_wanted_ == 0) close();
  }

  // Checkpoints.

  void on_learner_saved(const LearnerSaved& saved) {
    if (phase_ == Phase::closing) return;
    count_time();
    tally_.updates = saved.state.clock.updates;
    progress_.add(saved.metrics);
    backbone_.write(saved.state, tally_);
    if (phase_ == Phase::training) backbone_.resume_shards();
    if (phase_ != Phase::draining) return;
    phase_ = Phase::writing;
    result_.weights_hash = weights_hash(saved.state.weights);
  }

  void on_written(const CheckpointWritten& written) {
    backbone_.on_written();
    saved_at_ = tally_.seconds;
    if (!written.error.empty()) {
      const std::string text = "no checkpoint was saved, and older ones are kept: " + written.error;
      phase_ == Phase::writing ? record_error(text) : host_.log(Severity::warning, text);
    }
    if (phase_ == Phase::stopping) return drain();
    if (phase_ != Phase::writing) return;
    if (!evaluators_ || interrupted_ || !result_.error.empty()) return close();
    phase_ = Phase::evaluating;
    evaluate();
  }

  // Failures.

  void on_down(const caf::down_msg& down) {
    supervisor_.on_down(down);
    end_if_closed();
  }

  bool may_restart(const Failure& failure) {
    const int64_t budget = config_.workers.max_restarts;
    if (restarts_ == budget) {
      fail_run(fmt::format("{} failed, and the {} restarts of workers.max_restarts are spent: {}",
                           failure.name, budget, failure.text));
      return false;
    }
    ++tally_.worker_restarts;
    host_.log(Severity::warning, fmt::format("replacing {} (restart {} of {}): {}", failure.name, ++restarts_,
                                             budget, failure.text));
    return true;
  }

  /// For a failure that leaves the learner sound, so that its state is still saved.
  void fail_run(const std::string& text) {
    record_error(text);
    phase_ == Phase::evaluating ? close() : stop("error");
  }

  void abort(const Failure& failure) {
    record_error(fmt::format("{} failed: {}", failure.name, failure.text));
    samplers_.stop();
    close();
  }

  void record_error(const std::string& text) {
    if (result_.error.empty()) result_.error = text;
  }

  template <class Action>
  void guarded(Action action) {
    try {
      action();
    } catch (const std::exception& error) {
      fail_run(error.what());
    }
  }

  // Ending.

  void on_interrupt() {
    interrupted_ = true;
    phase_ == Phase::evaluating ? close() : stop("signal");
  }

  void stop(std::string_view reason) {
    if (phase_ > Phase::training) return;
    result_.stopped_by = reason;
    phase_ = Phase::stopping;
    samplers_.stop();
    if (!backbone_.saving()) drain();
  }

  void drain() {
    phase_ = Phase::draining;
    // The other rules must finish the round, so that a synchronous run repeats.
    const bool hurried = interrupted_ || result_.stopped_by == "seconds";
    backbone_.begin_save(hurried ? Pause::Debt::forgiven : Pause::Debt::paid);
  }

  void close() {
    count_time();
    phase_ = Phase::closing;
    supervisor_.dismiss_all();
  }

  void end_if_closed() {
    if (phase_ != Phase::closing || !supervisor_.all_gone()) return;
    const std::vector<std::string> stragglers = supervisor_.remaining();
    for (const std::string& name : stragglers) {
      host_.log(Severity::warning, name + " is still hung; its thread is left behind");
    }
    progress_.has_news() ? write_report() : static_cast<void>(progress_.report(samplers_.ledger()));
    result_.metrics = progress_.latest();
    const auto settle = [this] { result_.stopped_by = result_.error.empty() ? result_.stopped_by : "error"; };
    settle();
    guarded([&] { folder_->write(result_); });
    settle();
    folder_.reset();
    host_.on_end(result_, !stragglers.empty());
    self_->quit();
  }

  // Time.

  double seconds_since(caf::actor_clock::time_point& mark) {
    const auto previous = std::exchange(mark, self_->clock().now());
    return std::chrono::duration<double>(mark - previous).count();
  }

  void count_time() {
    if (counted_until_ && phase_ <= Phase::draining) tally_.seconds += seconds_since(*counted_until_);
  }

  Handle::pointer self_;
  const Config& config_;
  std::shared_ptr<RunFolder> folder_;
  Host host_;
  CallbackList callbacks_;
  Progress progress_;
  Tally& tally_;
  Supervisor supervisor_;
  CrewContext context_;
  Backbone backbone_;
  SamplingCrew samplers_;
  std::optional<EvaluationCrew> evaluators_;

  Phase phase_ = Phase::starting;
  Result result_;
  caf::actor_clock::time_point last_tick_;
  std::optional<caf::actor_clock::time_point> counted_until_;
  double saved_at_;
  int64_t evaluated_at_;
  int64_t restarts_ = 0;
  int weights_wanted_ = 0;
  bool polling_ = false;
  bool interrupted_ = false;
};

}  // namespace

CoordinatorActor spawn_coordinator(caf::actor_system& system, const std::shared_ptr<const RunSpec>& spec,
                                   const std::shared_ptr<RunFolder>& folder, const Provisions& provisions,
                                   const Host& host) {
  return spawn_actor<Coordinator>(system, Placement::shared, spec, folder, provisions, host);
}

}  // namespace troupe
