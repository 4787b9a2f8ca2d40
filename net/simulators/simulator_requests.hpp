#pragma once

#include <unordered_map>

#include "core/rollout/served_sampler.hpp"

namespace troupe::net {

/// Throws `Error`, naming the difference, unless a client's JSON has the agent's spaces.
void check_spaces(std::string_view hello, const AgentSpec& agent);

/// One simulator's open episodes. They are truncated when this is destroyed.
class SimulatorEpisodes {
 public:
  SimulatorEpisodes(ServedSampler& sampler, const AgentSpec& agent);
  SimulatorEpisodes(const SimulatorEpisodes&) = delete;
  ~SimulatorEpisodes();

  size_t event_bytes() const { return event_bytes_; }

  /// Adds a request's events, which point into it. Throws `Error`, having added none, if any is unsound.
  void read(std::span<const std::byte> request, std::vector<ServedSampler::Event>& events);
  /// Once the sampler has handled those: the actions that they asked for.
  void write_actions(std::string& reply) const;

 private:
  ServedSampler& sampler_;
  size_t observation_bytes_;
  size_t event_bytes_;
  std::unordered_map<uint64_t, size_t> lanes_;
  std::vector<size_t> asking_;
};

}  // namespace troupe::net
