// The task of Andrychowicz et al. (2017, section 3.1), which random play next to never solves.
#include <algorithm>

#include "core/envs/built_in.hpp"
#include "core/envs/canvas.hpp"

namespace troupe {
namespace {

class BitFlip final : public Env {
 public:
  struct Args {
    size_t bits = 12;

    void declare(Options& options) {
      options.add("env.args.bits", &bits, "The number of bits, and the most steps in an episode.")
          .within(1, 256);
    }
  };

  explicit BitFlip(const Args& args) : own_(args.bits), goal_(args.bits) {}

  EnvSpec spec() const override {
    const Space bits = Space::multi_binary(own_.size());
    return {.agents = {{"agent", Space::dict({{"achieved_goal", bits}, {"desired_goal", bits}}),
                        Space::discrete(own_.size())}},
            .time_limit = std::ssize(own_),
            .frames_per_second = 2};
  }

  void reset(Rng& rng, std::span<Agent> agents) override {
    do {
      for (size_t i = 0; i < own_.size(); ++i) {
        own_[i] = static_cast<float>(rng.below(2));
        goal_[i] = static_cast<float>(rng.below(2));
      }
    } while (own_ == goal_);
    steps_ = 0;
    show(agents[0]);
  }

  void step(Rng& /*rng*/, std::span<Agent> agents) override {
    float& bit = own_[agents[0].choice()];
    bit = 1 - bit;
    show(agents[0]);
    const bool solved = own_ == goal_;
    agents[0].reward = solved ? 0 : -1;
    if (solved) agents[0].status = Status::terminated;
    if (++steps_ == own_.size() || solved) ++ended_;
    if (solved) ++solved_;
  }

  bool judge_goals(const GoalPairs& pairs) override {
    for (size_t i = 0; i < pairs.size(); ++i) {
      const bool solved = std::ranges::equal(pairs.achieved(i), pairs.desired(i));
      pairs.rewards[i] = solved ? 0 : -1;
      pairs.terminated[i] = solved ? 1 : 0;
    }
    return true;
  }

  void log(Metrics& metrics) override {
    if (ended_ > 0) metrics.mean("success_rate", solved_ / ended_, ended_);
    ended_ = solved_ = 0;
  }

  Array draw_frame() override {
    const auto count = static_cast<double>(own_.size());
    Canvas canvas(std::max(count / 2.8, 1.5));
    for (size_t i = 0; i < own_.size(); ++i) {
      const double x = static_cast<double>(i) - (count - 1) / 2;
      canvas.disc({x, 0.6}, 0.4, goal_[i] != 0 ? Canvas::orange : Canvas::grey)
          .disc({x, -0.6}, 0.4, own_[i] != 0 ? Canvas::blue : Canvas::grey);
    }
    return canvas.picture();
  }

 private:
  void show(Agent& agent) const {
    std::ranges::copy(goal_, std::ranges::copy(own_, agent.observation.begin()).out);
  }

  std::vector<float> own_, goal_;
  size_t steps_ = 0;
  double ended_ = 0, solved_ = 0;  ///< Since the last `log`.
};

const bool registered = register_built_in_env<BitFlip>(
    "BitFlip-v0", "Flip one bit a step until all match the goal. Each step that misses costs 1.");

}  // namespace
}  // namespace troupe
