// A rod of unit mass and length with a weak motor, with the constants of Gymnasium's Pendulum-v1.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/envs/built_in.hpp"
#include "core/envs/canvas.hpp"
#include "core/envs/classic/start_state.hpp"

namespace troupe {
namespace {

using std::numbers::pi;

class Pendulum final : public Env {
 public:
  struct Args {
    StartState<2> start;
    double gravity = 10;
    bool hide_velocities = false;

    void declare(Options& options) {
      start.declare(options, "angle, angular velocity");
      options.add("env.args.g", &gravity, "The acceleration of gravity.");
      options.add("env.args.hide_velocities", &hide_velocities,
                  "Observe only the angle, so that a policy needs a memory.");
    }
  };

  explicit Pendulum(Args args) : args_(std::move(args)) {}

  EnvSpec spec() const override {
    const Space observation = args_.hide_velocities ? Space::box({-1, -1}, {1, 1})
                                                    : Space::box({-1, -1, -max_spin}, {1, 1, max_spin});
    return {.agents = {{"agent", observation, Space::box({-max_torque}, {max_torque})}},
            .time_limit = 200,
            .frames_per_second = 20};
  }

  void reset(Rng& rng, std::span<Agent> agents) override {
    const auto [angle, spin] = args_.start.draw(rng, {-pi, -1}, {pi, 1});
    move_to(angle, spin, agents[0]);
  }

  void step(Rng& /*rng*/, std::span<Agent> agents) override {
    const float torque = std::clamp(agents[0].action[0], -max_torque, max_torque);
    const double from_upright = angle_ - 2 * pi * std::floor(angle_ / (2 * pi) + 0.5);
    agents[0].reward =
        static_cast<float>(-(from_upright * from_upright + 0.1 * spin_ * spin_ + 0.001 * torque * torque));
    // The motor's term is rounded to a float, as it is in Gymnasium.
    const double acceleration = 1.5 * args_.gravity * sine_ + static_cast<double>(3 * torque);
    const double spin = std::clamp<double>(spin_ + acceleration * seconds_per_step, -max_spin, max_spin);
    move_to(angle_ + spin * seconds_per_step, spin, agents[0]);
  }

  Array draw_frame() override {
    return Canvas(1.3)
        .line({0, 0}, {-std::sin(angle_), std::cos(angle_)}, 0.08, Canvas::orange)
        .disc({0, 0}, 0.04, Canvas::ink)
        .picture();
  }

 private:
  static constexpr float max_spin = 8;
  static constexpr float max_torque = 2;
  static constexpr double seconds_per_step = 0.05;

  void move_to(double angle, double spin, Agent& agent) {
    angle_ = angle;
    spin_ = spin;
    sine_ = std::sin(angle);
    if (args_.hide_velocities) return observe(agent, std::cos(angle), sine_);
    observe(agent, std::cos(angle), sine_, spin);
  }

  Args args_;
  double angle_ = 0;
  double spin_ = 0;
  double sine_ = 0;
};

const bool registered = register_built_in_env<Pendulum>(
    "Pendulum-v1", "Swing a pendulum up and hold it there with a weak motor.");

}  // namespace
}  // namespace troupe
