// The fused path against libtorch's autograd, and several learners against one.

#include "core/kernels/vector_math.hpp"
#include "tests/support/cases.hpp"

namespace troupe::test {
namespace {

/// One update. `others` start from the state of `lone`, and their summed gradients, their metrics and
/// their new weights must match its own.
void compare_update(UpdatePath& lone, std::deque<UpdatePath>& others) {
  std::vector<Share> shares;
  for (UpdatePath& other : others) {
    other.restore(lone.state());
    other.gradients();
    shares.push_back(other.take_gradients());
  }
  lone.gradients();
  const Share expected = lone.take_gradients();
  lone.set_gradients(std::span(&expected, 1));
  lone.apply();
  const Metrics metrics = lone.take_metrics();
  for (UpdatePath& other : others) {
    other.set_gradients(shares);
    const Share summed = other.take_gradients();
    other.set_gradients(std::span(&summed, 1));
    other.apply();
    for (size_t p = 0; p < expected.gradients.size(); ++p) {
      if (expected.gradients[p].empty()) continue;
      for (const char* name : {"gradient", "results"}) {
        CHECK(distance(summed.gradients[p].view<float>(name), expected.gradients[p].view<float>(name)) <
              1e-4);
      }
      CHECK(distance(other.weights().policies[p].view<float>("parameters"),
                     lone.weights().policies[p].view<float>("parameters")) < 1e-3);
    }
    check_same_metrics(other.take_metrics(), metrics, 1e-3);
    CHECK(weights_hash(other.state().weights) == weights_hash(others[0].state().weights));
  }
}

void compare(const Case& one, const std::string& backend, const std::string& other_backend, size_t learners) {
  Loop loop = start(one, {"model.backend=" + backend});
  const Spec other_spec = make_spec(one.script, one.settings + Settings{"model.backend=" + other_backend});
  std::deque<UpdatePath> others;
  for (size_t rank = 0; rank < learners; ++rank)
    others.emplace_back(*other_spec, Partition{rank, learners}, 0);

  for (int round = 0; round < 3; ++round) {
    for (const Draw& draw : next_draws(loop)) {
      for (UpdatePath& other : others) {
        other.restore(loop.path.state());
        other.begin(draw);
      }
      loop.path.begin(draw);
      while (loop.path.pending()) compare_update(loop.path, others);
      for (UpdatePath& other : others) other.finish();
      loop.path.finish();
    }
  }
  CHECK(loop.path.clock().updates >= 3);
}

TEST_CASE("the fused path makes autograd's update, on every instruction set") {
  for (const std::string& name : kernels::instruction_sets()) {
    CAPTURE(name);
    kernels::use_instruction_set(name);
    for_each_case(Models::mlps, [](const Case& one) { compare(one, "fused", "torch", 1); });
  }
  kernels::use_instruction_set("");
}

TEST_CASE("three learners make the update that one would, and hold identical weights") {
  for_each_case(Models::mlps, [](const Case& one) { compare(one, "fused", "fused", 3); });
  for_each_case(Models::all, [](const Case& one) { compare(one, "torch", "torch", 3); });
}

TEST_CASE("a second thread changes no bit of the weights") {
  for_each_case(Models::mlps, [](const Case& one) {
    const auto trained = [&](const char* threads) {
      Loop loop = start(one, {"model.backend=fused", threads});
      for (int round = 0; round < 4; ++round) {
        for (const Draw& draw : next_draws(loop)) loop.learn(draw);
      }
      CHECK(loop.path.clock().updates >= 4);
      return weights_hash(loop.path.state().weights);
    };
    CHECK(trained("learners.threads=1") == trained("learners.threads=2"));
  });
}

TEST_CASE("a policy explains itself by the weights that it was last given") {
  for (const char* algorithm : {"algorithm.name=ppo", "algorithm.name=dqn"}) {
    const auto weights = [&](const char* seed) {
      const Spec spec = make_spec({"env.id=CartPole-v1", algorithm, seed});
      return unpack_weights(*spec, UpdatePath(*spec, {}, 0).state()).policies[0];
    };
    const Spec spec = make_spec({"env.id=CartPole-v1", algorithm});
    const auto explained = [&](const std::vector<Batch>& versions) {
      const auto policy = spec->algorithm().make_policy({spec->policies[0], false, 0, 1});
      Decisions decisions = policy->make_decisions(1);
      decisions.rows = 1;
      std::ranges::fill(decisions.observations, std::byte{0x3e});
      Batch explanation;
      for (const Batch& version : versions) {
        policy->load(version, {});
        explanation = policy->explain(decisions);
      }
      return explanation;
    };
    CHECK((explained({weights("seed=1"), weights("seed=2")}) == explained({weights("seed=2")})));
  }
}

TEST_CASE("an optimiser's state that no run could have saved is refused") {
  const Spec spec = make_spec({"env.id=CartPole-v1", "algorithm.name=ppo"});
  const auto refusal = [&](std::string_view prefix, const Array& wrong) {
    UpdatePath path(*spec, {}, 0);
    LearnerState state = path.state();
    const Batch sound = std::exchange(state.optimiser, {});
    for (const auto& [name, array] : sound.columns())
      state.optimiser.add(
          name, name.starts_with(prefix) && array.shape().size() == wrong.shape().size() ? wrong : array);
    return error_of([&] { path.restore(state); });
  };
  CHECK_HAS(refusal("agent/steps", Array::scalar(int64_t{-1})), "is -1, which is no count");
  CHECK_HAS(refusal("agent/steps", Array::scalar(INT64_MAX)), "which is no count");
  CHECK_HAS(refusal("agent/returns/", Array(DType::f64, {0})), "has 0 numbers, not 1");
}

TEST_CASE("both backends sample the same steps") {
  for_each_case(Models::mlps, [](const Case& one) {
    const Batch fused = start(one, {"model.backend=fused"}).sample().trajectories[0];
    const Batch torch = start(one, {"model.backend=torch"}).sample().trajectories[0];
    for (const auto& [name, array] : fused.columns()) {
      if (array.type() == DType::f32) CHECK(distance(torch.view<float>(name), array.view<float>()) < 1e-5);
    }
  });
}

}  // namespace
}  // namespace troupe::test
