#pragma once

#include <array>
#include <vector>

#include <troupe/env.hpp>

namespace troupe {

/// The `initial_state` argument that the classic control tasks share.
template <size_t Size>
class StartState {
 public:
  using State = std::array<double, Size>;

  void declare(Options& options, std::string_view parts) {
    options
        .add("env.args.initial_state", &fixed_,
             fmt::format("Start every episode at [{}], not at random.", parts))
        .of_length(Size);
  }

  /// The given state, or one drawn evenly between the bounds.
  State draw(Rng& rng, const State& low, const State& high) const {
    State state{};
    for (size_t i = 0; i < Size; ++i) state[i] = fixed_.empty() ? rng.uniform(low[i], high[i]) : fixed_[i];
    return state;
  }

 private:
  std::vector<double> fixed_;
};

/// Writes the numbers as an agent's observation.
template <class... Numbers>
void observe(Agent& agent, Numbers... numbers) {
  size_t i = 0;
  ((agent.observation[i++] = static_cast<float>(numbers)), ...);
}

}  // namespace troupe
