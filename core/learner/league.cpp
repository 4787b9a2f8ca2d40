#include "core/learner/league.hpp"

#include <algorithm>
#include <cmath>

#include "core/kernels/vector_math.hpp"
#include "core/model/encoder.hpp"

namespace troupe {
namespace {

/// How far one game moves a snapshot's score.
constexpr double score_rate = 0.01;
/// One that always loses is still drawn now and then, so that forgetting how to beat it shows.
constexpr double least_score = 0.1;

}  // namespace

League::League(const RunSpec& spec)
    : config_(spec.config()), policy_(spec.policies[spec.league.value().policy]) {}

void League::follow(const Clock& clock, const std::function<Batch()>& weights) {
  const int64_t period = config_.league.every_env_steps;
  if (!pool_.empty() && clock.env_steps / period <= pool_.back().env_steps / period) return;
  pool_.push_back({.env_steps = clock.env_steps, .rating = rating_, .weights = weights()});
  shrink();
}

void League::shrink() {
  while (pool_.size() > config_.league.size)
    pool_.erase(std::ranges::min_element(pool_.begin(), pool_.end() - 1, {}, &Snapshot::score));
}

void League::count(const Batch& games, Metrics& metrics) {
  for (size_t i = 0; i < games.rows(); ++i) {
    const double score = games.view<double>("score")[i];
    const auto opponent = std::ranges::find(pool_, games.view<int64_t>("opponent")[i], &Snapshot::env_steps);
    if (opponent == pool_.end()) continue;
    const double expected = 1 / (1 + std::pow(10, (opponent->rating - rating_) / 400));
    rating_ += k_factor * (score - expected);
    opponent->score += score_rate * (1 - score - opponent->score);
    metrics.mean("league_score", score);
  }
  metrics.mean("elo", rating_);
  metrics.max("league_size", static_cast<double>(pool_.size()));
}

Batch League::draw(const Clock& clock) const {
  const auto weight = [](const Snapshot& one) { return std::pow(std::max(one.score, least_score), 2); };
  double total = 0;
  for (const Snapshot& one : pool_) total += weight(one);
  double left = Rng(static_cast<uint64_t>(config_.seed), Stream::league,
                    {static_cast<uint64_t>(clock.env_steps), static_cast<uint64_t>(clock.updates)})
                    .uniform(0, total);
  auto drawn = pool_.begin();
  for (; drawn + 1 != pool_.end() && left >= weight(*drawn); ++drawn) left -= weight(*drawn);
  Batch opponent = drawn->weights;
  opponent.add("env_steps", Array::scalar(drawn->env_steps));
  return opponent;
}

Batch League::state() const {
  Batch state;
  state.add("rating", Array::scalar(rating_));
  for (size_t i = 0; i < pool_.size(); ++i) {
    Batch own;
    own.add("env_steps", Array::scalar(pool_[i].env_steps));
    own.add("rating", Array::scalar(pool_[i].rating));
    own.add("score", Array::scalar(pool_[i].score));
    own.add_section("weights", pool_[i].weights);
    state.add_section(std::to_string(i), own);
  }
  return state;
}

void League::restore(const Batch& state) {
  pool_.clear();
  rating_ = state.empty() ? first_rating : state["rating"].value<double>();
  for (Batch own; !(own = state.section(std::to_string(pool_.size()))).empty();) {
    const Snapshot one{own["env_steps"].value<int64_t>(), own["rating"].value<double>(),
                       own["score"].value<double>(), own.section("weights")};
    const auto parameters = one.weights.view<float>("parameters");
    if (parameters.size() != policy_.model.acting_size() || !kernels::all_finite(parameters) ||
        !std::isfinite(one.rating + rating_) || !(one.score >= 0 && one.score <= 1) || one.env_steps < 0)
      fail("snapshot {} of the saved league does not fit the policy {}", pool_.size(),
           in_quotes(policy_.name));
    if (const Batch filter = one.weights.section("filter"); !filter.empty())
      Encoder(policy_.agent.observation).set_filter(Moments(filter));
    pool_.push_back(one);
  }
  shrink();
}

}  // namespace troupe
