#include "core/replay/replay_shard.hpp"

#include <algorithm>
#include <utility>

#include "core/data/trajectory.hpp"
#include "core/support/stopwatch.hpp"

namespace troupe {
namespace {

/// Uniform minibatches travel several to a message, up to about this many bytes of observations.
constexpr size_t draw_bytes = 1 << 18;

size_t worker_of(const Fragment& fragment) {
  return fragment.credit.worker;
}

void count_observations(const Batch& trajectory, Moments& moments) {
  const auto kinds = trajectory.view<RowKind>(column::kind);
  const auto observations = trajectory.view<float>(column::observation);
  for (size_t row = 0; row < kinds.size(); ++row) {
    if (kinds[row] == RowKind::step) moments.add(&observations[row * moments.size()]);
  }
}

size_t minibatches_per_draw(const RunSpec& spec) {
  if (!spec.plan.replay || spec.plan.replay->prioritized()) return 1;
  size_t bytes = 0;
  for (const PolicySpec& policy : spec.policies) bytes += policy.agent.observation.size() * sizeof(float);
  return std::max<size_t>(draw_bytes / (2 * bytes * spec.plan.replay->batch_size), 1);
}

}  // namespace

ReplayShard::ReplayShard(const RunSpec& spec, size_t index)
    : spec_(spec),
      plan_(spec.plan),
      index_(index),
      limiter_(plan_),
      rng_(static_cast<uint64_t>(spec.config().seed), Stream::replay, {index}) {
  for (const PolicySpec& policy : spec.policies)
    tables_.push_back(policy.frozen ? nullptr : make_table(plan_, policy.agent));
  clear_news();
}

std::optional<Receipt> ReplayShard::offer(const Fragment& fragment) {
  // A worker that was given up for lost may have sent its fragment after all.
  if (plan_.synchronous && (fragment.credit.version.publication != round_ ||
                            std::ranges::find(waiting_, worker_of(fragment), worker_of) != waiting_.end())) {
    Receipt refusal;
    refusal.credits = {fragment.credit};
    refusal.drop_reason = "duplicate";
    return refusal;
  }
  waiting_.push_back(fragment);
  return std::nullopt;
}

std::optional<Receipt> ReplayShard::admit() {
  const size_t count = plan_.synchronous ? spec_.config().workers.count : 1;
  // A replay table may fill while the learner is busy. A queue's steps would only grow stale.
  const bool learner_has_room = in_flight_ < most_in_flight() || (plan_.replay && !plan_.synchronous);
  if (waiting_.size() < count || draw_due() || !learner_has_room) return std::nullopt;

  const Stopwatch stopwatch;
  if (plan_.synchronous) {
    std::ranges::sort(waiting_, {}, worker_of);
    ++round_;
  }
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
  const size_t minibatches = std::min(static_cast<size_t>(limiter_.owed()), minibatches_per_draw(spec_));
  Draw draw = std::move(news_);
  clear_news();
  for (const auto& table : tables_) {
    draw.data.push_back(table && minibatches > 0 ? table->draw(minibatches, clock_, rng_) : Batch());
  }
  limiter_.take(static_cast<int64_t>(minibatches));
  draw.publish = limiter_.owed() == 0;
  ++in_flight_;
  seconds_ += stopwatch.seconds();
  return draw;
}

void ReplayShard::learned(const Feedback& feedback) {
  const Stopwatch stopwatch;
  --in_flight_;
  clock_ = feedback.clock;
  for (size_t p = 0; p < std::min(tables_.size(), feedback.errors.size()); ++p) {
    if (tables_[p] && !feedback.errors[p].empty()) tables_[p]->update_priorities(feedback.errors[p]);
  }
  seconds_ += stopwatch.seconds();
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

void ReplayShard::absorb(const Batch& state) {
  if (const Array* rng = state.find("rng")) rng_ = Rng::from_state(rng->view<uint64_t>());
  if (const Array* env_steps = state.find("env_steps")) limiter_.add_settled(env_steps->value<int64_t>());
  for (size_t p = 0; p < tables_.size(); ++p) {
    const Batch saved = state.section(spec_.policies[p].name);
    if (tables_[p] && !saved.empty()) tables_[p]->append(saved);
  }
}

bool ReplayShard::draw_due() const {
  // While replay warms up there is nothing to learn from, but the learner's clock must still run.
  return limiter_.owed() > 0 || (plan_.replay && news_.new_env_steps > 0);
}

size_t ReplayShard::most_in_flight() const {
  return plan_.replay && !plan_.synchronous ? 2 : 1;
}

void ReplayShard::insert(const Fragment& fragment, Receipt& receipt) {
  for (size_t p = 0; p < tables_.size(); ++p) {
    const Batch& trajectory = fragment.trajectories.at(p);
    if (!tables_[p] || trajectory.rows() == 0) continue;
    tables_[p]->insert(trajectory);
    if (!news_.new_observations.empty()) count_observations(trajectory, news_.new_observations[p]);
    if (plan_.replay)
      receipt.metrics.max(spec_.metric_prefix(p) + "replay_size", static_cast<double>(tables_[p]->size()));
  }
  limiter_.add(fragment.env_steps);
  news_.new_env_steps += fragment.env_steps;
  news_.sampled_at.push_back(fragment.sampled_at.updates);

  receipt.credits.push_back(fragment.credit);
  receipt.env_steps += fragment.env_steps;
  receipt.episodes.insert(receipt.episodes.end(), fragment.episodes.begin(), fragment.episodes.end());
  receipt.metrics.merge(fragment.metrics);
}

void ReplayShard::clear_news() {
  news_ = {};
  news_.shard = index_;
  if (!spec_.config().model.normalize_observations) return;
  for (const PolicySpec& policy : spec_.policies)
    news_.new_observations.emplace_back(policy.agent.observation.size());
}

}  // namespace troupe
