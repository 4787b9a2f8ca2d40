// Two hanging links with a motor at the elbow, as in Sutton and Barto's book and Gymnasium's
// Acrobot-v1. Each link has mass, length and moment of inertia 1, and its centre half way along.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/envs/built_in.hpp"
#include "core/envs/canvas.hpp"
#include "core/envs/classic/start_state.hpp"

namespace troupe {
namespace {

using std::numbers::pi;

class Acrobot final : public Env {
 public:
  struct Args {
    StartState<4> start;
    void declare(Options& options) {
      start.declare(options, "shoulder angle, elbow angle, and their velocities");
    }
  };

  explicit Acrobot(Args args) : args_(std::move(args)) {}

  EnvSpec spec() const override {
    const auto s = static_cast<float>(max_shoulder_spin);
    const auto e = static_cast<float>(max_elbow_spin);
    const Space observation = Space::box({-1, -1, -1, -1, -s, -e}, {1, 1, 1, 1, s, e});
    return {
        .agents = {{"agent", observation, Space::discrete(3)}}, .time_limit = 500, .frames_per_second = 15};
  }

  void reset(Rng& rng, std::span<Agent> agents) override {
    state_ = args_.start.draw(rng, {-0.1, -0.1, -0.1, -0.1}, {0.1, 0.1, 0.1, 0.1});
    show(agents[0]);
  }

  void step(Rng& /*rng*/, std::span<Agent> agents) override {
    state_ = runge_kutta(state_, static_cast<double>(agents[0].choice()) - 1);
    auto& [shoulder, elbow, shoulder_spin, elbow_spin] = state_;
    shoulder = std::remainder(shoulder, 2 * pi);
    elbow = std::remainder(elbow, 2 * pi);
    shoulder_spin = std::clamp(shoulder_spin, -max_shoulder_spin, max_shoulder_spin);
    elbow_spin = std::clamp(elbow_spin, -max_elbow_spin, max_elbow_spin);

    show(agents[0]);
    const double tip_height = -std::cos(shoulder) - std::cos(shoulder + elbow);
    if (tip_height > 1) {
      agents[0].status = Status::terminated;
    } else {
      agents[0].reward = -1;
    }
  }

  Array draw_frame() override {
    const Canvas::Point elbow{std::sin(state_[0]), -std::cos(state_[0])};
    const Canvas::Point tip{elbow.x + std::sin(state_[0] + state_[1]),
                            elbow.y - std::cos(state_[0] + state_[1])};
    return Canvas(2.2)
        .line({-3, 1}, {3, 1}, 0.01, Canvas::ink)
        .line({0, 0}, elbow, 0.08, Canvas::blue)
        .line(elbow, tip, 0.08, Canvas::orange)
        .picture();
  }

 private:
  using State = StartState<4>::State;

  static constexpr double gravity = 9.8;
  static constexpr double seconds_per_step = 0.2;
  static constexpr double max_shoulder_spin = 4 * pi;
  static constexpr double max_elbow_spin = 9 * pi;

  static State rates(const State& state, double torque) {
    const auto [shoulder, elbow, shoulder_spin, elbow_spin] = state;
    const double bend = std::sin(elbow);
    const double inertia = 3.5 + std::cos(elbow);
    const double coupling = 1.25 + 0.5 * std::cos(elbow);
    const double elbow_load = 0.5 * gravity * std::sin(shoulder + elbow);
    const double shoulder_load = -(0.5 * elbow_spin + shoulder_spin) * elbow_spin * bend +
                                 1.5 * gravity * std::sin(shoulder) + elbow_load;
    const double elbow_acceleration = (torque + coupling / inertia * shoulder_load -
                                       0.5 * shoulder_spin * shoulder_spin * bend - elbow_load) /
                                      (1.25 - coupling * coupling / inertia);
    return {shoulder_spin, elbow_spin, -(coupling * elbow_acceleration + shoulder_load) / inertia,
            elbow_acceleration};
  }

  /// One step of the classical fourth-order method.
  static State runge_kutta(const State& state, double torque) {
    const auto advanced = [](State from, const State& rate, double seconds) {
      for (size_t i = 0; i < from.size(); ++i) from[i] += seconds * rate[i];
      return from;
    };
    const State k1 = rates(state, torque);
    const State k2 = rates(advanced(state, k1, seconds_per_step / 2), torque);
    const State k3 = rates(advanced(state, k2, seconds_per_step / 2), torque);
    const State k4 = rates(advanced(state, k3, seconds_per_step), torque);
    return advanced(state, advanced(advanced(advanced(k1, k2, 2), k3, 2), k4, 1), seconds_per_step / 6);
  }

  void show(Agent& agent) const {
    const auto [shoulder, elbow, shoulder_spin, elbow_spin] = state_;
    observe(agent, std::cos(shoulder), std::sin(shoulder), std::cos(elbow), std::sin(elbow), shoulder_spin,
            elbow_spin);
  }

  Args args_;
  State state_{};
};

const bool registered =
    register_built_in_env<Acrobot>("Acrobot-v1", "Swing the tip of a two-link chain above a line.");

}  // namespace
}  // namespace troupe
