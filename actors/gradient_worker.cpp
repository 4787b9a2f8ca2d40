#include <troupe/actors.hpp>

#include "core/learner/update_path.hpp"

namespace troupe {
namespace {

class GradientWorker {
 public:
  using Handle = GradientActor;

  GradientWorker(Handle::pointer self, Workplace place, ReplayActor shard, const std::string& device)
      : self_(self),
        place_(std::move(place)),
        path_(*place_.spec, {}, 0, UpdatePath::Site::worker, device),
        shard_(std::move(shard)) {}

  Handle::behavior_type make_behavior() {
    return {
        [this](const Ping& ping) { return answer_ping(ping, vitals_); },
        [this](const Differentiate& task) { work(task); },
    };
  }

 private:
  void work(const Differentiate& task) {
    post(self_, place_.courier, task.shard ? task.shard : shard_,
         path_.differentiate(task.fragment, task.weights));
    vitals_.work += static_cast<double>(task.fragment.env_steps);
    vitals_.memory = bytes_of(task.weights);
  }

  Handle::pointer self_;
  Workplace place_;
  UpdatePath path_;
  ReplayActor shard_;
  Vitals vitals_;
};

}  // namespace

GradientActor spawn_gradient_worker(caf::actor_system& system, const Workplace& place,
                                    const ReplayActor& shard, const std::string& device) {
  return spawn_actor<GradientWorker>(system, Placement::own_thread, place, shard, device);
}

}  // namespace troupe
