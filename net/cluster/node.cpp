#include "net/cluster/node.hpp"

#include <condition_variable>
#include <deque>

#include <sys/socket.h>
#include <troupe/actors.hpp>
#include <unistd.h>

#include "actors/embedding/steering.hpp"
#include "core/envs/adapter.hpp"
#include "core/run/preflight.hpp"
#include "core/support/backoff.hpp"
#include "net/cluster/agreement.hpp"
#include "net/cluster/applicant.hpp"
#include "net/cluster/control_desk.hpp"
#include "net/cluster/linked_system.hpp"
#include "net/cluster/same_envs.hpp"
#include "net/cluster/switchboard.hpp"
#include "net/http/status_board.hpp"

namespace troupe::net {
namespace {

constexpr double most_backoff_seconds = 10;
constexpr double most_call_seconds = 10;

}  // namespace

class Node::Sessions {
 public:
  Sessions(const std::shared_ptr<const RunSpec>& spec, const NodeEntry& node, const Secret& secret,
           Trainer::Options options, const std::optional<Address>& head)
      : steering_(std::make_shared<Steering>(spec, node, std::move(options))),
        own_(steering_->spec()),
        spec_(own_),
        config_(own_->config()),
        node_(node),
        head_address_(head.value_or(config_.nodes.head().address.value())),
        settings_(shared_settings(*spec_)),
        applicant_(own_, node),
        log_(steering_->log()),
        board_(config_.cluster.stall_seconds),
        desk_(steering_, log_),
        switchboard_(secret, config_.cluster.tls, config_.cluster.encrypt, config_.cluster.timeout_seconds,
                     log_) {
    check_machine(*spec_, node_, log_);
    if (node_.has(Role::coordinator)) env_sample_ = sample_for_nodes(*spec_);
    if (node_.bind) {
      switchboard_.listen(*node_.bind, {[this](const Hello& hello) { return decide(hello); },
                                        [this](int descriptor) { take_link(descriptor); }});
    }
    if (node_.has(Role::coordinator) && !config_.cluster.http.empty())
      http_.emplace(*Address::parse(config_.cluster.http),
                    [this](std::string_view path) { return board_.page(path); });
  }

  Outcome run() { return node_.has(Role::coordinator) ? lead() : follow(); }

  Steering& steering() const { return *steering_; }

  void interrupt() {
    steering_->interrupt();
    tell([this] { interrupted_ = true; });
  }

  bool responsive() {
    const std::scoped_lock lock(mutex_);
    return !open_.linked || since_tick_.seconds() < config_.learners.timeout_seconds;
  }

 private:
  /// The part of a session that callers are linked to. It takes hung actors to their end with it.
  class Session {
   public:
    explicit Session(Sessions& owner)
        : owner_(owner), linked_(std::make_unique<LinkedSystem>(owner.config_.cluster.timeout_seconds)) {}
    Session(const Session&) = delete;

    ~Session() {
      owner_.tell([this] { owner_.open_ = {}; });
      owner_.switchboard_.cut_links();
      // The system cannot be destroyed before its last actor ends, and a hung one may never.
      if (stragglers) std::thread([linked = std::move(linked_)] {}).detach();
    }

    LinkedSystem& linked() { return *linked_; }
    void open(const NodeManagerActor& host) {
      owner_.tell([&] { owner_.open_ = {linked_.get(), host}; });
      owner_.on_tick();
    }

    bool stragglers = false;

   private:
    Sessions& owner_;
    std::unique_ptr<LinkedSystem> linked_;
  };

  // The coordinator's node.

  Outcome lead() {
    for (Backoff backoff(most_backoff_seconds);;) {
      const auto [ending, stragglers, was_steered] = coordinate();
      if (!ending.roll_back) return {ending.result, false};
      if (stragglers) return {std::nullopt, true};
      board_.post("going back to the last checkpoint");
      if (!was_steered) rest(backoff.next());
    }
  }

  Steering::Outcome coordinate() {
    Session session(*this);
    session.open(
        steering_->start(session.linked().system(), [this](const RunStatus& status) { on_status(status); }));
    Steering::Outcome outcome = steering_->await_run().value();
    session.stragglers = outcome.stragglers;
    return outcome;
  }

  void on_status(const RunStatus& status) {
    on_tick();
    board_.post(status);
    if (status.state.starts_with("waiting")) say(status.state);
    if (status.state == "training") said_.clear();
  }

