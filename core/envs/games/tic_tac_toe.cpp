// Two agents take turns, and a mask rules out the squares that are taken. Each sees a square as 0 if
// it is free, 1 if it is its own and 2 if it is the other's, so that one policy can play both.

#include <algorithm>
#include <array>

#include "core/envs/built_in.hpp"
#include "core/envs/canvas.hpp"

namespace troupe {
namespace {

class TicTacToe final : public Env {
 public:
  EnvSpec spec() const override {
    const Space board = Space::multi_discrete(std::vector<size_t>(squares, 3));
    return {.agents = {{"cross", board, Space::discrete(squares), true},
                       {"nought", board, Space::discrete(squares), true}},
            .frames_per_second = 2};
  }

  void reset(Rng& rng, std::span<Agent> agents) override {
    marks_ = {};
    mover_ = rng.below(2);
    show(agents);
  }

  void step(Rng& /*rng*/, std::span<Agent> agents) override {
    const size_t player = std::exchange(mover_, 1 - mover_);
    const unsigned square = 1U << agents[player].choice();
    if (taken() & square) fail("square {} is taken", agents[player].choice());
    marks_[player] |= square;
    show(agents);

    // In octal, each digit is a row.
    constexpr std::array<unsigned, 8> lines{0007, 0070, 0700, 0111, 0222, 0444, 0421, 0124};
    const bool won =
        std::ranges::any_of(lines, [&](unsigned line) { return (marks_[player] & line) == line; });
    if (!won && taken() != 0777) return;
    agents[player].reward = won ? 1 : 0;
    agents[mover_].reward = won ? -1 : 0;
    agents[0].status = agents[1].status = Status::terminated;
  }

  Array draw_frame() override {
    Canvas canvas(1.7);
    for (const double at : {-0.5, 0.5})
      canvas.line({at, -1.5}, {at, 1.5}, 0.02, Canvas::grey).line({-1.5, at}, {1.5, at}, 0.02, Canvas::grey);
    unsigned square = 1;
    for (const double y : {1, 0, -1}) {
      for (const double x : {-1, 0, 1}) {
        if (marks_[0] & square)
          canvas.line({x - 0.3, y - 0.3}, {x + 0.3, y + 0.3}, 0.06, Canvas::blue)
              .line({x - 0.3, y + 0.3}, {x + 0.3, y - 0.3}, 0.06, Canvas::blue);
        if (marks_[1] & square) canvas.disc({x, y}, 0.37, Canvas::orange).disc({x, y}, 0.25, {255, 255, 255});
        square <<= 1;
      }
    }
    return canvas.picture();
  }

 private:
  static constexpr size_t squares = 9;

  unsigned taken() const { return marks_[0] | marks_[1]; }

  void show(std::span<Agent> agents) const {
    for (size_t player = 0; player < 2; ++player) {
      agents[player].status = player == mover_ ? Status::acting : Status::waiting;
      for (size_t i = 0; i < squares; ++i) {
        agents[player].observation[i] =
            static_cast<float>((marks_[player] >> i & 1) + 2 * (marks_[1 - player] >> i & 1));
        agents[player].mask[i] = (taken() >> i & 1) == 0 ? 1 : 0;
      }
    }
  }

  std::array<unsigned, 2> marks_{};  ///< A bit for each square.
  size_t mover_ = 0;
};

const bool registered = register_built_in_env<TicTacToe>(
    "TicTacToe-v0", "Noughts and crosses for the agents cross and nought. Either may start. A win pays 1.");

}  // namespace
}  // namespace troupe
