// Moore's (1990) underpowered car in a valley, with the constants of Gymnasium's two versions.

#include <algorithm>
#include <cmath>

#include "core/envs/built_in.hpp"
#include "core/envs/canvas.hpp"
#include "core/envs/classic/start_state.hpp"

namespace troupe {
namespace {

/// `Real` is the precision in which Gymnasium keeps the version's state.
template <class Real>
class Valley : public Env {
 public:
  struct Args {
    StartState<2> start;
    double goal_velocity = 0;

    void declare(Options& options) {
      start.declare(options, "position, velocity");
      options.add("env.args.goal_velocity", &goal_velocity,
                  "The least velocity at which the flag counts as reached.");
    }
  };

  explicit Valley(Args args) : args_(std::move(args)) {}

  void reset(Rng& rng, std::span<Agent> agents) final {
    const auto [position, velocity] = args_.start.draw(rng, {-0.6, 0}, {-0.4, 0});
    position_ = static_cast<Real>(position);
    velocity_ = static_cast<Real>(velocity);
    observe(agents[0], position_, velocity_);
  }

 protected:
  static Space observation() { return Space::box({-1.2F, -0.07F}, {0.6F, 0.07F}); }

  /// Moves the car, and says whether it has reached the flag.
  bool drive(Real thrust, Real flag, Agent& agent) {
    constexpr auto wall = static_cast<Real>(-1.2);
    constexpr auto top_speed = static_cast<Real>(0.07);
    const auto slope = static_cast<Real>(0.0025 * std::cos(static_cast<double>(3 * position_)));
    velocity_ = std::clamp(velocity_ + (thrust - slope), -top_speed, top_speed);
    position_ = std::clamp(position_ + velocity_, wall, static_cast<Real>(0.6));
    if (position_ == wall) velocity_ = std::max<Real>(velocity_, 0);
    observe(agent, position_, velocity_);
    if (position_ >= flag && velocity_ >= args_.goal_velocity) agent.status = Status::terminated;
    return agent.status == Status::terminated;
  }

  Array draw_frame() override {
    const auto ground = [](double x) { return Canvas::Point{x + 0.3, 0.3 * std::sin(3 * x)}; };
    Canvas canvas(0.65);
    for (int i = -60; i < 30; ++i) canvas.line(ground(i / 50.0), ground((i + 1) / 50.0), 0.005, Canvas::ink);
    return canvas.disc(ground(0.5), 0.02, Canvas::orange)
        .disc(ground(position_), 0.04, Canvas::blue)
        .picture();
  }

 private:
  Args args_;
  Real position_ = 0;
  Real velocity_ = 0;
};

struct MountainCar final : Valley<double> {
  using Valley::Valley;

  EnvSpec spec() const override {
    return {.agents = {{"agent", observation(), Space::discrete(3)}}, .time_limit = 200};
  }

  void step(Rng& /*rng*/, std::span<Agent> agents) override {
    drive(0.001 * (static_cast<double>(agents[0].choice()) - 1), 0.5, agents[0]);
    agents[0].reward = -1;
  }
};

struct ContinuousMountainCar final : Valley<float> {
  using Valley::Valley;

  EnvSpec spec() const override {
    return {.agents = {{"agent", observation(), Space::box({-1}, {1})}}, .time_limit = 999};
  }

  void step(Rng& /*rng*/, std::span<Agent> agents) override {
    const float throttle = agents[0].action[0];
    const bool arrived = drive(0.0015F * std::clamp(throttle, -1.0F, 1.0F), 0.45F, agents[0]);
    agents[0].reward = (arrived ? 100.0F : 0.0F) - 0.1F * throttle * throttle;
  }
};

const bool registered = register_built_in_env<MountainCar>(
                            "MountainCar-v0", "Rock a weak car out of a valley, with three gears.") &&
                        register_built_in_env<ContinuousMountainCar>(
                            "MountainCarContinuous-v0", "Rock a weak car out of a valley, with a throttle.");

}  // namespace
}  // namespace troupe