  // The other nodes.

  Outcome follow() {
    const NodeEntry& head = config_.nodes.head();
    Backoff backoff(most_backoff_seconds);
    double alone = 0;
    Stopwatch since_counted;
    // No more is counted than the wait can have taken, since the process may have been suspended.
    const auto count = [&](double most) { alone += std::min(since_counted.lap(), most); };
    const auto pause = [&](double seconds) { count(most_call_seconds), rest(seconds), count(seconds); };
    SharedSettings refused;
    for (std::string problem; !interrupted_;) {
      if (alone > config_.cluster.patience_seconds)
        fail<OutOfPatience>("gave up on joining the run after {} s: {}", config_.cluster.patience_seconds,
                            problem);
      int descriptor = -1;
      bool has_settings = false;
      try {
        take_settings();
        has_settings = true;
        descriptor = call(head.name, head_address_).descriptor;
      } catch (const Refusal&) {
        // A setting may have been changed between the two calls.
        if (!has_settings || std::exchange(refused, settings_) == settings_) throw;
        continue;
      } catch (const Error& error) {
        say(problem = error.what());
        pause(std::min(0.1 + alone / 10, 1.0));
        continue;
      }
      const Parting parting = take_part(descriptor);
      if (parting.farewell.then == Farewell::Then::fail && !interrupted_)
        return {{}, false, parting.farewell.reason};
      say(problem = parting.farewell.reason);
      if (parting.farewell.then == Farewell::Then::finish || interrupted_) break;
      if (parting.stragglers) return {std::nullopt, true};
      pause(parting.took_part ? 0 : backoff.next());
      if (parting.took_part) alone = 0;
    }
    return {};
  }

  Parting take_part(int descriptor) {
    Session session(*this);
    caf::actor_system& system = session.linked().system();
    if (const auto* adapter = dynamic_cast<const EnvAdapter*>(spec_->config().env.factory.get()))
      adapter->begin_run(spec_, steering_->place(), /*fresh=*/false);
    using Wanted = std::pair<std::string, std::string>;
    std::deque<Wanted> to_dial;
    std::optional<Parting> parting;
    const auto on_end = [&](const Parting& how) { tell([&] { parting = parting.value_or(how); }); };
    const NodeManagerActor host =
        spawn_node_manager(system, spec_, node_, spawn_courier(system),
                           {log_,
                            [&](const std::string& name, const std::string& address) {
                              tell([&] { to_dial.emplace_back(name, address); });
                            },
                            on_end, [this] { on_tick(); }});
    bool gone = false;
    host->attach_functor([&] { tell([&] { gone = true; }); });
    session.open(host);

    const auto link = [&](const std::string& name, const std::function<int()>& connect) {
      try {
        caf::anon_send(host, Dialled{name, session.linked().connect(connect())});
      } catch (const Error& error) {
        caf::anon_send(host, Unreached{name, error.what()});
      }
    };
    link(config_.nodes.head().name, [&] { return descriptor; });
    say("linked to " + config_.nodes.head().name);
    for (bool leaving = false;;) {
      std::optional<Wanted> wanted;
      const bool over = await([&] { return gone || !to_dial.empty() || interrupted_ != leaving; },
                              [&] {
                                if (!to_dial.empty()) wanted = to_dial.front(), to_dial.pop_front();
                                return gone;
                              });
      if (over) break;
      if (wanted) {
        // This machine may know a listed node by an address of its own.
        const std::string& name = wanted->first;
        const auto address =
            config_.nodes.lists(name) ? config_.nodes[name].address : Address::parse(wanted->second);
        link(name, [&] { return call(name, address.value_or(Address())).descriptor; });
      }
      if (interrupted_ && !std::exchange(leaving, true)) caf::anon_send(host, Leave{});
    }
    const Parting how = parting.value_or(Parting{{Farewell::Then::rejoin, "its host failed"}, false, true});
    session.stragglers = how.stragglers;
    return how;
  }

  void take_settings() {
    spec_ = applicant_.prepare([this](const char* purpose) {
      return call(config_.nodes.head().name, head_address_, purpose).answer;
    });
    tell([this] { settings_ = shared_settings(*spec_); });
  }

  Switchboard::Call call(const std::string& name, const Address& address, const char* purpose = "link") {
    try {
      return switchboard_.call(address, {purpose, node_.name, name, settings_, applicant_.objections()});
    } catch (const Refusal& refusal) {
      fail<Refusal>("cannot join {} at {}: {}", name, address.text(), refusal.what());
    } catch (const Error& error) {
      fail("waiting for {} at {}: {}", name, address.text(), error.what());
    }
  }

