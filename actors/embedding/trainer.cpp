#include <thread>

#include <troupe/trainer.hpp>

#include "actors/embedding/steering.hpp"

namespace troupe {
namespace {

struct OwnSystem {
  explicit OwnSystem(size_t pool) : settings(pool) {}

  struct Settings : caf::actor_system_config {
    explicit Settings(size_t pool) { configure_scheduler(*this, pool); }
  } settings;
  caf::actor_system system{settings};
};

/// Null for a run in the host's system.
std::unique_ptr<OwnSystem> make_system(const RunSpec& spec, const Trainer::Options& options) {
  const CorePlan cores = plan_cores(spec, spec.config().nodes.head(), options.threads);
  const size_t wanted = cores.all_threads;
  const bool pooled = options.threads > 0 && options.threads < wanted;
  if (pooled && options.system) {
    fail<UsageError>(
        "in the host's actor system this run needs {} threads, and its budget is {}; raise that, or "
        "let it have a system of its own",
        wanted, options.threads);
  }
  if (pooled && cores.learner_threads > 1)
    spec.config().refuse("learners.threads",
                         "actors that share {} threads cannot each have more; set learners.threads = 1",
                         options.threads);
  return options.system ? nullptr : std::make_unique<OwnSystem>(pooled ? options.threads : 0);
}

/// A run with every actor in this process.
class LocalRuntime final : public TrainerRuntime {
 public:
  LocalRuntime(const std::shared_ptr<const RunSpec>& spec, const Trainer::Options& options)
      : steering_(std::make_shared<Steering>(spec, spec->config().nodes.head(), options)),
        own_(make_system(*steering_->spec(), options)),
        system_(own_ ? own_->system : *options.system) {
    steering_->start(system_);
    leader_ = std::thread([this] { lead(); });
  }
  LocalRuntime(const LocalRuntime&) = delete;

  ~LocalRuntime() override {
    const bool given_up = !steering_->result(0);
    steering_->abandon();
    leader_.join();
    steering_->abandon();
    // An actor system cannot be destroyed before its last actor ends, and a hung one may never.
    if ((given_up || stragglers_) && own_) std::thread([own = std::move(own_)] {}).detach();
  }

  Steering& steering() const override { return *steering_; }

 private:
  void lead() try {
    while (const auto outcome = steering_->await_run()) {
      stragglers_ = stragglers_ || outcome->stragglers;
      if (!outcome->ending.roll_back) return steering_->end(outcome->ending.result);
      steering_->start(system_);
    }
  } catch (const std::exception& error) {
    steering_->end({steering_->latest(), "error", "", error.what()});
  }

  std::shared_ptr<Steering> steering_;
  std::unique_ptr<OwnSystem> own_;
  caf::actor_system& system_;
  bool stragglers_ = false;
  std::thread leader_;
};

}  // namespace

Trainer::Trainer(const std::shared_ptr<const RunSpec>& spec, const Options& options)
    : runtime_(std::make_unique<LocalRuntime>(spec, options)) {}

Trainer::Trainer(std::unique_ptr<TrainerRuntime> runtime) : runtime_(std::move(runtime)) {}

Trainer::~Trainer() {
  interrupt();
  if (!runtime_->steering().silenced()) wait();
}

const std::shared_ptr<const RunSpec>& Trainer::spec() const {
  return runtime_->steering().spec();
}

Report Trainer::latest() const {
  return runtime_->steering().latest();
}

void Trainer::subscribe(const caf::actor& subscriber) {
  runtime_->steering().subscribe(subscriber);
}

void Trainer::checkpoint(double seconds) {
  runtime_->steering().checkpoint(seconds);
}

void Trainer::pause(double seconds) {
  runtime_->steering().hold(true);
  checkpoint(seconds);
}

void Trainer::resume() {
  runtime_->steering().hold(false);
}

void Trainer::change(const std::vector<std::string>& settings, double seconds) {
  runtime_->steering().change(settings, seconds);
}

void Trainer::load_weights(const fs::path& run, double seconds) {
  runtime_->steering().load_weights(run, seconds);
}

void Trainer::export_policy(const fs::path& file, double seconds, const std::string& policy) {
  runtime_->steering().export_policy(file, seconds, policy);
}

void Trainer::interrupt() {
  runtime_->interrupt();
}

const Result& Trainer::wait() {
  while (true) {
    if (const Result* result = runtime_->steering().result(infinity)) return *result;
  }
}

std::optional<Result> Trainer::wait_for(double seconds) {
  const Result* result = runtime_->steering().result(seconds);
  return result ? std::optional(*result) : std::nullopt;
}

std::optional<Result> Trainer::stop(double seconds) {
  interrupt();
  auto result = wait_for(seconds);
  if (!result) runtime_->steering().silence();
  return result;
}

}  // namespace troupe
