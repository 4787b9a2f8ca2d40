// The nodes' processes, as `net/cluster/node.cpp` and a supervisor would run them, and the faults that strike
// them.

#include "tests/simulation/cluster.hpp"

#include <boost/core/demangle.hpp>
#include <troupe/actors.hpp>
#include <troupe/env.hpp>

#include "core/data/safetensors.hpp"
#include "core/mirror/restoring.hpp"
#include "tests/simulation/mirror_watch.hpp"
#include "tests/simulation/network.hpp"
#include "tests/simulation/rules.hpp"
#include "tests/simulation/schedule.hpp"
#include "tests/simulation/system_calls.hpp"
#include "tests/simulation/violation.hpp"

namespace troupe::simulation {
namespace {

using Kind = Fault::Kind;

/// How long a run has to recover after its last fault, and then to finish.
constexpr double patience_seconds = 60;

/// Gives the reward of a step, or throws.
std::function<float()> on_env_step;

class SimulatedEnv final : public Env {
 public:
  EnvSpec spec() const override {
    return {.agents = {{"agent", Space::box({0}, {1}), Space::discrete(2)}}, .time_limit = 5};
  }
  void reset(Rng& rng, std::span<Agent> agents) override {
    agents[0].observation[0] = static_cast<float>(rng.uniform());
  }
  void step(Rng& rng, std::span<Agent> agents) override {
    agents[0].reward = on_env_step() + 0.1F * static_cast<float>(agents[0].choice());
    reset(rng, agents);
  }
};

const bool registered = register_env<SimulatedEnv>("test:simulated", "Pays when the simulation says so.");

std::shared_ptr<const RunSpec> resolve(const std::string& text, const fs::path& folder) {
  create_folder(folder);
  Batch steps;
  for (const char* name : {"obs", "action", "reward"})
    steps.add(name, Array::of(std::vector<float>{0, 1, 1, 0}));
  for (const char* name : {"terminated", "truncated"})
    steps.add(name, Array::of(std::vector<uint8_t>{0, 1, 0, 1}));
  replace_file(folder / "data.safetensors",
               [&](File& file) { write_safetensors(steps, [&](auto bytes) { file.write(bytes); }); });
  replace_file(folder / "config.toml", text);
  auto config = Config::load(folder / "config.toml");
  config->spread();
  return RunSpec::resolve(std::move(config));
}

class Cluster {
 public:
  Cluster(uint64_t seed, const fs::path& folder, bool traced)
      : timeline_(seed, traced),
        schedule_(timeline_.rng),
        spec_(resolve(schedule_.config, folder)),
        folder_(folder / "run"),
        network_(timeline_, schedule_.latency, Schedule::timeout_seconds),
        rules_(*spec_, folder_),
        mirror_(timeline_, folder / "scratch"),
        hooks_{[this](Session& session, const Message& message) { return delay(session, message); },
               [this](Session& session, caf::actor_id actor, const Message& message) {
                 before(session, actor, message);
               },
               [this] { after(); },
               [this](Session& from, const caf::node_id& to, Packet packet) {
                 network_.send(from, to, std::move(packet));
               }} {
    if (traced) fmt::print("{}\n", schedule_.config);
    for (const std::string& name : schedule_.nodes)
      start_later(nodes_[name] = {name}, timeline_.rng.uniform(0, 0.3));
  }

  Summary run() {
    if (schedule_.gentle) run_until([this] { return rules_.has_trained() ? "" : "no step is taken"; });
    double calm = 0;
    for (const Fault& fault : schedule_.faults) {
      timeline_.after(fault.start, [this, &fault] { strike(fault); });
      calm = std::max(calm, fault.start + fault.seconds);
    }
    if (schedule_.ends_early)
      timeline_.after(timeline_.rng.uniform(schedule_.faults[2].start, calm), [this] { pays_ = true; });
    for (calm += timeline_.seconds(); !finished_ && timeline_.seconds() <= calm;) timeline_.step();

    rules_.watch_anew();
    run_until([this] {
      return pays_ ? ""
                   : rules_.unseen(sound_workers(),
                                   spec_->config().total_learners() + schedule_.unlisted_learners.size());
    });
    pays_ = true;
    run_until([this] { return finished_ ? "" : "the run does not finish"; });
    run_until([this] {
      const bool stays = std::ranges::any_of(nodes_, [](const auto& node) { return node.second.session; });
      return stays ? "a node stays after the end" : "";
    });
    rules_.open_checkpoint();
    require(fs::exists(folder_ / "result.json"), "there is no result");
    require(!schedule_.has_mirror ||
                (mirror_.sealed_steps() == rules_.saved_steps() && mirror_.has("result.json")),
            "the mirror lacks the end of the run");
    summary_.steps = timeline_.steps();
    summary_.fingerprint = timeline_.fingerprint();
    return summary_;
  }

