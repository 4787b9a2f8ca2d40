#include "actors/replay_buffer.hpp"

#include "core/replay/replay_shard.hpp"

namespace troupe {
namespace {

class ReplayBuffer {
 public:
  using Handle = ReplayActor;

  ReplayBuffer(Handle::pointer self, std::shared_ptr<const RunSpec> spec, size_t index, LearnerActor learner,
               CoordinatorActor coordinator)
      : self_(self),
        spec_(std::move(spec)),
        index_(index),
        shard_(*spec_, index),
        learner_(std::move(learner)),
        coordinator_(std::move(coordinator)) {}

  Handle::behavior_type make_behavior() {
    return {
        [](const Ping& ping) { return answer_ping(ping); },
        [this](const Fragment& fragment) { take(fragment); },
        [this](const Feedback& feedback) { take(feedback); },
        [this](const StartShard& given) { start(given); },
        [this](const Pause& pause) { drain(pause); },
        [this](Resume) { enter(Mode::open); },
    };
  }

 private:
  enum class Mode : unsigned char { open, draining, paused };

  void take(const Fragment& fragment) {
    if (auto refusal = shard_.offer(fragment)) self_->send(coordinator_, std::move(*refusal));
    pump();
  }

  void take(const Feedback& feedback) {
    if (auto receipt = shard_.learned(feedback)) self_->send(coordinator_, std::move(*receipt));
    pump();
  }

  void start(const StartShard& given) {
    shard_.set_clock(given.clock);
    if (!given.data_set.empty()) shard_.hold(given.data_set);
    for (const Batch& state : given.states) shard_.absorb(state);
  }

  void drain(const Pause& pause) {
    if (pause.debt == Pause::Debt::forgiven) shard_.forgive();
    enter(Mode::draining);
  }

  void enter(Mode mode) {
    mode_ = mode;
    pump();
  }

  /// The learner is served before the coordinator, since it is the one that is waiting.
  void pump() {
    for (bool moved = true; moved;) {
      std::optional<Receipt> receipt = mode_ == Mode::open ? shard_.admit() : std::nullopt;
      std::optional<Draw> draw = shard_.draw();
      moved = receipt || draw;
      if (draw) self_->send(learner_, std::move(*draw));
      if (receipt) self_->send(coordinator_, std::move(*receipt));
    }
    if (mode_ == Mode::draining && shard_.settled()) {
      self_->send(coordinator_, ShardSaved{index_, shard_.state()});
      mode_ = Mode::paused;
    }
  }

  Handle::pointer self_;
  std::shared_ptr<const RunSpec> spec_;
  size_t index_;
  ReplayShard shard_;
  LearnerActor learner_;
  CoordinatorActor coordinator_;
  Mode mode_ = Mode::paused;
};

}  // namespace

ReplayActor spawn_replay_buffer(caf::actor_system& system, const std::shared_ptr<const RunSpec>& spec,
                                size_t index, const LearnerActor& learner,
                                const CoordinatorActor& coordinator) {
  // In a synchronous run nothing else works while the shard does, so a thread would only add wake-ups.
  const Placement placement = spec->plan.synchronous ? Placement::shared : Placement::own_thread;
  return spawn_actor<ReplayBuffer>(system, placement, spec, index, learner, coordinator);
}

}  // namespace troupe
