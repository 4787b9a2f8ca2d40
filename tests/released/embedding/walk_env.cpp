// An environment of one's own: `env.id = "Walk-v0"`, with `env.args.goal`.

#include <troupe/env.hpp>

namespace {

using namespace troupe;

class Walk final : public Env {
 public:
  struct Args {
    double goal = 9;
    void declare(Options& options) {
      options.add("env.args.goal", &goal, "Where the walk ends.").within(1, 40);
    }
  };

  explicit Walk(const Args& args) : goal_(args.goal) {}

  EnvSpec spec() const override {
    return {.agents = {{"agent", Space::box({-6}, {6}), Space::discrete(2)}}, .time_limit = 50};
  }

  void reset(Rng& rng, std::span<Agent> agents) override {
    place_ = static_cast<float>(rng.uniform(-1, 1));
    agents[0].observation[0] = place_ / 10;
  }

  void step(Rng& /*rng*/, std::span<Agent> agents) override {
    place_ += agents[0].choice() == 1 ? 1 : -1;
    agents[0].observation[0] = place_ / 10;
    agents[0].reward = -1;
    if (place_ > goal_) agents[0].status = Status::terminated;
  }

 private:
  double goal_;
  float place_ = 0;
};

const bool registered = register_env<Walk>("Walk-v0", "Walk to the right.");

}  // namespace
