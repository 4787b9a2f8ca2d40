#include <set>

#include <troupe/actors.hpp>

#include "actors/links.hpp"
#include "actors/supervisor.hpp"
#include "core/envs/adapter.hpp"

namespace troupe {
namespace {

constexpr int ticks_per_report = 5;

/// The node's own job, which its workers share. The coordinator's have numbers above 0.
constexpr int64_t inference_job = 0;

/// The coordinator's farewell may come just after its node's manager has quit.
constexpr std::chrono::seconds farewell_delay{1};

class NodeManager {
 public:
  using Handle = NodeManagerActor;

  NodeManager(Handle::pointer self, const std::shared_ptr<const RunSpec>& spec, NodeEntry node,
              CourierActor courier, NodeManagerHooks hooks)
      : self_(self),
        node_(std::move(node)),
        hooks_(std::move(hooks)),
        place_{spec, std::move(courier), {}, hooks_.on_update, plan_cores(*spec, node_, hooks_.threads)},
        links_(hooks_.dial, [this](const LinkLost& lost) { self_->send(place_.coordinator, lost); }),
        relay_(spawn_weights_relay(self->system(), place_.spec->config().env.adapter == EnvAdapter::host)),
        supervisor_(
            self, [this](int64_t job) { on_started(job); },
            [this](const JobFailed& failed) { on_failed(failed); }),
        last_tick_(self->clock().now()) {}

  ~NodeManager() {
    supervisor_.dismiss_all();
    caf::anon_send_exit(relay_, caf::exit_reason::user_shutdown);
    caf::anon_send_exit(place_.courier, caf::exit_reason::user_shutdown);
  }

  Handle::behavior_type make_behavior() {
    self_->set_down_handler([this](const caf::down_msg& down) { on_down(down); });
    self_->monitor(relay_);
    self_->monitor(place_.courier);
    self_->delayed_send(self_, tick_period, Tick{});
    return {
        [this](const Dialled& dialled) { greet(dialled); },
        [this](const Greet& greet) { return answer(greet); },
        [this](const Greeting& greeting) { on_greeting(greeting); },
        [this](const Dial& dial) { links_.want(dial), report_links(); },
        [this](const Unreached& unreached) { on_unreached(unreached); },
        [this](const Spawn& spawn) { start(spawn.id, spawn.job); },
        [this](const Dismiss& dismiss) { stop(dismiss.id); },
        [this](const Farewell& farewell) { part(farewell); },
        [this](Leave) { place_.coordinator ? self_->send(place_.coordinator, Leaving{}) : part({}); },
        [this](const Pong& pong) { supervisor_.on_pong(pong); },
        [this](Tick) { on_tick(); },
    };
  }

 private:
  // Links.

  void greet(const Dialled& dialled) {
    links_.on_dialled(dialled.node, session_of(dialled.host.address()));
    self_->monitor(dialled.host);
    self_->send(dialled.host, Greet{place_.courier});
  }

  Greeting answer(const Greet& greet) {
    self_->send(place_.courier, Meet{greet.courier});
    return {node_.name, place_.courier, place_.coordinator};
  }

  void on_greeting(const Greeting& greeting) {
    self_->send(place_.courier, Meet{greeting.courier});
    if (place_.coordinator) {
      links_.on_greeted(session_of(caf::actor_cast<caf::actor_addr>(self_->current_sender())));
      report_links();
    } else if (greeting.coordinator) {
      place_.coordinator = greeting.coordinator;
      self_->monitor(place_.coordinator);
      const NodePlan own = place_.spec->on(node_);
      const bool learns = node_.has(Role::learner);
      self_->send(place_.coordinator,
                  Enlist{node_.name, self_, relay_, learns && node_.address ? node_.address->text() : "",
                         learns ? own.learners : own.workers});
    } else {
      part({Farewell::Then::rejoin, "the coordinator has stopped"});
    }
  }

  void on_unreached(const Unreached& unreached) {
    if (!place_.coordinator) return part({Farewell::Then::rejoin, unreached.why});
    links_.on_unreached(unreached);
  }

  void report_links() {
    linked_ = linked_ || links_.complete();
    self_->send(place_.coordinator, Linked{links_.open()});
  }

  // Jobs.