  /// Stopwatches sometimes jump, so that actors end their slices.
  Timeline::Time read_stopwatch() {
    if (timeline_.chance(0.02)) stopwatch_lead_ += Timeline::span(slice_seconds);
    return timeline_.now() + stopwatch_lead_;
  }

  float step_env() {
    if (acting_ && (acting_->broken || std::exchange(acting_->throws, false)))
      fail("the simulation broke it");
    return pays_ ? 1 : 0;
  }

  bool strike_disk(bool renames) {
    if (saving_ && renames) rules_.open_checkpoint();
    return saving_ && timeline_.seconds() < disk_fails_until_ && timeline_.chance(0.2);
  }

 private:
  struct Node {
    std::string name;
    Session* session = nullptr;
    std::optional<Run> run = {};
    int64_t starts = 0;
    double down_until = 0;
    double frozen_until = 0;
    double hang_seconds = 0;
    bool struck = false;
    bool leaving = false;
    bool throws = false;
    bool broken = false;
  };

  /// `lacking` says what is still awaited.
  void run_until(const std::function<std::string()>& lacking) {
    for (const double deadline = timeline_.seconds() + patience_seconds; !lacking().empty(); timeline_.step())
      require(timeline_.seconds() < deadline, "{} s without a fault, and {}", patience_seconds, lacking());
  }

  NodeEntry entry_of(const std::string& name) const {
    return schedule_.unlisted_learners.contains(name) ? Nodes::unlisted(name, Address{name, 7001})
                                                      : spec_->config().nodes[name];
  }

  size_t sound_workers() const {
    size_t workers = 0;
    for (const auto& [name, node] : nodes_) workers += node.broken ? 0 : spec_->on(entry_of(name)).workers;
    return spec_->plan.samples() ? workers : 0;
  }

  // Steps.

  double delay(const Session& session, const Message& message) {
    if (message.match_elements<Sample>() || message.match_elements<Draw>() ||
        message.match_elements<Evaluate>()) {
      return timeline_.rng.uniform(0, 2 * schedule_.work_seconds) +
             std::exchange(nodes_.at(session.node).hang_seconds, 0);
    }
    const bool is_slow = message.match_elements<Checkpoint>() || message.match_elements<Recall>();
    return timeline_.rng.uniform(0, is_slow ? 0.5 : timeline_.chance(0.02) ? 0.05 : 0.001);
  }

  void before(const Session& session, caf::actor_id actor, const Message& message) {
    acting_ = &nodes_.at(session.node);
    saving_ = message.match_elements<Checkpoint>();
    if (message.match_elements<Halt>())
      summary_.regroupings +=
          halts_.emplace(session.attempt, message.get_as<Halt>(0).generation).second ? 1 : 0;
    if (timeline_.traced() && !message.match_elements<Tick>()) {
      const std::type_info* type = message.type(0).second;
      timeline_.trace(session.node, fmt::format("  actor {} takes {}", actor,
                                                type ? boost::core::demangle(type->name()) : "a signal"));
    }
    rules_.on_message(session, actor, message);
  }

  void after() {
    acting_ = nullptr;
    if (std::exchange(saving_, false)) rules_.open_checkpoint();
  }

  // Sessions.

