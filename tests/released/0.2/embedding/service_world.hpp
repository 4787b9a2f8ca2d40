#pragma once

// The simulation of service.cpp, which knows nothing of Troupe: drones and rovers that look for their home.

#include <array>
#include <cmath>
#include <random>
#include <span>

namespace world {

constexpr std::array<const char*, 2> kinds{"drone", "rover"};

/// It pays its distance from home at each step, and leaves when it gets there or runs out of fuel.
struct Vehicle {
  Vehicle(size_t kind, std::mt19937& random) : kind(kind) {
    for (float& axis : place) axis = std::uniform_real_distribution<float>(-1, 1)(random);
  }

  /// A drone takes a thrust for each axis, and a rover one of four directions. Returns the reward.
  float move(std::span<const float> action) {
    if (kind == 0) {
      for (size_t axis = 0; axis < 2; ++axis) place[axis] += 0.1F * action[axis];
    } else {
      const auto direction = static_cast<size_t>(action[0]);
      place[direction / 2] += direction % 2 == 0 ? 0.15F : -0.15F;
    }
    --fuel;
    return -distance();
  }

  float distance() const { return std::hypot(place[0], place[1]); }
  bool is_home() const { return distance() < 0.15F; }

  size_t kind;
  std::array<float, 2> place{};
  int fuel = 50;
};

}  // namespace world
