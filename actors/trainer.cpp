#include "actors/trainer.hpp"

#include <future>
#include <thread>

#include "actors/coordinator/coordinator.hpp"
#include "core/offline/data_set.hpp"
#include "core/run/memory_estimate.hpp"
#include "core/run/saved_run.hpp"

namespace troupe {
namespace {

struct Ending {
  Result result;
  bool stragglers = false;
};

/// The first ending that is reported counts: the coordinator's own, or else its death.
class EndingSlot {
 public:
  std::shared_future<Ending> future() { return promise_.get_future(); }

  void set(Ending ending) {
    std::call_once(once_, [&] { promise_.set_value(std::move(ending)); });
  }

 private:
  std::promise<Ending> promise_;
  std::once_flag once_;
};

struct SchedulerConfig : caf::actor_system_config {
  SchedulerConfig() { configure_scheduler(*this); }
};

}  // namespace

struct Trainer::Runtime {
  SchedulerConfig config;
  caf::actor_system system{config};
  CoordinatorActor coordinator;
  std::shared_future<Ending> ending;
};

Trainer::Trainer(const std::shared_ptr<const RunSpec>& spec, Options options) {
  check_memory(*spec);
  spec->check_devices();
  Provisions provisions;
  if (spec->plan.offline) provisions.data_set = load_offline_data(*spec, options.log);
  if (options.start == Start::fresh) provisions.first_weights = load_first_weights(*spec, options.log);
  const auto folder = std::make_shared<RunFolder>(options.folder, *spec, options.start, options.log);
  provisions.checkpoint = folder->take_checkpoint();
  if (options.start == Start::resume && !provisions.checkpoint)
    provisions.first_weights = load_first_weights(*spec, options.log);
  const auto slot = std::make_shared<EndingSlot>();
  runtime_ = std::make_unique<Runtime>();
  runtime_->ending = slot->future();
  const Host host{std::move(options.log), std::move(options.on_report), std::move(options.on_headline),
                  [slot](const Result& result, bool stragglers) { slot->set({result, stragglers}); }};
  caf::actor_system& system = runtime_->system;
  runtime_->coordinator = spawn_coordinator(system, spec, folder, provisions, host);
  runtime_->coordinator->attach_functor([slot, &system](const caf::error& reason) {
    Result result;
    result.stopped_by = "error";
    result.error = "the coordinator failed: " + reason_text(system, reason);
    slot->set({std::move(result), true});
  });
}

Trainer::~Trainer() {
  interrupt();
  // The actor system cannot be destroyed before its last actor ends, and a hung one may never.
  if (runtime_->ending.get().stragglers) std::thread([runtime = std::move(runtime_)] {}).detach();
}

void Trainer::interrupt() {
  caf::anon_send(runtime_->coordinator, Interrupt{});
}

const Result& Trainer::wait() {
  return runtime_->ending.get().result;
}

}  // namespace troupe