  void start_later(Node& node, double seconds) {
    timeline_.after(seconds, [this, &node, serial = ++node.starts] {
      if (serial != node.starts || finished_) return;
      const bool is_head = node.name == "head";
      const bool is_down = timeline_.seconds() < std::max(node.down_until, node.frozen_until);
      if (is_down || (!is_head && !answer(node, "head")))
        return start_later(node, timeline_.rng.uniform(0.05, 0.2));
      Session& session =
          sessions_.emplace_back(timeline_, hooks_, node.name, static_cast<uint32_t>(sessions_.size() + 1));
      node.session = &session;
      timeline_.trace(node.name, fmt::format("begins session {}", session.number));
      session.act([&] { is_head ? lead(node, session) : follow(node, session); });
    });
  }

  void lead(Node& node, Session& session) {
    session.attempt = session.number;
    consult_mirror(MirrorSettings(spec_->config()), folder_, /*resumes=*/true, log_of(node));
    if (std::exchange(wiped_, false)) rules_.on_restored(mirror_.sealed_steps());
    rules_.on_attempt(session);
    Trainer::Options options{folder_, Start::resume, log_of(node)};
    options.on_report = [this, &session](const Report& report) { rules_.on_report(session, report); };
    Run::Hooks hooks;
    hooks.on_end = [this, &node, &session] { session.after(0, [this, &node] { on_run_ended(node); }); };
    hooks.on_update = watcher_of(session);
    hooks.on_saved = [this](int64_t serial, const std::string&) {
      rules_.set_paused(pauses_ > 0 && serial == saves_asked_);
    };
    session.manager =
        node.run.emplace(session.system(), spec_, options, hooks, Provisions{{}, {}, {}, pauses_ > 0})
            .manager();
    if (pauses_ > 0) rules_.set_paused(true);
  }

  void on_run_ended(Node& head) {
    const auto [result, roll_back] = head.run.value().wait();
    // A run that has been told to stop, or has reached its goal, ends with whatever then goes wrong.
    const bool may_fail = head.leaving || (pays_ && schedule_.ends_early);
    require(result.error.empty() || (may_fail && !result.error.starts_with("the coordinator")),
            "the run failed: {}", result.error);
    finished_ = !roll_back && result.stopped_by.ends_with("_return");
    summary_.rollbacks += roll_back ? 1 : 0;
    on_parted(head, roll_back ? "it goes back to the last checkpoint" : "stopped by " + result.stopped_by);
  }

  void follow(Node& node, Session& session) {
    const auto dial = [this, &node, &session](const std::string& name, const std::string& address) {
      require(address == entry_of(name).address.value().text(), "{} is to be dialled at {}", name, address);
      session.after(3 * network_.latency(), [this, &node, name] { call(node, name); });
    };
    const auto on_end = [this, &node, &session](const Parting& parting) {
      session.after(network_.latency(),
                    [this, &node, why = parting.farewell.reason] { on_parted(node, why); });
    };
    session.attempt = nodes_.at("head").session->attempt;
    session.manager =
        spawn_node_manager(session.system(), spec_, entry_of(node.name), spawn_courier(session.system()),
                           {log_of(node), dial, on_end, {}, watcher_of(session)});
    call(node, "head");
  }

  /// The session that a call would reach.
  Session* answer(const Node& caller, const std::string& name) const {
    Session* called = nodes_.at(name).session;
    return called && !called->frozen() && network_.connects(caller.name, name) ? called : nullptr;
  }

  void call(const Node& caller, const std::string& name) {
    Session& session = *caller.session;
    if (Session* called = answer(caller, name))
      return caf::anon_send(session.manager, Dialled{name, network_.link(session, *called)});
    session.after(nodes_.at(name).session ? Schedule::timeout_seconds : 0, [&session, name] {
      caf::anon_send(session.manager, Unreached{name, "no answer from " + name});
    });
  }

  void on_parted(Node& node, const std::string& why) {
    require(!schedule_.gentle || node.struck || pays_, "{} restarts for another node's fault: {}", node.name,
            why);
    timeline_.trace(node.name, "ends its session: " + why);
    stop(node, true);
  }

  void stop(Node& node, bool announced) {
    if (Session* session = std::exchange(node.session, nullptr)) {
      network_.close_all(*session, announced);
      session->end();
    }
    node.run.reset();
    node.leaving = false;
    rules_.watch_anew();
    start_later(node, timeline_.rng.uniform(0, 0.2));
  }

