#pragma once

#include <troupe/env.hpp>

#include "net/python/python_process.hpp"
#include "net/python/shared_memory.hpp"

namespace troupe::net {

/// Environments in one Python process, stepped in one round trip. deploy/python/troupe/envs/stepping.py is
/// the other side, and describes the bytes.
class PythonBatch {
 public:
  struct Settings {
    size_t count = 1;
    bool has_schedule = false;
    double timeout_seconds = 0;
  };

  PythonBatch(const Config& config, std::string_view task, Settings settings);

  /// Whether it has a vector environment of so many copies, and has not failed.
  bool has_sound_simulator(size_t least_copies) const {
    return spec_ && spec_->notes.batched_copies >= least_copies && ordered_.empty() && !failure_;
  }
  /// Gives that environment another task.
  void start_again(std::string_view task, Settings settings);

  /// These are `Env`'s, for one of the batch.
  const EnvSpec& spec();
  void reseed(size_t copy) { copies_[copy].needs_seed = true; }
  void reset(size_t copy, Rng& rng, std::span<Agent> agents);
  void announce(size_t copy, std::span<const Agent> agents);
  void step(size_t copy, std::span<Agent> agents);
  void set(size_t copy, const std::string& name, double value);
  void evaluate() { evaluating_ = true; }
  void log(size_t copy, Metrics& metrics);

  void observe_state(size_t copy, std::span<float> numbers) const;
  Array draw_frame(size_t copy);
  bool judge_goals(const GoalPairs& pairs);

  bool has_unsent_orders() const { return !ordered_.empty() && !sent_; }
  /// Sets the process to work on what has been announced, and does not wait for it.
  void send();

 private:
  enum class Command : uint8_t { step, step_and_renew, reset, seeded_reset };

  struct Copy {
    const std::byte* record = nullptr;  ///< Its latest, in the shared memory.
    /// The round of steps in which the start of its next episode came with the last one's end; or 0.
    size_t renewed_in = 0;
    bool waits = false;  ///< With that: a vector environment will start the episode in a later step.
    bool needs_seed = true;
    bool renews = false;  ///< Whether its episodes follow each other without new seeds.
    bool announced = false;
  };

  void order(size_t copy, Command command, uint32_t seed, std::span<const Agent> agents);
  void receive();
  std::span<const std::byte> ask(std::span<const uint32_t> request);
  const std::byte* record_at(size_t row) const { return &memory_.bytes()[row * record_bytes_]; }
  void unpack(size_t copy, std::span<Agent> agents) const;

  Settings settings_;
  SharedMemory memory_;
  PythonProcess process_;
  double start_seconds_;
  std::optional<EnvSpec> spec_;  ///< It is waited for only when needed, so that processes start side by side.
  std::vector<std::string> metric_names_;
  size_t record_bytes_ = 4;
  size_t info_bytes_ = 0;  ///< At the end of each agent's part.
  std::vector<Copy> copies_;
  size_t action_bytes_ = 0;      ///< Of all a copy's agents.
  std::byte* orders_ = nullptr;  ///< In the shared memory.
  std::vector<std::tuple<size_t, std::string, double>> to_set_;
  size_t round_ = 1;  ///< A vector environment's goes on with each step, which outdates all its records.
  bool evaluating_ = false;
  bool sent_ = false;
  std::vector<size_t> ordered_;
  std::optional<PythonError> failure_;
  Metrics metrics_;
};

}  // namespace troupe::net
