// The fused path against libtorch's autograd, and several learners against one.

#include "core/kernels/vector_math.hpp"
#include "tests/support/harness.hpp"

namespace troupe::test {
namespace {

struct Case {
  Script script;
  Settings settings;
};

/// Every algorithm on shapes that fill no vector, tile or sweep exactly, and on some that do.
std::vector<Case> cases() {
  const Space plane = Space::box({-1, 0}, {1, 5});
  const Settings ppo{"algorithm.name=ppo", "algorithm.epochs=2", "algorithm.entropy_weight=0.1",
                     "algorithm.clip=0.02", "algorithm.learning_rate=0.01"};
  const Settings dqn{"algorithm.name=dqn",           "algorithm.warmup_steps=0",
                     "algorithm.fragment_steps=20",  "algorithm.updates_per_step=0.1",
                     "algorithm.learning_rate=0.01", "algorithm.target_period=30"};
  return {
      {noise(4, Space::discrete(2)),
       ppo + Settings{"algorithm.fragment_steps=256", "algorithm.minibatch_size=128"}},
      {noise(1, Space::discrete(1)), ppo + Settings{"algorithm.fragment_steps=1", "model.hidden=[1]"}},
      {noise(17, Space::discrete(19), true),
       ppo + Settings{"algorithm.fragment_steps=131", "model.hidden=[33, 7, 130]", "model.activation=relu"}},
      {noise(3, plane), ppo + Settings{"algorithm.fragment_steps=67", "algorithm.minibatch_size=23",
                                       "model.hidden=[49, 15]", "model.initial_log_std=-0.5"}},
      {noise(150, Space::box(Floats(9, -1), Floats(9, 1))),
       ppo + Settings{"algorithm.fragment_steps=300", "algorithm.minibatch_size=300", "model.hidden=[]"}},
      {noise(5, Space::discrete(6), true),
       ppo + Settings{"algorithm.fragment_steps=37", "model.hidden=[81]", "model.shared=true"}},
      {noise(5, plane), ppo + Settings{"algorithm.fragment_steps=9", "model.shared=true",
                                       "model.activation=relu", "env.copies=2"}},
      {noise(4, Space::discrete(2)), dqn},
      {noise(7, Space::discrete(9), true),
       dqn + Settings{"algorithm.batch_size=37", "model.hidden=[21, 50]", "replay.selector=prioritized"}},
      {noise(3, Space::discrete(3), true),
       dqn + Settings{"algorithm.batch_size=1", "algorithm.dueling=false", "algorithm.double_q=false",
                      "model.activation=tanh", "algorithm.huber_delta=0.3"}},
  };
}

/// Runs three rounds on the fused path. At every update, `others` start from its state, and their
/// summed gradients, their metrics and their new weights must match its own.
void compare(const Case& one, const Settings& changes, size_t learners) {
  Loop loop(make_spec(one.script, one.settings + Settings{"model.backend=fused"}));
  const Spec other_spec = make_spec(one.script, one.settings + changes);
  std::deque<UpdatePath> others;
  for (size_t rank = 0; rank < learners; ++rank) others.emplace_back(*other_spec, Shard{rank, learners}, 0);

  for (int round = 0; round < 3; ++round) {
    loop.gather();
    while (const auto draw = loop.shard.draw()) {
      for (UpdatePath& other : others) {
        other.restore(loop.path.state());
        other.begin(*draw);
      }
      loop.path.begin(*draw);
      while (loop.path.pending()) {
        std::vector<std::vector<Batch>> shares;
        for (UpdatePath& other : others) {
          other.restore(loop.path.state());
          other.gradients();
          shares.push_back(other.take_gradients());
        }
        loop.path.gradients();
        const std::vector<Batch> expected = loop.path.take_gradients();
        loop.path.apply();
        const Metrics metrics = loop.path.take_metrics();
        for (UpdatePath& other : others) {
          other.set_gradients(shares);
          const std::vector<Batch> summed = other.take_gradients();
          other.apply();
          const Metrics other_metrics = other.take_metrics();
          for (size_t p = 0; p < expected.size(); ++p) {
            if (expected[p].empty()) continue;
            CHECK(distance(summed[p].view<float>("gradient"), expected[p].view<float>("gradient")) < 1e-4);
            CHECK(distance(summed[p].view<float>("results"), expected[p].view<float>("results")) < 1e-4);
            CHECK(distance(other.weights().policies[p].view<float>("parameters"),
                           loop.path.weights().policies[p].view<float>("parameters")) < 1e-3);
          }
          for (const Metrics::Entry& entry : metrics.entries()) {
            CAPTURE(entry.name);
            if (!entry.name.starts_with("seconds_"))
              CHECK(other_metrics[entry.name] == doctest::Approx(entry.value()).epsilon(1e-3));
          }
          CHECK(weights_hash(other.state().weights) == weights_hash(others[0].state().weights));
        }
      }
      for (UpdatePath& other : others) other.finish();
      loop.shard.learned(loop.path.finish());
    }
    loop.weights = loop.path.publish();
  }
  CHECK(loop.path.clock().updates >= 3);
}

void for_each_case(const std::function<void(const Case&)>& check) {
  for (const Case& one : cases()) {
    INFO(fmt::format("{}", fmt::join(one.settings, " ")));
    check(one);
  }
}

TEST_CASE("the fused path makes autograd's update, on every instruction set") {
  for (const std::string& name : kernels::instruction_sets()) {
    CAPTURE(name);
    kernels::use_instruction_set(name);
    for_each_case([](const Case& one) { compare(one, {"model.backend=torch"}, 1); });
  }
  kernels::use_instruction_set("");
}

TEST_CASE("three learners make the update that one would, and hold identical weights") {
  for_each_case([](const Case& one) {
    compare(one, {"model.backend=fused"}, 3);
    compare(one, {"model.backend=torch"}, 3);
  });
}

TEST_CASE("both backends sample the same steps") {
  for_each_case([](const Case& one) {
    const Batch fused =
        Loop(make_spec(one.script, one.settings + Settings{"model.backend=fused"})).sample().trajectories[0];
    const Batch torch =
        Loop(make_spec(one.script, one.settings + Settings{"model.backend=torch"})).sample().trajectories[0];
    for (const auto& [name, array] : fused.columns()) {
      if (array.type() == DType::f32) CHECK(distance(torch.view<float>(name), array.view<float>()) < 1e-5);
    }
  });
}

}  // namespace
}  // namespace troupe::test
