#include "actors/trainer.hpp"

#include <thread>

#include "actors/run.hpp"

namespace troupe {
namespace {

struct SchedulerConfig : caf::actor_system_config {
  SchedulerConfig() { configure_scheduler(*this); }
};

}  // namespace

struct Trainer::Runtime {
  Runtime(const std::shared_ptr<const RunSpec>& spec, const Options& options) : run(system, spec, options) {}

  SchedulerConfig config;
  caf::actor_system system{config};
  Run run;
};

Trainer::Trainer(const std::shared_ptr<const RunSpec>& spec, const Options& options)
    : runtime_(std::make_unique<Runtime>(spec, options)) {}

Trainer::~Trainer() {
  interrupt();
  wait();
  // The actor system cannot be destroyed before its last actor ends, and a hung one may never.
  if (runtime_->run.has_stragglers()) std::thread([runtime = std::move(runtime_)] {}).detach();
}

void Trainer::interrupt() {
  runtime_->run.interrupt();
}

const Result& Trainer::wait() {
  return runtime_->run.wait().result;
}

}  // namespace troupe
