// A ball falls slantwise and bounces off the walls, and a paddle must be under it when it lands. One
// frame does not show which way the ball is going, so it takes two to play well.

#include <algorithm>

#include "core/envs/built_in.hpp"
#include "core/envs/canvas.hpp"

namespace troupe {
namespace {

class Catch final : public Env {
 public:
  EnvSpec spec() const override {
    return {.agents = {{"agent", Space::image(1, side, side), Space::discrete(3)}}, .frames_per_second = 10};
  }

  void reset(Rng& rng, std::span<Agent> agents) override {
    ball_row_ = 0;
    ball_column_ = static_cast<int>(rng.below(side));
    drift_ = static_cast<int>(rng.below(3)) - 1;
    paddle_ = side / 2;
    draw(agents[0].pixels);
  }

  void step(Rng& /*rng*/, std::span<Agent> agents) override {
    Agent& agent = agents[0];
    paddle_ = std::clamp(paddle_ + static_cast<int>(agent.choice()) - 1, 1, side - 2);
    if (ball_column_ + drift_ < 0 || ball_column_ + drift_ >= side) drift_ = -drift_;
    ball_column_ += drift_;
    ++ball_row_;
    draw(agent.pixels);
    if (ball_row_ < side - 1) return;
    agent.reward = std::abs(ball_column_ - paddle_) <= 1 ? 1 : -1;
    agent.status = Status::terminated;
  }

  Array draw_frame() override {
    const auto cell = [](int row, int column) {
      return Canvas::Point{column - (side - 1) / 2.0, (side - 1) / 2.0 - row};
    };
    return Canvas(side / 2.0)
        .line(cell(side - 1, paddle_ - 1), cell(side - 1, paddle_ + 1), 0.5, Canvas::blue)
        .disc(cell(ball_row_, ball_column_), 0.45, Canvas::orange)
        .picture();
  }

 private:
  static constexpr int side = 11;

  void draw(std::span<uint8_t> pixels) const {
    const auto at = [&](int row, int column) { return pixels.begin() + (row * side + column); };
    std::ranges::fill(pixels, 0);
    std::fill_n(at(side - 1, paddle_ - 1), 3, 128);
    *at(ball_row_, ball_column_) = 255;
  }

  int ball_row_ = 0;
  int ball_column_ = 0;
  int drift_ = 0;
  int paddle_ = 0;  ///< The middle of its three cells.
};

const bool registered =
    register_built_in_env<Catch>("Catch-v0", "Catch a falling ball, from 11 x 11 pixels. Pays 1 or -1.");

}  // namespace
}  // namespace troupe
