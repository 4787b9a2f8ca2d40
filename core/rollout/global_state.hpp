#pragma once

#include "core/envs/vector_env.hpp"
#include "core/model/encoder.hpp"
#include "core/spec/run_spec.hpp"

namespace troupe {

/// What a central critic sees in each lane: the environment's state, or else every agent's observation, with
/// zeros for one that is absent. Then comes which of its policy's agents the lane is, one-hot.
class GlobalState {
 public:
  GlobalState(const RunSpec& spec, size_t envs);

  /// After each reset and step.
  void refresh(VectorEnv& envs, size_t env);

  /// The memory stays where it is.
  std::span<const float> of(size_t lane) const { return lanes_[lane]; }

 private:
  std::vector<Encoder> encoders_;  ///< By agent, without a state.
  std::vector<float> common_;
  std::vector<std::vector<float>> lanes_;
};

}  // namespace troupe
