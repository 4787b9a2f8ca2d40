#include "actors/gradient_worker.hpp"

#include "core/learning/update_path.hpp"

namespace troupe {
namespace {

class GradientWorker {
 public:
  using Handle = GradientActor;

  GradientWorker(Handle::pointer self, std::shared_ptr<const RunSpec> spec, ReplayActor shard)
      : self_(self),
        spec_(std::move(spec)),
        path_(*spec_, {}, 0, UpdatePath::Site::worker),
        shard_(std::move(shard)) {}

  Handle::behavior_type make_behavior() {
    return {
        [](const Ping& ping) { return answer_ping(ping); },
        [this](const Differentiate& task) {
          self_->send(shard_, path_.differentiate(task.fragment, task.weights));
        },
    };
  }

 private:
  Handle::pointer self_;
  std::shared_ptr<const RunSpec> spec_;
  UpdatePath path_;
  ReplayActor shard_;
};

}  // namespace

GradientActor spawn_gradient_worker(caf::actor_system& system, const std::shared_ptr<const RunSpec>& spec,
                                    const ReplayActor& shard) {
  return spawn_actor<GradientWorker>(system, Placement::own_thread, spec, shard);
}

}  // namespace troupe
