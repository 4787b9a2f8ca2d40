#include "core/envs/env_sample.hpp"

#include <algorithm>
#include <cmath>

#include "core/envs/trial.hpp"
#include "core/support/stopwatch.hpp"

namespace troupe {
namespace {

constexpr size_t sampled_episodes = 8;
constexpr size_t longest_sample = 128;
constexpr double seconds_per_sample = 0.25;

/// Of the largest size that a number takes.
constexpr double rounding = 1e-4;
/// An error that grows no faster than this in a step has come from rounding, as in any chaotic system.
constexpr double drift = 30;
/// Renderers differ by a level or two of a byte.
constexpr double pixel_levels = 4;

/// A row's columns.
struct Field {
  size_t first, width;
  const char* name;
};
constexpr Field statuses{0, 1, "who acts, or whether the episode ends,"}, rewards{1, 16, "the reward"},
    numbers{17, 64, "the observation"}, pixels{81, 16, "the image"};
constexpr size_t row_width = 97;

/// Values that do not fit are summed with random signs, scaled so that noise keeps its size.
void fold(const std::vector<float>& values, Field field, std::vector<float>& row) {
  std::vector<double> sums(field.width);
  Rng signs(1);
  for (size_t i = 0; i < values.size(); ++i)
    sums[i % field.width] += values.size() <= field.width || signs.below(2) == 0 ? values[i] : -values[i];
  const double terms =
      std::max(1.0, std::ceil(static_cast<double>(values.size()) / static_cast<double>(field.width)));
  for (size_t i = 0; i < field.width; ++i)
    row[field.first + i] = static_cast<float>(sums[i] / std::sqrt(terms));
}

std::vector<float> row_of(const VectorEnv& envs, bool has_stepped) {
  std::vector<float> row(row_width), earned, seen, drawn;
  uint32_t who = 0;
  for (size_t i = 0; i < envs.agent_count(); ++i) {
    const Agent& agent = envs.agent(i);
    who = (31 * who + static_cast<uint32_t>(agent.status)) % 1'000'003;
    earned.push_back(has_stepped ? envs.reward(i) : 0);
    const float shows = agent.status == Status::waiting || agent.status == Status::absent ? 0 : 1;
    for (const float value : agent.observation) seen.push_back(shows > 0 ? value : 0);
    for (const uint8_t value : agent.pixels) drawn.push_back(shows * static_cast<float>(value));
  }
  row[statuses.first] = static_cast<float>(who);
  fold(earned, rewards, row);
  fold(seen, numbers, row);
  fold(drawn, pixels, row);
  return row;
}

EnvSample::Rows play_sample(VectorEnv& envs, std::span<const Space> actions, size_t episode, size_t most_rows,
                            double most_seconds = INFINITY) {
  Rng choices(1000 + episode);
  envs.seed(0, Rng(episode).split());
  envs.reset(0);
  EnvSample::Rows rows{row_of(envs, false)};
  for (const Stopwatch spent; rows.size() < most_rows && envs.running(0) && spent.seconds() < most_seconds;) {
    act_at_random(envs, 0, actions, choices);
    envs.step(0, 1);
    rows.push_back(row_of(envs, true));
  }
  return rows;
}

EnvSample replay_sample(const EnvSample& sample, VectorEnv& envs, std::span<const Space> actions) {
  EnvSample again;
  for (const EnvSample::Rows& rows : sample.episodes)
    again.episodes.push_back(play_sample(envs, actions, again.episodes.size(), rows.size()));
  return again;
}

/// What each column's errors are divided by.
std::vector<double> sizes_in(const EnvSample& one, const EnvSample& other) {
  std::vector<double> sizes(row_width);
  for (const EnvSample* sample : {&one, &other}) {
    for (const EnvSample::Rows& rows : sample->episodes) {
      for (const std::vector<float>& row : rows) {
        for (size_t i = 0; i < row_width; ++i) sizes[i] = std::max<double>(sizes[i], std::abs(row.at(i)));
      }
    }
  }
  for (const Field field : {rewards, numbers}) {
    // A number that should be 0 holds only the rounding of its neighbours.
    const std::span own = std::span(sizes).subspan(field.first, field.width);
    const double least = std::clamp(std::ranges::max(own), 1e-30, 1.0) / 100;
    for (double& size : own) size = std::max(size, least);
  }
  sizes[statuses.first] = 1;
  std::fill_n(&sizes[pixels.first], pixels.width, pixel_levels / rounding);
  return sizes;
}

std::string describe_column(size_t column, float own, float other, const std::string& theirs) {
  if (column < rewards.first) return fmt::format("{} is not as on {}", statuses.name, theirs);
  if (column >= pixels.first) return fmt::format("{} is not as on {}", pixels.name, theirs);
  return fmt::format("{}{} is {:.6g}, and on {} it is {:.6g}", column < numbers.first ? "" : "a number of ",
                     column < numbers.first ? rewards.name : numbers.name, own, theirs, other);
}

}  // namespace

EnvSample sample_env(VectorEnv& envs, std::optional<double> action_scale) {
  const std::vector<Space> actions = actions_of(envs.spec(), action_scale);
  EnvSample sample;
  for (size_t episode = 0; episode < sampled_episodes; ++episode)
    sample.episodes.push_back(play_sample(envs, actions, episode, longest_sample, seconds_per_sample));
  return replay_sample(sample, envs, actions).episodes == sample.episodes ? sample : EnvSample();
}

std::string difference_from(const EnvSample& sample, const std::string& theirs, VectorEnv& envs,
                            std::optional<double> action_scale) {
  const EnvSample own = replay_sample(sample, envs, actions_of(envs.spec(), action_scale));
  const std::vector<double> sizes = sizes_in(own, sample);
  std::vector<std::string> jumps;
  bool rounds_otherwise = false;
  for (size_t episode = 0; episode < own.episodes.size(); ++episode) {
    const EnvSample::Rows &here = own.episodes[episode], &there = sample.episodes[episode];
    double error = 0;
    for (size_t step = 0; step < here.size() && error <= rounding; ++step) {
      std::vector<double> errors(row_width);
      for (size_t i = 0; i < row_width; ++i) errors[i] = std::abs(here[step][i] - there[step][i]) / sizes[i];
      const auto worst = static_cast<size_t>(std::ranges::max_element(errors) - errors.begin());
      const double before = std::exchange(error, errors[worst]);
      rounds_otherwise = rounds_otherwise || (error > 0 && error <= rounding);
      if (error <= rounding || error <= drift * before) continue;
      jumps.push_back(fmt::format("{} of a seeded episode, {}",
                                  step == 0 ? "at the start" : fmt::format("in step {}", step),
                                  describe_column(worst, here[step][worst], there[step][worst], theirs)));
    }
  }
  // Where there is rounding, it now and then decides a collision.
  return jumps.size() > (rounds_otherwise ? own.episodes.size() / 2 : 0) ? jumps.front() : "";
}

}  // namespace troupe
