#pragma once

#include "core/export/policy_file.hpp"
#include "core/model/encoder.hpp"
#include "core/model/mlp.hpp"

namespace troupe::inference {

/// An exported policy on the SIMD kernels. It never changes, so any number of threads may use it.
class MlpPolicy {
 public:
  struct Scratch {
    std::vector<float> observations, inputs;
    kernels::Pass pass;
  };

  explicit MlpPolicy(const ExportedPolicy& policy);

  const AgentSpec& agent() const { return agent_; }
  /// Grows the scratch, so that `act` need not.
  void make_room(Scratch& scratch, size_t rows) const;
  void act(std::span<const float> observations, std::span<float> actions, std::span<const uint8_t> masks,
           Scratch& scratch) const;

 private:
  void choose(const kernels::Matrix& outputs, size_t row, std::span<const uint8_t> mask,
              std::span<float> action) const;

  AgentSpec agent_;
  bool squashed_;
  Encoder encoder_;
  ModelSpec model_;
  kernels::Mlp mlp_;
};

}  // namespace troupe::inference
