#include "actors/embedding/handover.hpp"

#include "core/rollout/served_sampler.hpp"

namespace troupe {
namespace {

/// Enough for any `stop.window` that is in use, while a stalled run's memory stays bounded.
constexpr size_t most_dropped_episodes = 100'000;

void append(Fragment& first, const Fragment& second) {
  if (first.env_steps == 0 || second.sampled_at.updates < first.sampled_at.updates)
    first.sampled_at = second.sampled_at;
  for (size_t p = 0; p < first.trajectories.size(); ++p)
    first.trajectories[p] = concatenate(std::array{first.trajectories[p], second.trajectories.at(p)});
  for (const Episode& episode : second.episodes)
    first.episodes.emplace_back(episode).ended_at += first.env_steps;
  first.env_steps += second.env_steps;
  first.metrics.merge(second.metrics);
}

}  // namespace

std::shared_ptr<Handover> Handover::at(const std::string& place) {
  static std::mutex mutex;
  static std::map<std::string, std::weak_ptr<Handover>> all;
  const std::scoped_lock lock(mutex);
  std::erase_if(all, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<Handover> handover = all[place].lock();
  if (!handover) all[place] = handover = std::make_shared<Handover>();
  return handover;
}

void Handover::begin_run(std::shared_ptr<const RunSpec> spec, Settings settings, bool fresh) {
  const std::scoped_lock lock(mutex_);
  const std::string signature = ServedSampler::signature(*spec);
  if (fresh || signature != signature_) drop_all();
  if (fresh) dropped_ = {};
  signature_ = signature;
  full_steps_ = ServedSampler::full_steps(*spec);
  supply_ = {std::move(spec), std::move(settings), {}};
}

Metrics Handover::end_run() {
  const std::scoped_lock lock(mutex_);
  drop_all();
  return std::exchange(dropped_, {}).metrics;
}

void Handover::set_paused(bool paused) {
  const std::scoped_lock lock(mutex_);
  paused_ = paused;
  changed_.notify_all();
}

size_t Handover::add_driver() {
  const std::scoped_lock lock(mutex_);
  ++drivers_made_;
  size_t number = 0;
  while (!drivers_.insert(number).second) ++number;
  return number;
}

void Handover::remove_driver(size_t number) {
  const std::scoped_lock lock(mutex_);
  drivers_.erase(number);
  since_driver_left_.lap();
}

std::optional<Handover::Supply> Handover::supply(double seconds) {
  std::unique_lock lock(mutex_);
  const auto has_weights = [this] { return !supply_.weights.policies.empty(); };
  if (seconds > 0) changed_.wait_for(lock, std::chrono::duration<double>(seconds), has_weights);
  return has_weights() ? std::optional(supply_) : std::nullopt;
}

void Handover::give(Fragment fragment, const std::string& signature, bool may_wait) {
  std::unique_lock lock(mutex_);
  const auto joins_the_last = [this] { return !queue_.empty() && !is_full(queue_.back()); };
  const Settings& settings = supply_.settings;
  const auto keeps_all = [&] { return settings.when_full == "wait" && workers_ > 0 && !paused_; };
  if (may_wait && fragment.env_steps > 0)
    changed_.wait(
        lock, [&] { return !keeps_all() || queue_.size() - (joins_the_last() ? 1 : 0) < settings.capacity; });
  if (signature != signature_) return drop(fragment);
  joins_the_last() ? append(queue_.back(), fragment) : queue_.push_back(std::move(fragment));
  changed_.notify_all();
  // A short one waits beyond the capacity, so that it never pushes out a full one.
  if (queue_.size() <= settings.capacity || joins_the_last() || keeps_all()) return;
  const auto loser = settings.when_full == "drop_newest" ? queue_.end() - 1 : queue_.begin();
  overflowed_steps_ += loser->env_steps;
  if (!paused_ && workers_ > 0)
    dropped_.metrics.sum("env_steps_dropped_full", static_cast<double>(loser->env_steps));
  drop(*loser);
  queue_.erase(loser);
}

size_t Handover::queued() {
  const std::scoped_lock lock(mutex_);
  return std::min(queue_.size(), supply_.settings.capacity);
}

int64_t Handover::dropped_steps() {
  const std::scoped_lock lock(mutex_);
  return overflowed_steps_;
}

void Handover::count_worker(int change) {
  const std::scoped_lock lock(mutex_);
  workers_ += change;
  changed_.notify_all();
}

void Handover::publish(const Weights& weights, size_t worker) {
  const std::scoped_lock lock(mutex_);
  if (!supply_.weights.policies.empty() && weights.version <= supply_.weights.version) return;
  supply_.weights = weights;
  supply_.worker = worker;
  supply_.serial = ++serial_;
  changed_.notify_all();
}

std::optional<Fragment> Handover::take(double seconds) {
  std::unique_lock lock(mutex_);
  if (!changed_.wait_for(lock, std::chrono::duration<double>(seconds), [this] { return has_one_ready(); }))
    return std::nullopt;
  Fragment fragment = std::move(queue_.front());
  queue_.pop_front();
  changed_.notify_all();
  const Fragment dropped = std::exchange(dropped_, {});
  fragment.metrics.merge(dropped.metrics);
  fragment.episodes.insert(fragment.episodes.begin(), dropped.episodes.begin(), dropped.episodes.end());
  return fragment;
}

/// A synchronous round is the learner's batch, so there a short fragment waits while it may still grow.
bool Handover::has_one_ready() const {
  if (paused_ || queue_.empty() || queue_.front().env_steps == 0) return false;
  return is_full(queue_.front()) || queue_.size() > 1 || !supply_.spec->plan.synchronous ||
         (drivers_.empty() && since_driver_left_.seconds() >= supply_.settings.flush_seconds);
}

/// Its episodes were played all the same, so their returns still count.
void Handover::drop(const Fragment& fragment) {
  dropped_.metrics.merge(fragment.metrics);
  dropped_.metrics.sum("env_steps_dropped", static_cast<double>(fragment.env_steps));
  if (dropped_.episodes.size() < most_dropped_episodes)
    dropped_.episodes.insert(dropped_.episodes.end(), fragment.episodes.begin(), fragment.episodes.end());
}

void Handover::drop_all() {
  for (const Fragment& fragment : std::exchange(queue_, {})) drop(fragment);
}

}  // namespace troupe
