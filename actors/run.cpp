#include <troupe/actors.hpp>

#include "actors/embedding/handover.hpp"
#include "core/envs/adapter.hpp"
#include "core/offline/loading.hpp"
#include "core/run/first_weights.hpp"
#include "core/run/inheritance.hpp"
#include "core/run/preflight.hpp"

namespace troupe {
namespace {

/// The first value counts: an actor's own last word, or else its death.
template <class T>
class Slot {
 public:
  std::shared_future<T> future() { return promise_.get_future(); }

  void set(T value) {
    std::call_once(once_, [&] { promise_.set_value(std::move(value)); });
  }

 private:
  std::promise<T> promise_;
  std::once_flag once_;
};

}  // namespace

Run::Run(caf::actor_system& system, const std::shared_ptr<const RunSpec>& given,
         const Trainer::Options& options, const Hooks& hooks, Provisions provisions) {
  const fs::path resumed = options.start == Start::resume ? options.folder : fs::path();
  const auto spec = provisions.has_inherited ? given : inherit(given, resumed, options.log);
  const NodeEntry& node = spec->config().nodes.head();
  check_machine(*spec, node);
  if (spec->plan.data_set()) provisions.data_set = load_offline_data(*spec, options.log);
  const auto take_first_weights = [&] {
    std::vector<Batch> loaded =
        std::exchange(provisions.first_weights, load_first_weights(*spec, options.log));
    for (size_t p = 0; p < loaded.size(); ++p) {
      if (!loaded[p].empty()) provisions.first_weights.at(p) = std::move(loaded[p]);
    }
  };
  if (options.start == Start::fresh) take_first_weights();
  const auto folder = std::make_shared<RunFolder>(options.folder, *spec, options.start, options.log);
  folder_ = folder->folder();
  provisions.checkpoint = folder->take_checkpoint();
  if (options.start == Start::resume && !provisions.checkpoint) take_first_weights();

  const auto* adapter = dynamic_cast<const EnvAdapter*>(spec->config().env.factory.get());
  const std::string place = hooks.place.empty() ? Handover::place_of(options.folder) : hooks.place;
  if (adapter) adapter->begin_run(spec, place, options.start == Start::fresh);

  const auto ending = std::make_shared<Slot<Ending>>();
  const auto stragglers = std::make_shared<Slot<bool>>();
  ending_ = ending->future();
  stragglers_ = stragglers->future();
  const CourierActor courier = spawn_courier(system);
  coordinator_ = spawn_coordinator(system, {spec, courier, {}}, folder, provisions,
                                   {options.log, options.on_report, options.on_headline, hooks.on_status,
                                    hooks.on_saved, [ending](const Ending& own) { ending->set(own); },
                                    [spec, adapter] { return adapter ? adapter->end_run() : Metrics(); },
                                    hooks.on_copied, options.on_episode});
  manager_ =
      spawn_node_manager(system, spec, node, courier,
                         {options.log,
                          {},
                          [stragglers](const Parting& parting) { stragglers->set(parting.stragglers); },
                          {},
                          hooks.on_update,
                          options.threads});
  caf::anon_send(manager_, Greeting{node.name, courier, coordinator_});

  manager_->attach_functor([stragglers] { stragglers->set(true); });
  coordinator_->attach_functor([ending, &system, on_end = hooks.on_end](const caf::error& reason) {
    Ending death;
    death.result.stopped_by = "error";
    death.result.error = "the coordinator failed: " + reason_text(system, reason);
    ending->set(std::move(death));
    if (on_end) on_end();
  });
}

}  // namespace troupe
