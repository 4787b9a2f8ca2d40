#pragma once

#include <cstdint>

namespace troupe {

/// A trajectory is a `Batch` whose rows form segments. A segment is some consecutive steps of one
/// agent in one episode, then one closing row that holds only the observation (and mask) that the
/// last step led to. So the next observation of the step in row `i` is always in row `i + 1`.
enum class RowKind : uint8_t {
  step,        ///< An observation, the action taken on it and the reward that followed.
  terminated,  ///< The episode is over and nothing more can be earned.
  truncated,   ///< The episode was stopped from outside, so its value goes on.
  cut,         ///< The fragment ended. The episode goes on in the lane's next fragment.
};

/// The columns of trajectories and of draws from a replay table.
namespace column {

constexpr const char* observation = "obs";  ///< f32 or u8 [rows, size], as the environment gave it.
constexpr const char* mask = "mask";        ///< u8 [rows, choices]; only for agents with masks.
constexpr const char* action = "action";    ///< f32 [rows, size], before scaling to the environment's units.
constexpr const char* reward = "reward";    ///< f32 [rows]. In a draw, the discounted n-step sum.
constexpr const char* kind = "kind";        ///< RowKind [rows].
constexpr const char* lane = "lane";        ///< i32 [rows]: one agent of one environment, across the run.
constexpr const char* time = "time";        ///< i32 [rows]: the agent's earlier steps in this episode.
constexpr const char* log_prob = "log_prob";  ///< f32 [rows], from policies that declare it.
constexpr const char* state = "state";  ///< f32 [rows, size]: a recurrent model's, before the observation.
/// f32 [rows, size]: what a central critic sees beside the observation.
constexpr const char* global_state = "global_state";
/// Before each key of `Algorithm::info_columns`: f32 [rows], what came with the step's reward.
constexpr const char* info_prefix = "info/";

constexpr const char* next_observation = "next_obs";  ///< Where the n-step window ends.
constexpr const char* next_mask = "next_mask";
constexpr const char* next_state = "next_state";
constexpr const char* trained = "trained";  ///< u8 [rows]: in a replayed sequence, 0 for burn-in and padding.
constexpr const char* discount = "discount";  ///< f32 [rows]: gamma^n, or 0 after a termination.
constexpr const char* weight = "weight";      ///< f32 [rows]: the importance weight.
constexpr const char* key = "key";            ///< i64 [rows]: names the step when its priority comes back.
constexpr const char* error = "error";        ///< f32 [rows]: the learner's error on the step.

}  // namespace column
}  // namespace troupe
