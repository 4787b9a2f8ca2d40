#include "core/rollout/recorder.hpp"

#include <cstring>
#include <utility>

namespace troupe {

Recorder::Recorder(const PolicySpec& policy, const std::vector<std::string>& extra_columns,
                   const std::vector<int32_t>& lane_ids, size_t fragment_steps, double reward_limit)
    : observation_bytes_(policy.agent.observation.stored_bytes()),
      mask_size_(policy.agent.mask_size()),
      action_size_(policy.agent.action.size()),
      state_size_(policy.model.trunk().state_size()),
      reward_limit_(static_cast<float>(reward_limit)) {
  const AgentSpec& agent = policy.agent;
  // At worst every step ends an episode, and one was carried over.
  const size_t track_rows = 2 * (fragment_steps + 1);
  for (const int32_t lane : lane_ids) {
    const size_t begin = tracks_.size() * track_rows;
    tracks_.push_back({.lane = lane, .begin = begin, .end = begin});
  }
  const size_t rows = tracks_.size() * track_rows;
  observation_ = rows_
                     .add(column::observation,
                          Array(agent.observation.stored_dtype(), {rows, agent.observation.stored_size()}))
                     .edit_bytes()
                     .data();
  if (mask_size_ > 0) mask_ = rows_.add<uint8_t>(column::mask, {rows, mask_size_}).data();
  action_ = rows_.add<float>(column::action, {rows, action_size_}).data();
  if (state_size_ > 0) state_ = rows_.add<float>(column::state, {rows, state_size_}).data();
  if (agent.global_state_size > 0)
    global_state_ = rows_.add<float>(column::global_state, {rows, agent.global_state_size}).data();
  reward_ = rows_.add<float>(column::reward, {rows}).data();
  kind_ = rows_.add<RowKind>(column::kind, {rows}).data();
  lane_ = rows_.add<int32_t>(column::lane, {rows}).data();
  time_ = rows_.add<int32_t>(column::time, {rows}).data();
  while (extras_.size() < extra_columns.size()) {
    const std::string& name = extra_columns[extras_.size()];
    const auto width = static_cast<size_t>(std::ranges::count(extra_columns, name));
    float* first = rows_.add<float>(name, width == 1 ? Shape{rows} : Shape{rows, width}).data();
    for (size_t i = 0; i < width; ++i) extras_.emplace_back(first + i, width);
  }
}

void Recorder::keep_info(std::span<const std::string> keys) {
  for (const std::string& key : keys)
    info_.push_back(rows_.add<float>(column::info_prefix + key, {rows_.rows()}).data());
}

void Recorder::record(size_t track, const Decisions& decisions, size_t row) {
  Track& own = tracks_[track];
  const size_t at =
      add_row(own, RowKind::step, &decisions.observations[row * observation_bytes_],
              decisions.masks.data() + row * mask_size_, decisions.states.data() + row * state_size_);
  std::copy_n(&decisions.actions[row * action_size_], action_size_, action_ + at * action_size_);
  for (size_t i = 0; i < extras_.size(); ++i)
    extras_[i].first[at * extras_[i].second] = decisions.extras[row * extras_.size() + i];
  own.open = true;
  own.time += own.time < INT32_MAX ? 1 : 0;
}

void Recorder::observe(size_t track, const Outcome& outcome) {
  Track& own = tracks_[track];
  if (!own.open) return;
  const Status status = outcome.agent.status;
  reward_[own.end - 1] += outcome.reward;
  for (size_t i = 0; i < info_.size(); ++i) info_[i][own.end - 1] += outcome.agent.info[i];
  if (status == Status::acting || status == Status::waiting) return;
  if (only_true_steps_ && status == Status::truncated && outcome.agent.lost_last_observation)
    return abandon(track);
  close(own, status == Status::truncated ? RowKind::truncated : RowKind::terminated, outcome);
  own.time = 0;
}

void Recorder::cut(size_t track, const Outcome& outcome) {
  if (tracks_[track].open && outcome.agent.status == Status::acting)
    close(tracks_[track], RowKind::cut, outcome);
}

void Recorder::abandon(size_t track) {
  Track& own = tracks_[track];
  own.time = 0;
  if (!std::exchange(own.open, false)) return;
  const size_t last = own.end - 1;
  if (last > own.begin && kind_[last - 1] == RowKind::step) {
    kind_[last] = RowKind::truncated;
  } else {
    --own.end;
  }
}

void Recorder::close(Track& track, RowKind kind, const Outcome& outcome) {
  const size_t at = add_row(track, kind, outcome.observation, outcome.agent.mask.data(), outcome.state);
  std::fill_n(action_ + at * action_size_, action_size_, 0.0F);
  for (const auto& [first, stride] : extras_) first[at * stride] = 0;
  track.open = false;
}

Batch Recorder::finish() {
  const auto complete_rows = [&](const Track& track) {
    const size_t rows = track.end - track.begin;
    const bool lone_step = track.open && (rows == 1 || kind_[track.end - 2] != RowKind::step);
    return lone_step ? rows - 1 : rows;
  };
  size_t total = 0;
  for (const Track& track : tracks_) total += complete_rows(track);
  Batch trajectory = total > 0 ? rows_.with_rows(total) : Batch();

  size_t at = 0;
  for (Track& track : tracks_) {
    const size_t rows = complete_rows(track);
    if (track.open) kind_[track.end - 1] = RowKind::cut;
    for (size_t row = track.begin; row + 1 < track.end; ++row)
      reward_[row] = std::clamp(reward_[row], -reward_limit_, reward_limit_);
    if (rows > 0) copy_rows(rows_, track.begin, trajectory, at, rows);
    at += rows;
    if (track.open) {
      copy_rows(rows_, track.end - 1, rows_, track.begin, 1);
      kind_[track.begin] = RowKind::step;
    }
    track.end = track.begin + (track.open ? 1 : 0);
  }
  return trajectory;
}

size_t Recorder::add_row(Track& track, RowKind kind, const std::byte* observation, const uint8_t* mask,
                         const float* state) {
  const size_t at = track.end++;
  if (state_size_ > 0) std::copy_n(state, state_size_, state_ + at * state_size_);
  if (global_state_) std::ranges::copy(track.global_state, global_state_ + at * track.global_state.size());
  std::memcpy(observation_ + at * observation_bytes_, observation, observation_bytes_);
  if (mask_size_ > 0) std::memcpy(mask_ + at * mask_size_, mask, mask_size_);
  reward_[at] = 0;
  for (float* numbers : info_) numbers[at] = 0;
  kind_[at] = kind;
  lane_[at] = track.lane;
  time_[at] = track.time;
  return at;
}

}  // namespace troupe