  void start(int64_t id, const Job& job) {
    if (farewell_) return;
    linked_ = true;
    caf::actor_system& system = self_->system();
    const Config& config = place_.spec->config();
    const auto watch = [&](const SupervisedActor& actor, double timeout_seconds) {
      supervisor_.watch(id, starting_[id] = actor, job.name(), timeout_seconds);
    };
    const NodePlan own = place_.spec->on(node_);
    if (job.role == Role::learner) {
      return watch(spawn_learner(system, place_, job.index, job.generation, own.learner_device(job.on_node)),
                   config.learners.timeout_seconds);
    }
    if (job.role == Role::replay)
      return watch(spawn_replay_buffer(system, place_, job.index), config.learners.timeout_seconds);
    if (job.role == Role::evaluator)
      return watch(spawn_evaluation_worker(system, place_, job.index, job.episodes),
                   config.workers.timeout_seconds);
    if (own.central_inference && !inference_) {
      inference_ = spawn_inference(system, place_.spec, own.worker_device, place_.cores().inference_threads);
      supervisor_.watch(inference_job, inference_, inference_actor_name, config.workers.timeout_seconds);
    }
    if (inference_) served_.insert(id);
    GradientActor gradients;
    if (place_.spec->plan.worker_gradients) {
      gradients = spawn_gradient_worker(system, place_, job.shard, own.worker_device);
      supervisor_.watch(id, gradients, "gradient " + job.name(), config.workers.timeout_seconds);
    }
    watch(spawn_rollout_worker(system, place_, {job.index, job.generation, job.restarts}, job.shard,
                               gradients, inference_),
          config.workers.timeout_seconds);
  }

  void stop(int64_t job) {
    starting_.erase(job);
    served_.erase(job);
    supervisor_.dismiss(job);
  }

  void on_started(int64_t job) {
    if (job != inference_job) self_->send(place_.coordinator, Spawned{job, starting_.extract(job).mapped()});
  }

  void on_failed(const JobFailed& failed) {
    if (failed.id != inference_job) {
      stop(failed.id);
      return self_->send(place_.coordinator, failed);
    }
    // The next worker to be spawned starts another.
    inference_ = nullptr;
    for (const int64_t id : std::exchange(served_, {}))
      on_failed({id, failed.actor, failed.text, failed.hung});
  }

  void on_tick() {
    if (hooks_.on_tick) hooks_.on_tick();
    const auto previous = std::exchange(last_tick_, self_->clock().now());
    // A long gap means that the whole process was stopped, which is no actor's fault.
    supervisor_.on_tick(std::min(std::chrono::duration<double>(last_tick_ - previous).count(), 1.0));
    if (place_.coordinator && place_.spec->config().nodes.clustered() && ticks_++ % ticks_per_report == 0)
      self_->send(place_.coordinator, NodeReport{ProcessUsage::read(), supervisor_.status()});
    self_->delayed_send(self_, tick_period, Tick{});
    end_if_parted();
  }

  // Ending.

  void on_down(const caf::down_msg& down) {
    if (supervisor_.on_down(down)) return end_if_parted();
    if (const auto peer = links_.close(session_of(down.source))) {
      const std::string why = fmt::format("the link to {} was lost", *peer);
      *peer == place_.spec->config().nodes.head().name
          ? self_->delayed_send(self_, farewell_delay, Farewell{Farewell::Then::rejoin, why})
          : self_->send(place_.coordinator, LinkLost{session_of(down.source), why});
    } else if (down.source == place_.coordinator.address()) {
      part({Farewell::Then::rejoin, "the coordinator was lost"});
    } else {
      part({Farewell::Then::rejoin, reason_text(self_->system(), down.reason)});
    }
  }

  void part(const Farewell& farewell) {
    if (!farewell_) farewell_ = farewell;
    supervisor_.dismiss_all();
    end_if_parted();
  }

  void end_if_parted() {
    if (!farewell_ || !supervisor_.all_gone()) return;
    const std::vector<std::string> stragglers = supervisor_.remaining();
    for (const std::string& name : stragglers)
      hooks_.log(Severity::warning, name + " is still hung; its thread is left behind");
    hooks_.on_end({*farewell_, linked_, !stragglers.empty()});
    self_->quit(caf::make_error(caf::sec::runtime_error, farewell_->reason));
  }

  Handle::pointer self_;
  NodeEntry node_;
  NodeManagerHooks hooks_;
  Workplace place_;
  Links links_;
  RelayActor relay_;
  Supervisor supervisor_;
  InferenceActor inference_;
  std::set<int64_t> served_;  ///< The jobs that depend on it.
  std::map<int64_t, SupervisedActor> starting_;
  std::optional<Farewell> farewell_;
  caf::actor_clock::time_point last_tick_;
  int64_t ticks_ = 0;
  bool linked_ = false;
};

}  // namespace

std::string Job::name() const {
  const char* kind = role == Role::learner     ? "learner"
                     : role == Role::replay    ? "replay shard"
                     : role == Role::evaluator ? "evaluation worker"
                                               : "worker";
  return fmt::format("{} {}", kind, index);
}

NodeManagerActor spawn_node_manager(caf::actor_system& system, const std::shared_ptr<const RunSpec>& spec,
                                    const NodeEntry& node, const CourierActor& courier,
                                    const NodeManagerHooks& hooks) {
  return spawn_actor<NodeManager>(system, Placement::shared, spec, node, courier, hooks);
}

}  // namespace troupe
