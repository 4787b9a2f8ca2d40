#pragma once

#include <vector>

#include "core/rollout/player.hpp"

namespace troupe {

/// Plays numbered episodes with the greedy policy. An episode's number and the seed decide all its
/// randomness, and every episode that starts is played to its end. So short episodes are not
/// favoured, and the results do not depend on how the numbers are shared out.
class Evaluator {
 public:
  /// `most_episodes` bounds the environments that it makes. `most_steps` is in place of
  /// `evaluation.max_episode_steps`, unless it is 0.
  Evaluator(const RunSpec& spec, int64_t seed, size_t most_episodes, Behaviour behaviour = Behaviour::greedy,
            int64_t most_steps = 0, size_t processes = 1);

  void begin(const Weights& weights, size_t first_episode, size_t count);
  /// Steps until every episode is over (true) or `seconds` have passed (false).
  bool advance(double seconds);

  /// In the order of their numbers.
  const std::vector<Episode>& episodes() const { return episodes_; }
  /// Their means: `evaluation_return` and `evaluation_length`, and with several policies, each one's
  /// part as `POLICY/evaluation_return`.
  const Metrics& metrics() const { return metrics_; }

 private:
  void end_episode(size_t env);
  void start_next(size_t env);

  const RunSpec& spec_;
  uint64_t seed_;
  Player player_;
  size_t first_ = 0;
  size_t started_ = 0;
  size_t ended_ = 0;
  std::vector<size_t> playing_;  ///< The index in `episodes_` for each environment, or `idle`.
  std::vector<Episode> episodes_;
  Metrics metrics_;
};

double mean_return(std::span<const Episode> episodes);

}  // namespace troupe
