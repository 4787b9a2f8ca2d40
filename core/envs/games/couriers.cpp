// A team task. Each courier sees only the way to its own address, and all are paid the same: 1 for every
// delivery, less the fuel for each step. Nobody sees the price of fuel, which is new in each episode.
#include <algorithm>

#include "core/envs/built_in.hpp"
#include "core/envs/canvas.hpp"

namespace troupe {
namespace {

class Couriers final : public Env {
 public:
  struct Args {
    size_t couriers = 4;

    void declare(Options& options) {
      options.add("env.args.couriers", &couriers, "The number of agents.").within(1, 64);
    }
  };

  explicit Couriers(const Args& args) : ways_(2 * args.couriers) {}

  EnvSpec spec() const override {
    EnvSpec spec{.agents = {}, .time_limit = 50, .state_size = ways_.size() + 1, .frames_per_second = 5};
    for (size_t i = 0; i < ways_.size() / 2; ++i) {
      spec.agents.push_back({fmt::format("courier_{}", i),
                             Space::box({-farthest, -farthest}, {farthest, farthest}), Space::discrete(4),
                             false, "courier"});
    }
    return spec;
  }

  void reset(Rng& rng, std::span<Agent> agents) override {
    price_ = static_cast<float>(rng.uniform(0, highest_price));
    for (size_t i = 0; i < agents.size(); ++i) give_address(rng, way_of(i));
    show(agents);
  }

  void step(Rng& rng, std::span<Agent> agents) override {
    float pay = -price_;
    for (size_t i = 0; i < agents.size(); ++i) {
      const std::span<float> way = way_of(i);
      float& along = way[agents[i].choice() / 2];
      along = std::clamp(along + (agents[i].choice() % 2 == 0 ? 1.0F : -1.0F), -farthest, farthest);
      if (way[0] != 0 || way[1] != 0) continue;
      ++pay;
      give_address(rng, way);
    }
    for (Agent& agent : agents) agent.reward = pay / static_cast<float>(agents.size());
    show(agents);
  }

  void observe_state(std::span<float> numbers) override {
    *std::ranges::copy(ways_, numbers.begin()).out = price_;
  }

  Array draw_frame() override {
    // Every address is drawn in the middle.
    Canvas canvas(farthest + 1);
    canvas.disc({0, 0}, 0.5, Canvas::orange);
    for (size_t i = 0; i < ways_.size(); i += 2) canvas.disc({-ways_[i], -ways_[i + 1]}, 0.35, Canvas::blue);
    return canvas.picture();
  }

 private:
  static constexpr float farthest = 6;
  static constexpr double highest_price = 1;

  std::span<float> way_of(size_t courier) { return std::span(ways_).subspan(2 * courier, 2); }

  static void give_address(Rng& rng, std::span<float> way) {
    do {
      for (float& along : way) along = static_cast<float>(rng.below(9)) - 4;
    } while (way[0] == 0 && way[1] == 0);
  }

  void show(std::span<Agent> agents) {
    for (size_t i = 0; i < agents.size(); ++i) std::ranges::copy(way_of(i), agents[i].observation.begin());
  }

  std::vector<float> ways_;  ///< Each courier's blocks east and north to its address.
  float price_ = 0;
};

const bool registered = register_built_in_env<Couriers>(
    "Couriers-v0", "A team delivers parcels for shared pay, less a price of fuel that only the state has.");

}  // namespace
}  // namespace troupe
