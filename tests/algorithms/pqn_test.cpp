#include "tests/support/cases.hpp"

namespace troupe::test {
namespace {

const Settings backends{"model.backend=fused", "model.backend=torch"};

TEST_CASE("PQN's target is the lambda-return of the best allowed Q") {
  // Three steps pay 1 each, from states whose best Q is 0, 2 and 4. Their returns are 2.0625, 2.25 and 1.
  const Script script{.play =
                          [](const Moment& m) {
                            m.agent().observation[0] = static_cast<float>(m.time);
                            m.agent().reward = 1;
                            m.agent().mask[1] = 0;
                            if (m.time == 3) m.agent().status = Status::terminated;
                          },
                      .agents = {Script::agent("agent", 1, Space::discrete(3), true)}};
  for (const std::string& backend : backends) {
    Loop loop(
        make_spec(script, {"algorithm.name=pqn", "model.hidden=[]", "model.normalize_observations=false",
                           "algorithm.fragment_steps=3", "algorithm.gamma=0.5", "algorithm.lambda=0.5",
                           "algorithm.epsilon=0", backend}));
    loop.pin({{"q.0.weight", {1, 100, 2}}});
    const Draw draw = next_draws(loop).back();
    CHECK_NEAR(gradient_of(loop, draw, "q.0.bias"), {-2.0625F / 3, 0, (3 - 0.25F) / 3});
    CHECK(metrics_of(loop, draw)["q_loss"] == doctest::Approx(2.219401));
  }
}

}  // namespace
}  // namespace troupe::test
