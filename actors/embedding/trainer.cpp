// Where the host's threads meet the actors', and so the one file here that has locks.

#include <condition_variable>
#include <mutex>
#include <thread>

#include <troupe/actors.hpp>
#include <troupe/trainer.hpp>

#include "core/run/inheritance.hpp"

namespace troupe {
namespace {

auto duration_of(double seconds) {
  return std::chrono::duration<double>(std::clamp(seconds, 0.0, 1e9));
}

/// The threads that a run's actors compute on when each has its own, with one for the rest.
size_t threads_wanted(const RunSpec& spec) {
  const Config& config = spec.config();
  const NodePlan own = spec.on(config.nodes.head());
  return own.workers * (spec.plan.worker_gradients ? 2 : 1) + (own.central_inference ? 1 : 0) +
         own.learners * own.usable_learner_threads() + (spec.plan.synchronous ? 0 : spec.plan.shards()) +
         (config.evaluation.enabled ? config.evaluation.workers : 0) + 2;
}

struct OwnSystem {
  explicit OwnSystem(size_t pool) : settings(pool) {}

  struct Settings : caf::actor_system_config {
    explicit Settings(size_t pool) { configure_scheduler(*this, pool); }
  } settings;
  caf::actor_system system{settings};
};

/// Null for a run in the host's system.
std::unique_ptr<OwnSystem> make_system(const RunSpec& spec, const Trainer::Options& options) {
  const size_t wanted = threads_wanted(spec);
  const bool pooled = options.threads > 0 && options.threads < wanted;
  if (pooled && options.system) {
    fail<UsageError>(
        "in the host's actor system this run needs {} threads, and its budget is {}; raise that, or "
        "let it have a system of its own",
        wanted, options.threads);
  }
  if (pooled && spec.learner_threads() > 1)
    spec.config().refuse("learners.threads",
                         "actors that share {} threads cannot each have more; set learners.threads = 1",
                         options.threads);
  return options.system ? nullptr : std::make_unique<OwnSystem>(pooled ? options.threads : 0);
}

/// What the run's threads tell the host. It outlives a trainer that has given up on them.
struct Exchange {
  template <class Call>
  void call_host(Call call) {
    const std::scoped_lock lock(calling);
    if (!silenced) call();
  }

  template <class Change>
  void tell(Change change) {
    const std::scoped_lock lock(mutex);
    change();
    changed.notify_all();
  }

  void remember(const Report& report) {
    tell([&] {
      for (const auto& [name, value] : report.values()) {
        if (!std::isnan(value)) latest.set(name, value);
      }
    });
  }

  Trainer::Options options;
  std::timed_mutex calling;
  std::atomic<bool> silenced = false;

  std::mutex mutex;
  std::condition_variable changed;
  Report latest;
  int64_t saves_asked = 0;
  int64_t saves_done = 0;
  std::string save_error;
  bool ended = false;
};

Trainer::Options through(const std::shared_ptr<Exchange>& exchange) {
  Trainer::Options options = exchange->options;
  options.log = [exchange](Severity severity, const std::string& text) {
    exchange->call_host([&] { exchange->options.log(severity, text); });
  };
  options.on_report = [exchange](const Report& report) {
    exchange->remember(report);
    exchange->call_host([&] { exchange->options.on_report(report); });
  };
  options.on_headline = [exchange](const Report& report) {
    exchange->remember(report);
    exchange->call_host([&] { exchange->options.on_headline(report); });
  };
  return options;
}

Run::Hooks hooks_into(const std::shared_ptr<Exchange>& exchange) {
  Run::Hooks hooks;
  hooks.on_saved = [exchange](int64_t serial, const std::string& error) {
    exchange->tell([&] { exchange->saves_done = serial, exchange->save_error = error; });
  };
  hooks.on_end = [exchange] { exchange->tell([&] { exchange->ended = true; }); };
  return hooks;
}

}  // namespace

struct Trainer::Runtime {
  Runtime(const std::shared_ptr<const RunSpec>& given, const Options& options)
      : spec(inherit(given, options.start == Start::resume ? options.folder : fs::path(), options.log)),
        exchange([&] {
          auto made = std::make_shared<Exchange>();
          made->options = options;
          return made;
        }()),
        own(make_system(*spec, options)),
        run(own ? own->system : *options.system, spec, through(exchange), hooks_into(exchange)) {}

  std::shared_ptr<const RunSpec> spec;
  std::shared_ptr<Exchange> exchange;
  std::unique_ptr<OwnSystem> own;
  Run run;
};

Trainer::Trainer(const std::shared_ptr<const RunSpec>& spec, const Options& options)
    : runtime_(std::make_unique<Runtime>(spec, options)) {}

Trainer::~Trainer() {
  interrupt();
  const bool given_up = runtime_->exchange->silenced && !wait_for(0);
  if (!given_up) wait();
  // An actor system cannot be destroyed before its last actor ends, and a hung one may never.
  if ((given_up || runtime_->run.has_stragglers()) && runtime_->own)
    std::thread([runtime = std::move(runtime_)] {}).detach();
}

const std::shared_ptr<const RunSpec>& Trainer::spec() const {
  return runtime_->spec;
}

Report Trainer::latest() const {
  const std::scoped_lock lock(runtime_->exchange->mutex);
  return runtime_->exchange->latest;
}

void Trainer::subscribe(const caf::actor& subscriber) {
  // CAF would run an actor of another system on this one's threads.
  if (!subscriber || &subscriber->home_system() != runtime_->exchange->options.system)
    fail<UsageError>("a subscriber must be an actor of the system that the trainer was given");
  caf::anon_send(runtime_->run.coordinator(), Subscribe{caf::actor_cast<Subscriber>(subscriber)});
}

void Trainer::checkpoint(double seconds) {
  Exchange& exchange = *runtime_->exchange;
  std::unique_lock lock(exchange.mutex);
  const int64_t serial = ++exchange.saves_asked;
  caf::anon_send(runtime_->run.coordinator(), SaveNow{serial});
  if (!exchange.changed.wait_for(lock, duration_of(seconds),
                                 [&] { return exchange.saves_done >= serial || exchange.ended; }))
    fail("no checkpoint was saved within {} s", seconds);
  const std::string error =
      exchange.saves_done >= serial ? exchange.save_error : runtime_->run.wait().result.error;
  if (!error.empty()) fail("no checkpoint was saved: {}", error);
}

void Trainer::interrupt() {
  runtime_->run.interrupt();
}

const Result& Trainer::wait() {
  Exchange& exchange = *runtime_->exchange;
  std::unique_lock lock(exchange.mutex);
  exchange.changed.wait(lock, [&] { return exchange.ended; });
  return runtime_->run.wait().result;
}

std::optional<Result> Trainer::wait_for(double seconds) {
  Exchange& exchange = *runtime_->exchange;
  std::unique_lock lock(exchange.mutex);
  if (!exchange.changed.wait_for(lock, duration_of(seconds), [&] { return exchange.ended; }))
    return std::nullopt;
  return runtime_->run.wait().result;
}

std::optional<Result> Trainer::stop(double seconds) {
  interrupt();
  if (auto result = wait_for(seconds)) return result;
  runtime_->exchange->silenced = true;
  // A call that is under way gets a moment to return, unless it is what the run is stuck in.
  const std::unique_lock lock(runtime_->exchange->calling, std::chrono::milliseconds(100));
  return std::nullopt;
}

}  // namespace troupe