  Log log_of(const Node& node) const {
    return [this, &node](Severity, const std::string& text) { timeline_.trace(node.name, "logs: " + text); };
  }

  decltype(Workplace::on_update) watcher_of(const Session& session) {
    return [this, &session](const UpdatePath& path, int64_t generation) {
      rules_.on_update(session, path, generation);
    };
  }

  // Faults.

  void strike(const Fault& fault) {
    if (finished_) return;
    ++summary_.faults;
    timeline_.trace(fault.node, fault.text());
    Node& node = nodes_.at(fault.node);
    node.struck = true;
    const double end = timeline_.seconds() + fault.seconds;
    switch (fault.kind) {
      case Kind::leave:
        return node.down_until = end, leave(node);
      case Kind::kill:
      case Kind::power_cut:
        return node.down_until = end, stop(node, fault.kind == Kind::kill);
      case Kind::freeze:
        return freeze(node, fault.seconds);
      case Kind::cut_off:
      case Kind::separate:
        return network_.part(fault.node, fault.other, fault.seconds);
      case Kind::delay:
        return network_.slow_down(fault.node, fault.seconds);
      case Kind::hang:
        node.hang_seconds = 2 * fault.seconds;
        return;
      case Kind::throw_once:
        node.throws = true;
        return;
      case Kind::break_envs:
        node.broken = true;
        return;
      case Kind::disk_errors:
        disk_fails_until_ = end;
        return;
      case Kind::wipe:
        node.down_until = end;
        stop(node, true);
        wiped_ = true;
        fs::remove_all(folder_);
        return;
      case Kind::outage:
        return mirror_.fail_for(fault.seconds);
      case Kind::pause:
        return pause(fault.seconds);
      case Kind::change:
        return order(Reopen{});
    }
  }

  /// As `Steering` would.
  template <class Order>
  void order(Order message) {
    if (Node& head = nodes_.at("head"); head.session)
      head.session->act([&] { caf::anon_send(head.run.value().coordinator(), message); });
  }

  void pause(double seconds) {
    ++pauses_;
    order(Hold{true});
    order(SaveNow{++saves_asked_});
    timeline_.after(seconds, [this] {
      if (--pauses_ > 0) return;
      rules_.set_paused(false);
      order(Hold{false});
    });
  }

  static void leave(Node& node) {
    if (!node.session) return;
    node.leaving = true;
    node.session->after(
        0, [&node] { node.run ? node.run->interrupt() : caf::anon_send(node.session->manager, Leave{}); });
  }

  void freeze(Node& node, double seconds) {
    node.frozen_until = timeline_.seconds() + seconds;
    if (!node.session) return;
    node.session->set_frozen(true);
    timeline_.after(seconds, [session = node.session] { session->set_frozen(false); });
  }

  Timeline timeline_;
  Schedule schedule_;
  std::shared_ptr<const RunSpec> spec_;
  fs::path folder_;
  Network network_;
  Rules rules_;
  MirrorWatch mirror_;
  Session::Hooks hooks_;
  std::map<std::string, Node> nodes_;
  std::deque<Session> sessions_;
  std::set<std::pair<uint32_t, int64_t>> halts_;
  Summary summary_;
  Node* acting_ = nullptr;
  Timeline::Time::duration stopwatch_lead_{};
  double disk_fails_until_ = 0;
  int64_t pauses_ = 0;
  int64_t saves_asked_ = 0;
  bool wiped_ = false;
  bool saving_ = false;
  bool pays_ = false;  ///< Whether episodes reach the run's goal.
  bool finished_ = false;
};

}  // namespace

Summary simulate(uint64_t seed, const fs::path& folder, bool traced) {
  static Cluster* cluster = nullptr;
  Stopwatch::now = [] { return cluster ? cluster->read_stopwatch() : Timeline::Time(); };
  on_env_step = [] { return cluster ? cluster->step_env() : 0; };
  cluster = new Cluster(seed, folder, traced);
  disk_fails = [](bool renames) { return cluster->strike_disk(renames); };
  return cluster->run();
}

}  // namespace troupe::simulation