  // Callers, on the switchboard's thread.

  Reply decide(const Hello& hello) {
    if (hello.to.empty() ? !node_.has(Role::coordinator) : hello.to != node_.name) {
      return {Reply::Verdict::never, fmt::format("the node at that address is {}, not {:.200}", node_.name,
                                                 hello.to.empty() ? "the coordinator's" : hello.to)};
    }
    if (hello.purpose == "status") return {Reply::Verdict::answer, board_.json()};
    if (hello.purpose != "link" && node_.has(Role::coordinator)) return answer_as_coordinator(hello);
    const std::scoped_lock lock(mutex_);
    const SharedSettings own = node_.has(Role::coordinator) ? shared_settings(*steering_->spec()) : settings_;
    if (const std::string text = differences(node_.name, own, hello.from, hello.settings); !text.empty())
      return {Reply::Verdict::never, "the configs differ: " + text};
    if (!hello.words.empty()) return {Reply::Verdict::never, hello.words.front()};
    return open_.linked ? Reply{Reply::Verdict::link, ""} : Reply{Reply::Verdict::later, "it is not ready"};
  }

  Reply answer_as_coordinator(const Hello& hello) {
    if (hello.purpose == "settings") return {Reply::Verdict::answer, offered_settings(*steering_->spec())};
    if (hello.purpose == "config") return {Reply::Verdict::answer, config_for_joining(*steering_->spec())};
    if (hello.purpose == "environment") return {Reply::Verdict::answer, env_sample_};
    if (hello.purpose == "order") return desk_.take(hello.words);
    if (hello.purpose == "outcome" && !hello.words.empty()) return desk_.outcome(hello.words.front());
    return {Reply::Verdict::never, fmt::format("it takes no call for {:.100}", hello.purpose)};
  }

  void take_link(int descriptor) {
    const std::scoped_lock lock(mutex_);
    if (open_.linked) return open_.linked->accept(descriptor, open_.host);
    ::shutdown(descriptor, SHUT_RDWR);
    ::close(descriptor);
  }

  // Between threads.

  void on_tick() {
    const std::scoped_lock lock(mutex_);
    since_tick_.lap();
  }

  /// Logs a state when it changes.
  void say(const std::string& state) {
    if (state.empty() || std::exchange(said_, state) == state) return;
    if (!node_.has(Role::coordinator)) board_.post(state);
    log_(Severity::info, state);
  }

  void tell(const std::function<void()>& change) {
    const std::scoped_lock lock(mutex_);
    change();
    changed_.notify_all();
  }

  /// Waits for a condition, and calls `then` before anything can change again.
  bool await(
      const std::function<bool()>& condition, const std::function<bool()>& then = [] { return true; }) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, condition);
    return then();
  }

  void rest(double seconds) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, std::chrono::duration<double>(seconds), [this] { return interrupted_.load(); });
  }

  std::shared_ptr<Steering> steering_;
  std::shared_ptr<const RunSpec> own_;
  std::shared_ptr<const RunSpec> spec_;  ///< With the coordinator's settings.
  const Config& config_;
  NodeEntry node_;
  Address head_address_;
  SharedSettings settings_;
  Applicant applicant_;
  std::string env_sample_;
  Log log_;
  StatusBoard board_;
  std::string said_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::atomic<bool> interrupted_ = false;
  Stopwatch since_tick_;
  struct {
    LinkedSystem* linked = nullptr;
    NodeManagerActor host;
  } open_;

  // Last, since their threads use the rest.
  ControlDesk desk_;
  Switchboard switchboard_;
  std::optional<HttpServer> http_;
};

Node::Node(const std::shared_ptr<const RunSpec>& spec, const NodeEntry& node, const Secret& secret,
           Trainer::Options options, const std::optional<Address>& head)
    : sessions_(std::make_unique<Sessions>(spec, node, secret, std::move(options), head)) {}

Node::~Node() = default;

Steering& Node::steering() const {
  return sessions_->steering();
}

Node::Outcome Node::run() {
  return sessions_->run();
}

void Node::interrupt() {
  sessions_->interrupt();
}

bool Node::responsive() const {
  return sessions_->responsive();
}

}  // namespace troupe::net
