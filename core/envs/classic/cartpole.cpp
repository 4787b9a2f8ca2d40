// The cart and pole of Barto, Sutton and Anderson (1983), with the constants of Gymnasium's
// CartPole-v1.

#include <cmath>
#include <numbers>

#include "core/envs/built_in.hpp"
#include "core/envs/canvas.hpp"
#include "core/envs/classic/start_state.hpp"

namespace troupe {
namespace {

class CartPole final : public Env {
 public:
  struct Args {
    StartState<4> start;
    bool hide_velocities = false;

    void declare(Options& options) {
      start.declare(options, "position, velocity, angle, angular velocity");
      options.add("env.args.hide_velocities", &hide_velocities,
                  "Observe only position and angle, so that a policy needs memory.");
    }
  };

  explicit CartPole(Args args) : args_(std::move(args)) {}

  EnvSpec spec() const override {
    const auto x = static_cast<float>(2 * track_limit);
    const auto a = static_cast<float>(2 * angle_limit);
    const Space observation = args_.hide_velocities
                                  ? Space::box({-x, -a}, {x, a})
                                  : Space::box({-x, -INFINITY, -a, -INFINITY}, {x, INFINITY, a, INFINITY});
    return {
        .agents = {{"agent", observation, Space::discrete(2)}}, .time_limit = 500, .frames_per_second = 50};
  }

  void reset(Rng& rng, std::span<Agent> agents) override {
    state_ = args_.start.draw(rng, {-0.05, -0.05, -0.05, -0.05}, {0.05, 0.05, 0.05, 0.05});
    show(agents[0]);
  }

  void step(Rng& /*rng*/, std::span<Agent> agents) override {
    auto& [position, velocity, angle, spin] = state_;
    const double force = 20 * agents[0].action[0] - 10;
    const double sine = std::sin(angle);
    const double cosine = std::cos(angle);
    const double push = (force + pole_moment * (spin * spin) * sine) / total_mass;
    const double angular_acceleration =
        (gravity * sine - cosine * push) /
        (half_length * (4.0 / 3.0 - pole_mass * (cosine * cosine) / total_mass));
    const double acceleration = push - pole_moment * angular_acceleration * cosine / total_mass;
    position += seconds_per_step * velocity;
    velocity += seconds_per_step * acceleration;
    angle += seconds_per_step * spin;
    spin += seconds_per_step * angular_acceleration;

    show(agents[0]);
    agents[0].reward = 1;
    if (std::abs(position) > track_limit || std::abs(angle) > angle_limit)
      agents[0].status = Status::terminated;
  }

  Array draw_frame() override {
    const double x = state_[0];
    return Canvas(1.8)
        .line({-track_limit, -0.5}, {track_limit, -0.5}, 0.01, Canvas::ink)
        .line({x - 0.15, -0.5}, {x + 0.15, -0.5}, 0.12, Canvas::blue)
        .line({x, -0.5}, {x + std::sin(state_[2]), std::cos(state_[2]) - 0.5}, 0.04, Canvas::orange)
        .picture();
  }

 private:
  static constexpr double gravity = 9.8;
  static constexpr double pole_mass = 0.1;
  static constexpr double total_mass = pole_mass + 1;
  static constexpr double half_length = 0.5;
  static constexpr double pole_moment = pole_mass * half_length;
  static constexpr double seconds_per_step = 0.02;
  static constexpr double track_limit = 2.4;
  static constexpr double angle_limit = 12 * std::numbers::pi / 180;

  void show(Agent& agent) const {
    if (args_.hide_velocities) return observe(agent, state_[0], state_[2]);
    observe(agent, state_[0], state_[1], state_[2], state_[3]);
  }

  Args args_;
  StartState<4>::State state_{};
};

const bool registered =
    register_built_in_env<CartPole>("CartPole-v1", "Balance a pole by pushing its cart left or right.");

}  // namespace
}  // namespace troupe
