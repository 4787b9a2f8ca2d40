#include "actors/embedding/host_env.hpp"

#include "core/rollout/fragment_source.hpp"

namespace troupe {
namespace {

/// Enough for any `stop.window` that is in use, while a stalled run's memory stays bounded.
constexpr size_t most_dropped_episodes = 100'000;

class HostSource final : public FragmentSource {
 public:
  explicit HostSource(Handover& handover) : handover_(handover) { handover_.count_worker(1); }
  HostSource(const HostSource&) = delete;
  ~HostSource() override { handover_.count_worker(-1); }

  void begin(const Credit& credit, const Weights& weights) override {
    credit_ = credit;
    handover_.publish(weights);
  }

  /// It waits only briefly, since it may be sharing its thread with the learner.
  bool advance(double seconds) override { return (fragment_ = handover_.take(seconds / 10)).has_value(); }

  Fragment finish() override {
    fragment_.value().credit = credit_;
    return *std::exchange(fragment_, std::nullopt);
  }

 private:
  Handover& handover_;
  Credit credit_;
  std::optional<Fragment> fragment_;
};

const bool registered = Registry<EnvAdapter>::add<HostAdapter>(
    EnvAdapter::host, "The entities of a program that embeds Troupe, through a Driver.");

}  // namespace

void Handover::clear() {
  const std::scoped_lock lock(mutex_);
  queue_.clear();
  dropped_ = {};
  weights_.reset();
}

size_t Handover::next_driver() {
  const std::scoped_lock lock(mutex_);
  return drivers_++;
}

void Handover::give(Fragment fragment) {
  std::unique_lock lock(mutex_);
  if (when_full == "wait") changed_.wait(lock, [this] { return queue_.size() < capacity || workers_ == 0; });
  queue_.push_back(std::move(fragment));
  changed_.notify_all();
  if (queue_.size() <= capacity) return;
  // Its episodes were played all the same, so their returns still count.
  const auto loser = when_full == "drop_newest" ? queue_.end() - 1 : queue_.begin();
  dropped_.metrics.merge(loser->metrics);
  dropped_.metrics.sum("env_steps_dropped", static_cast<double>(loser->env_steps));
  if (dropped_.episodes.size() < most_dropped_episodes)
    dropped_.episodes.insert(dropped_.episodes.end(), loser->episodes.begin(), loser->episodes.end());
  queue_.erase(loser);
}

size_t Handover::queued() {
  const std::scoped_lock lock(mutex_);
  return queue_.size();
}

std::optional<Weights> Handover::weights(double seconds) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, std::chrono::duration<double>(seconds), [this] { return weights_.has_value(); });
  return weights_;
}

void Handover::count_worker(int change) {
  const std::scoped_lock lock(mutex_);
  workers_ += change;
  changed_.notify_all();
}

void Handover::publish(const Weights& weights) {
  const std::scoped_lock lock(mutex_);
  weights_ = weights;
  changed_.notify_all();
}

std::optional<Fragment> Handover::take(double seconds) {
  std::unique_lock lock(mutex_);
  if (!changed_.wait_for(lock, std::chrono::duration<double>(seconds), [this] { return !queue_.empty(); }))
    return std::nullopt;
  Fragment fragment = std::move(queue_.front());
  queue_.pop_front();
  changed_.notify_all();
  const Fragment dropped = std::exchange(dropped_, {});
  fragment.metrics.merge(dropped.metrics);
  fragment.episodes.insert(fragment.episodes.begin(), dropped.episodes.begin(), dropped.episodes.end());
  return fragment;
}

void HostAdapter::declare(Options& options) {
  DescribedAdapter::declare(options);
  options.add("env.queue", &handover_.capacity, "Fragments that may wait for the learner.").within(1, 1024);
  options
      .add("env.when_full", &handover_.when_full,
           "What `Driver::act` does with one more. Dropped steps are counted.")
      .one_of({"drop_oldest", "drop_newest", "wait"});
}

std::unique_ptr<Env> HostAdapter::make() const {
  std::unique_ptr<Env> env = DescribedAdapter::make();
  const AgentSpec agent = env->spec().agents.at(0);
  for (const auto& [key, space] :
       {std::pair{"env.observation", &agent.observation}, {"env.action", &agent.action}}) {
    if (std::ranges::count(space->starts(), 0) != std::ssize(space->starts()))
      config->refuse(key, "a Driver counts choices from 0; remove \"start\"");
  }
  return env;
}

std::unique_ptr<FragmentSource> HostAdapter::serve(const RunSpec& /*spec*/, const WorkerId& /*id*/) const {
  return std::make_unique<HostSource>(handover_);
}

}  // namespace troupe
