// What must hold of every registered algorithm. devices/stand_in_test.cpp adds that an update waits only
// once.

#include "tests/support/conformance.hpp"

#include <troupe/inference.hpp>

#include "core/algorithm/acting_alone.hpp"
#include "core/export/acting_records.hpp"
#include "core/support/thread_pool.hpp"

namespace troupe::test {
namespace {

void compare(const Case& one, const std::string& backend, const std::string& other_backend, size_t learners) {
  compare_learners(one, {"model.backend=" + backend}, {"model.backend=" + other_backend}, learners);
}

TEST_CASE("the fused path makes autograd's update, on every instruction set") {
  on_every_instruction_set(
      [] { for_each_case(Models::built_in, [](const Case& one) { compare(one, "fused", "torch", 1); }); });
}

TEST_CASE("three learners make the update that one would, and hold identical weights") {
  for_each_case(Models::built_in, [](const Case& one) { compare(one, "fused", "fused", 3); });
  for_each_case(Models::all, [](const Case& one) { compare(one, "torch", "torch", 3); });
}

TEST_CASE("threads change no bit of the weights") {
  for_each_case(Models::built_in, [](const Case& one) {
    const auto trained = [&](size_t threads, size_t least_work) {
      Loop loop = start(one, {"model.backend=fused"}, std::make_shared<ThreadPool>(threads, least_work));
      for (int round = 0; round < 4; ++round) {
        for (const Draw& draw : next_draws(loop)) loop.learn(draw);
      }
      CHECK(loop.path.clock().updates >= 4);
      return weights_hash(loop.path.state().weights);
    };
    // These models are small, so the pools share out less work than would pay.
    const std::string alone = trained(1, 1);
    CHECK(trained(2, 30'000) == alone);
    for (const size_t threads : {3, 16, 64}) CHECK(trained(threads, 3000) == alone);
  });
}

TEST_CASE("a saved learner goes on bit for bit") {
  for_each_case(Models::all, [](const Case& one) { check_resuming(one, {}); });
}

TEST_CASE("the export acts as the policy does") {
  for_each_case(Models::built_in, [](const Case& one) {
    Loop loop = start(one, {});
    const PolicySpec& trained = loop.spec->policies[0];
    for (const Draw& draw : next_draws(loop)) loop.learn(draw);
    const Batch whole = unpack_weights(*loop.spec, loop.path.state()).policies[0];
    const TempDir dir;
    export_policy(loop.spec->algorithm(), trained, whole, loop.path.clock()).write(dir.path / "policy");
    const auto [spec, weights] = ActingAlone(trained, whole);

    constexpr size_t rows = 21;
    const auto policy = loop.spec->algorithm().make_policy({spec});
    policy->load(weights, loop.path.clock());
    Decisions decisions = policy->make_decisions(rows);
    decisions.rows = rows;
    const Space& space = spec.agent.observation;
    Rng rng(1);
    Floats numbers(rows * space.size());
    std::vector<uint8_t> pixels(numbers.size());
    for (size_t i = 0; i < numbers.size(); ++i) {
      const size_t choices = space.choices().empty() ? 0 : space.choices()[i % space.size()];
      numbers[i] = choices > 0 ? static_cast<float>(rng.below(choices)) : rng.normal();
      pixels[i] = static_cast<uint8_t>(rng.next());
      if (space.whole(i % space.size())) numbers[i] = pixels[i];
    }
    const bool images = space.kind() == Space::Kind::image;
    const auto flat = images ? std::as_bytes(std::span(pixels)) : std::as_bytes(std::span(numbers));
    const ObservationLayout layout(space);
    for (size_t row = 0; row < rows; ++row)
      layout.pack(&flat[row * space.bytes()], &decisions.observations[row * layout.bytes()]);
    for (size_t i = 0; i < decisions.masks.size(); i += 4) decisions.masks[i] = 0;
    for (float& x : decisions.states) x = rng.normal();
    policy->act(decisions);

    const inference::Server server(dir.path / "policy");
    inference::Caller caller(server, rows);
    Floats actions(decisions.actions.size());
    images ? caller.act_on_images(pixels, actions, decisions.masks, decisions.states)
           : caller.act(numbers, actions, decisions.masks, decisions.states);
    CHECK_NEAR(actions, decisions.env_actions);
    CHECK(decisions.states == decisions.next_states);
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

TEST_CASE("a program's own entry takes the place of one that yields, in either order") {
  struct Thing {};
  using Things = Registry<Thing>;
  Things::add({"first", "ours", {}, true});
  Things::add({"First", "theirs", {}});
  Things::add({"second", "theirs", {}});
  Things::add({"second", "ours", {}, true});
  CHECK(Things::names() == Settings{"First", "second"});
  CHECK(Things::find("second")->summary == "theirs");
  CHECK_HAS(error_of([] { Things::add({"first", "again", {}}); }), "registered twice");
  for (const std::string name : {"a2c", "a3c", "apex", "appo", "bc", "cql", "dqn", "impala", "iql", "marwil",
                                 "ppo", "pqn", "rainbow", "sac", "td3", "tqc", "xqc", "auto", "distill"})
    CHECK(Registry<Algorithm>::find(name)->yields);
}

TEST_CASE("both backends sample the same steps") {
  for_each_case(Models::built_in, [](const Case& one) {
    const Batch fused = start(one, {"model.backend=fused"}).sample().trajectories[0];
    const Batch torch = start(one, {"model.backend=torch"}).sample().trajectories[0];
    for (const auto& [name, array] : fused.columns()) {
      if (array.type() == DType::f32) CHECK(distance(torch.view<float>(name), array.view<float>()) < 1e-5);
    }
  });
}

}  // namespace
}  // namespace troupe::test
