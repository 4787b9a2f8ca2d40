#pragma once

#include <deque>

#include "core/rollout/fragment_source.hpp"
#include "core/rollout/recorder.hpp"
#include "core/support/stopwatch.hpp"

namespace troupe {

/// Samples from episodes that somebody else steps, each at its own pace. The run has one agent, and
/// each open episode has a *lane*.
class ServedSampler {
 public:
  /// What an episode has come to. An episode's first has no reward.
  struct Event {
    size_t lane = 0;
    Status status = Status::acting;
    float reward = 0;
    const std::byte* observation = nullptr;  ///< It need not be aligned.
    const uint8_t* mask = nullptr;
  };

  ServedSampler(const RunSpec& spec, const WorkerId& id, size_t most_episodes);

  /// Whether so many may start in one call to `handle`, while so many end.
  bool has_room(size_t starts, size_t ends) const {
    return starts == 0 ||
           (starts <= most_episodes_ && lanes_.size() - free_.size() + starts <= most_episodes_ + ends);
  }
  /// Needs room. The lane is free again after an event that ends the episode, or `abandon`.
  size_t open();
  /// Truncates an episode at its last observation. Its return is not counted.
  void abandon(size_t lane);

  /// Why an event must not be handled; nothing if it is sound.
  std::string objection(const Event& event);
  /// At most one for each lane, between `begin` and `finish`. The policy is called once for them all.
  void handle(std::span<const Event> events);
  /// In the environment's units, for the last event that did not end the episode.
  std::span<const float> action(size_t lane) const { return lanes_[lane].action; }

  void begin(const Credit& credit, const Weights& weights);
  /// Whether there are as many steps as a `Sampler`'s fragment has.
  bool full() const;
  Fragment finish();

 private:
  struct Lane {
    Lane(const PolicySpec& policy, Recorder recorder);

    Recorder recorder;
    size_t recorded = 0;  ///< Steps since the recorder last gave up its rows.
    Rng stream;
    Array observation;
    std::vector<std::byte> stored;
    std::vector<uint8_t> mask;
    std::vector<float> state, action;
    Agent agent;
    Episode episode;
    bool begun = false;

    Outcome outcome() const { return {agent, stored.data(), state.data(), agent.reward}; }
  };

  void take(const Event& event);
  void decide(std::span<const size_t> lanes);
  void flush(Lane& lane);
  void call_back(void (Callbacks::*hook)(const EpisodeView&, Metrics&), size_t lane);

  const RunSpec& spec_;
  const PolicySpec& policy_spec_;
  size_t most_episodes_;
  size_t first_lane_;
  Rng rng_;
  CallbackList callbacks_;
  std::unique_ptr<Policy> policy_;
  Decisions decisions_;
  std::deque<Lane> lanes_;
  std::vector<size_t> free_;
  ObservationLayout layout_;
  std::vector<float> aligned_;
  std::vector<std::byte> packed_;
  std::vector<Batch> pieces_;
  Fragment fragment_;
  Stopwatch stopwatch_;
};

}  // namespace troupe
