#pragma once

#include <string>
#include <vector>

#include "core/data/trajectory.hpp"
#include "core/rollout/player.hpp"

namespace troupe {

/// Writes one policy's steps into trajectories. Each of its lanes has a *track* of preallocated
/// rows. A step stays open, collecting rewards, until its agent next acts or finishes.
class Recorder {
 public:
  /// `lane_ids` has the `lane` column's value for each track. A step's reward is clipped once it is all
  /// there.
  Recorder(const PolicySpec& policy, const std::vector<std::string>& extra_columns,
           const std::vector<int32_t>& lane_ids, size_t fragment_steps, double reward_limit = infinity);

  /// Each of the track's rows takes its `global_state` from here, as that then is.
  void watch(size_t track, std::span<const float> global_state) {
    tracks_[track].global_state = global_state;
  }

  /// From now on, a step whose last observation was lost is left out: its own observation truncates the
  /// episode. Otherwise that stands in for the lost one, which suits only an estimate that is used once.
  void keep_only_true_steps() { only_true_steps_ = true; }

  /// Adds a column for each number of `Agent::info`, which collects as rewards do.
  void keep_info(std::span<const std::string> keys);

  /// Opens a step with one row of decisions.
  void record(size_t track, const Decisions& decisions, size_t row);

  /// After each step of the environment: pays any open step, and closes it if its agent has finished.
  void observe(size_t track, const Outcome& outcome);
  /// At a fragment's end: closes an open step whose agent is about to act again.
  void cut(size_t track, const Outcome& outcome);

  /// Nothing will be heard of an open step: its observation truncates the episode in its place.
  void abandon(size_t track);

  /// Every track's complete steps, in track order. A step that is still open moves to the next
  /// trajectory, and its observation closes this one's segment.
  Batch finish();

 private:
  struct Track {
    int32_t lane = 0;
    size_t begin = 0;
    size_t end = 0;
    int32_t time = 0;
    bool open = false;
    std::span<const float> global_state = {};
  };

  void close(Track& track, RowKind kind, const Outcome& outcome);
  size_t add_row(Track& track, RowKind kind, const std::byte* observation, const uint8_t* mask,
                 const float* state);

  std::vector<Track> tracks_;
  size_t observation_bytes_;
  size_t mask_size_;
  size_t action_size_;
  size_t state_size_;
  float reward_limit_;
  bool only_true_steps_ = false;
  Batch rows_;
  std::byte* observation_ = nullptr;
  uint8_t* mask_ = nullptr;
  float* action_ = nullptr;
  float* state_ = nullptr;
  float* global_state_ = nullptr;
  float* reward_ = nullptr;
  std::vector<float*> info_;
  RowKind* kind_ = nullptr;
  int32_t* lane_ = nullptr;
  int32_t* time_ = nullptr;
  std::vector<std::pair<float*, size_t>> extras_;  ///< Each number's place in the first row, and its stride.
};

}  // namespace troupe
