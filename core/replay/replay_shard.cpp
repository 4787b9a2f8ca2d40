#include "core/replay/replay_shard.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/data/trajectory.hpp"
#include "core/replay/step_store.hpp"
#include "core/support/stopwatch.hpp"

namespace troupe {
namespace {

/// Uniform minibatches travel several to a message, up to about this many bytes of observations.
constexpr size_t draw_bytes = 1 << 18;

/// Of a larger data set, the learner's normaliser is sent an even sample.
constexpr size_t most_numbers_read = 1 << 24;

size_t worker_of(const Fragment& fragment) {
  return fragment.credit.worker;
}

Receipt refusal(const Fragment& fragment, const char* reason) {
  Receipt receipt;
  receipt.credits = {fragment.credit};
  receipt.drop_reason = reason;
  receipt.metrics.sum("env_steps_dropped", static_cast<double>(fragment.env_steps));
  // It may bring word of steps that a driver had to drop.
  if (const double earlier = fragment.metrics["env_steps_dropped"]; earlier > 0)
    receipt.metrics.sum("env_steps_dropped", earlier);
  return receipt;
}

size_t minibatches_per_draw(const RunSpec& spec) {
  if (!spec.plan.replay || spec.plan.replay->prioritized()) return 1;
  size_t bytes = 0;
  for (size_t p = 0; p < spec.policies.size(); ++p) {
    const ReplayPlan& own = spec.plan_of(p).replay.value();
    bytes +=
        own.batch_size * (spec.policies[p].agent.observation.stored_bytes() + own.state_size * sizeof(float));
  }
  return std::max<size_t>(draw_bytes / (2 * bytes), 1);
}

}  // namespace

ReplayShard::ReplayShard(const RunSpec& spec, size_t index)
    : spec_(spec),
      plan_(spec.plan),
      index_(index),
      minibatches_per_draw_(minibatches_per_draw(spec)),
      offers_frames_(plan_.replay && spec.config().total_learners() == 1 &&
                     spec.policies[0].backend_on(spec.device(0)) == Backend::cuda &&
                     spec.learner_node(0) == spec.shard_node(index)),
      limiter_(plan_),
      rng_(static_cast<uint64_t>(spec.config().seed), Stream::replay, {index}),
      lag_per_worker_(spec.config().given("algorithm.max_policy_lag")
                          ? 0
                          : static_cast<double>(plan_.max_policy_lag) /
                                static_cast<double>(spec.config().total_workers())) {
  if (plan_.replay && plan_.replay->hindsight > 0) judge_ = spec.env_maker(1)();
  for (size_t p = 0; p < spec.policies.size(); ++p) {
    const PolicySpec& policy = spec.policies[p];
    hindsight_.push_back(judge_ && !policy.frozen ? std::make_unique<Hindsight>(spec, p, *judge_) : nullptr);
    tables_.push_back(policy.frozen ? nullptr
                                    : make_table(spec.plan_of(p), policy.agent, hindsight_[p].get()));
    layouts_.emplace_back(policy.agent.observation);
  }
  roll_.resize(spec.config().total_workers());
  std::iota(roll_.begin(), roll_.end(), 0);
  clear_news();
}

std::optional<Receipt> ReplayShard::offer(const Fragment& fragment) {
  if (plan_.synchronous && fragment.credit.version.generation < generation_)
    return refusal(fragment, "regrouped");
  // A worker that was given up for lost may have sent its fragment after all.
  if (plan_.synchronous &&
      (fragment.credit.version.publication != round_ || !in_round_.insert(worker_of(fragment)).second)) {
    return refusal(fragment, "duplicate");
  }
  waiting_.push_back(fragment);
  return std::nullopt;
}

void ReplayShard::hold(const Batch& data_set) {
  tables_.at(0) = make_table(spec_.plan_of(0), spec_.policies[0].agent, data_set, hindsight_[0].get());
  if (clock_.updates == 0) take_readings(0, data_set);
}

void ReplayShard::take_readings(size_t policy, const Batch& trajectory) {
  Unsent& readings = unsent_[policy];
  const auto rewards = trajectory.view<float>(column::reward);
  const auto kinds = trajectory.view<RowKind>(column::kind);
  const auto lanes = trajectory.view<int32_t>(column::lane);
  for (size_t row = 0; row < kinds.size(); ++row) {
    if (kinds[row] != RowKind::step) continue;
    readings.rewards.push_back(rewards[row]);
    readings.lanes.push_back(kinds[row + 1] == RowKind::terminated ? ~lanes[row] : lanes[row]);
  }
  if (!spec_.policies[policy].normalizes) return;
  const ObservationLayout& layout = layouts_[policy];
  const size_t stride = trajectory.rows() * layout.vector_size() / most_numbers_read + 1;
  layout.read_vectors(trajectory, readings.observations, stride);
  if (hindsight_[policy])
    layout.read_vectors(hindsight_[policy]->as_if_desired(trajectory), readings.observations, stride);
}

std::optional<Receipt> ReplayShard::admit() {
  if (plan_.offline && in_flight_ == 0) {
    // The first draw only brings the learner the data set's readings.
    offline_draw_ = unsent_[0].rewards.empty() ? minibatches_per_draw_ : 0;
  }
  // A replay table may fill while the learner is busy. A queue's steps would only grow stale.
  const bool learner_has_room = in_flight_ == 0 || (plan_.replay && !plan_.synchronous);
  if (waiting_.empty() || draw_due() || !learner_has_room) return std::nullopt;
  if (plan_.synchronous && !round_is_whole()) return std::nullopt;

  // The learner is idle now, and its next update is on this fragment's batch, so the lag is exact.
  if (is_stale(waiting_.front())) {
    Receipt stale = refusal(waiting_.front(), "stale");
    in_round_.erase(worker_of(waiting_.front()));
    waiting_.pop_front();
    return stale;
  }

  const Stopwatch stopwatch;
  if (plan_.synchronous) ++round_;
  in_round_.clear();
  const size_t count = plan_.synchronous ? waiting_.size() : 1;
  Receipt receipt;
  for (size_t i = 0; i < count; ++i) {
    insert(waiting_.front(), receipt);
    waiting_.pop_front();
  }
  std::ranges::stable_sort(receipt.episodes, {}, &Episode::ended_at);
  receipt.metrics.sum("seconds_replay", std::exchange(seconds_, 0) + stopwatch.seconds());
  return receipt;
}

std::optional<Draw> ReplayShard::draw() {
  if (!draw_due() || in_flight_ >= most_in_flight()) return std::nullopt;
  const Stopwatch stopwatch;
  const size_t minibatches = plan_.offline
                                 ? std::exchange(offline_draw_, std::nullopt).value()
                                 : std::min(static_cast<size_t>(limiter_.owed()), minibatches_per_draw_);
  Draw draw = std::move(news_);
  for (const auto& [observations, rewards, lanes] : unsent_)
    draw.new_readings.push_back({Array::of(observations), Array::of(rewards), Array::of(lanes)});
  clear_news();
  for (const auto& [name, schedule] : spec_.curriculum) {
    if (judge_) judge_->set(name, schedule.at(clock_.env_steps));
  }
  for (const auto& table : tables_) {
    draw.data.push_back(table && minibatches > 0 ? table->draw(minibatches, clock_, rng_) : Batch());
    if (offers_frames_) draw.frames.push_back(draw.data.back().empty() ? Batch() : table->take_frames());
  }
  if (spec_.league) draw.games = concatenate(std::exchange(games_, {}));
  draw.generation = generation_;
  if (!plan_.offline) limiter_.take(static_cast<int64_t>(minibatches));
  if (plan_.replay && !plan_.offline) draw.updates_to_come = limiter_.owed();
  draw.publish = !plan_.offline && limiter_.owed() == 0;
  ++in_flight_;
  seconds_ += stopwatch.seconds();
  return draw;
}

std::optional<Receipt> ReplayShard::learned(const Feedback& feedback) {
  if (feedback.generation != generation_) return std::nullopt;
  const Stopwatch stopwatch;
  --in_flight_;
  const Clock before = std::exchange(clock_, feedback.clock);
  for (size_t p = 0; p < std::min(tables_.size(), feedback.errors.size()); ++p) {
    if (tables_[p] && !feedback.errors[p].empty()) tables_[p]->update_priorities(feedback.errors[p]);
  }
  for (const size_t p : feedback.keeps_frames) {
    if (offers_frames_ && p < tables_.size() && tables_[p]) tables_[p]->send_frames(index_);
  }
  seconds_ += stopwatch.seconds();
  if (!plan_.offline) return std::nullopt;
  Receipt receipt;
  receipt.env_steps = clock_.env_steps - before.env_steps;
  receipt.metrics.sum("seconds_replay", std::exchange(seconds_, 0));
  return receipt;
}

void ReplayShard::regroup(int64_t generation) {
  generation_ = generation;
  in_flight_ = 0;
  offline_draw_.reset();
  forgive();
  for (const auto& table : tables_) {
    if (table) table->send_frames({});
  }
  // A draw that no round had caused would make one version too many.
  news_.new_env_steps = 0;
  news_.sampled_at.clear();
  if (!plan_.synchronous) return;
  round_ = 0;
  in_round_.clear();
  waiting_.clear();
}

double ReplayShard::memory() const {
  size_t bytes = 0;
  for (size_t p = 0; p < tables_.size() && plan_.replay; ++p) {
    if (tables_[p])
      bytes += tables_[p]->size() * StepStore::step_bytes(spec_.policies[p].agent, plan_.replay->frames,
                                                          spec_.policies[p].model.trunk().state_size());
  }
  return static_cast<double>(bytes);
}

Batch ReplayShard::state() const {
  Batch state;
  if (!plan_.replay) return state;
  state.add("rng", Array::of(rng_.state()));
  if (!plan_.replay->checkpoint) return state;
  state.add("env_steps", Array::scalar(limiter_.env_steps()));
  for (size_t p = 0; p < tables_.size(); ++p) {
    if (tables_[p]) state.add_section(spec_.policies[p].name, tables_[p]->state());
  }
  return state;
}

void ReplayShard::absorb(Batch state) {
  if (const Array* rng = state.find("rng")) rng_ = Rng::from_state(rng->view<uint64_t>());
  if (const Array* env_steps = state.find("env_steps")) limiter_.add_settled(env_steps->value<int64_t>());
  std::vector<Batch> saved(tables_.size());
  for (size_t p = 0; p < tables_.size(); ++p) saved[p] = state.section(spec_.policies[p].name);
  state = {};
  for (size_t p = 0; p < tables_.size(); ++p) {
    if (tables_[p] && !saved[p].empty()) tables_[p]->append(std::move(saved[p]));
  }
}

/// Leaves a whole round in the workers' order.
bool ReplayShard::round_is_whole() {
  if (waiting_.size() < roll_.size()) return false;
  std::ranges::sort(waiting_, {}, worker_of);
  return std::ranges::all_of(
      roll_, [this](size_t worker) { return std::ranges::binary_search(waiting_, worker, {}, worker_of); });
}

bool ReplayShard::is_stale(const Fragment& fragment) const {
  const int64_t lag = clock_.updates - fragment.sampled_at.updates;
  return lag > plan_.max_policy_lag &&
         static_cast<double>(lag) > lag_per_worker_ * static_cast<double>(roll_.size());
}

bool ReplayShard::draw_due() const {
  // While replay warms up there is nothing to learn from, but the learner's clock must still run.
  return offline_draw_ || limiter_.owed() > 0 || (plan_.replay && news_.new_env_steps > 0);
}

size_t ReplayShard::most_in_flight() const {
  return plan_.replay ? 2 : 1;
}

void ReplayShard::insert(const Fragment& fragment, Receipt& receipt) {
  for (size_t p = 0; p < tables_.size(); ++p) {
    const Batch& trajectory = fragment.trajectories.at(p);
    if (!tables_[p] || trajectory.rows() == 0) continue;
    tables_[p]->insert(trajectory);
    if (hindsight_[p]) hindsight_[p]->check(trajectory);
    if (plan_.replay) take_readings(p, trajectory);
    if (plan_.worker_gradients) {
      std::ranges::copy(fragment.readings.at(p).observations.view<float>(),
                        std::back_inserter(unsent_[p].observations));
    }
    if (plan_.replay)
      receipt.metrics.max(spec_.metric_prefix(p) + "replay_size", static_cast<double>(tables_[p]->size()));
  }
  limiter_.add(fragment.env_steps);
  news_.new_env_steps += fragment.env_steps;
  news_.sampled_at.push_back(fragment.sampled_at.updates);

  if (spec_.league) games_.push_back(fragment.games);
  receipt.credits.push_back(fragment.credit);
  receipt.env_steps += fragment.env_steps;
  for (const Episode& episode : fragment.episodes)
    receipt.episodes.emplace_back(episode).worker = fragment.credit.worker;
  receipt.metrics.merge(fragment.metrics);
}

void ReplayShard::clear_news() {
  news_ = {};
  news_.shard = index_;
  unsent_.assign(plan_.replay || plan_.worker_gradients ? spec_.policies.size() : 0, {});
}

}  // namespace troupe
