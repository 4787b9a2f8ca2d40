// What must hold of every registered algorithm. devices/stand_in_test.cpp adds that an update waits only
// once.

#include <troupe/inference.hpp>

#include "core/export/acting_records.hpp"
#include "tests/support/cases.hpp"

namespace troupe::test {
namespace {

constexpr double tolerance = 3e-4;

/// The shares of `others` in the next update, from the state of `lone`, and then its own.
std::pair<std::vector<Share>, Share> gradients_of(UpdatePath& lone, std::deque<UpdatePath>& others) {
  std::vector<Share> shares;
  for (UpdatePath& other : others) {
    other.restore(lone.state());
    other.gradients();
    shares.push_back(other.take_gradients());
  }
  lone.gradients();
  return {shares, lone.take_gradients()};
}

/// The largest difference between the sum of the shares and the whole.
Worst difference(const RunSpec& spec, std::span<const Share> shares, const Share& whole) {
  Worst worst;
  for (size_t p = 0; p < whole.gradients.size(); ++p) {
    if (whole.gradients[p].empty()) continue;
    const Floats expected = values(whole.gradients[p], "gradient");
    Floats sum(expected.size());
    for (const Share& share : shares)
      std::ranges::transform(sum, share.gradients[p].view<float>("gradient"), sum.begin(), std::plus());
    if (const Worst found = worst_tensor(spec.policies[p].model, sum, expected);
        found.distance > worst.distance)
      worst = found;
  }
  return worst;
}

/// Rounding may put the input of a ReLU on either side of 0, and both gradients are then right. This moves it
/// off 0, which would cure no fault.
LearnerState with_shifted_biases(LearnerState state) {
  for (auto& [name, array] : state.weights.columns()) {
    if (!name.ends_with(".bias")) continue;
    Floats biases(array.view<float>().begin(), array.view<float>().end());
    for (float& bias : biases) bias += 2e-5F;
    array = Array::of(biases);
  }
  return state;
}

/// One update. `others` start from the state of `lone`, and their gradients, their metrics and their new
/// weights must match its own.
void compare_update(const RunSpec& spec, UpdatePath& lone, std::deque<UpdatePath>& others) {
  const LearnerState before = lone.state();
  auto [shares, expected] = gradients_of(lone, others);
  if (difference(spec, shares, expected).distance >= tolerance) {
    lone.restore(with_shifted_biases(before));
    std::tie(shares, expected) = gradients_of(lone, others);
  }
  const Worst worst = difference(spec, shares, expected);
  CAPTURE(worst.name);
  CHECK(worst.distance < tolerance);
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
      // Each learner lists the errors of its own sequences step by step. The feedback has them in order.
      Floats results = values(summed.gradients[p], "results");
      Floats expected_results = values(expected.gradients[p], "results");
      if (spec.plan.replay && spec.policies[p].model.trunk().is_recurrent())
        std::ranges::sort(results), std::ranges::sort(expected_results);
      CHECK(distance(results, expected_results) < 1e-4);
      CHECK(distance(other.weights().policies[p].view<float>("parameters"),
                     lone.weights().policies[p].view<float>("parameters")) < 1e-3);
    }
    check_same_metrics(other.take_metrics(), metrics, 1e-3);
    CHECK(weights_hash(other.state().weights) == weights_hash(others[0].state().weights));
  }
}

void compare(const Case& one, const std::string& backend, const std::string& other_backend, size_t learners) {
  Loop loop = start(one, {"model.backend=" + backend});
  const Spec other_spec = spec_of(one, {"model.backend=" + other_backend});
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
      while (loop.path.pending()) compare_update(*loop.spec, loop.path, others);
      const Feedback expected = loop.path.finish();
      for (UpdatePath& other : others) {
        const Feedback found = other.finish();
        for (size_t p = 0; p < expected.errors.size(); ++p) {
          if (expected.errors[p].empty()) continue;
          CHECK(distance(values(found.errors[p], column::error), values(expected.errors[p], column::error)) <
                1e-3);
        }
      }
    }
  }
  CHECK(loop.path.clock().updates >= 3);
}

TEST_CASE("the fused path makes autograd's update, on every instruction set") {
  on_every_instruction_set(
      [] { for_each_case(Models::built_in, [](const Case& one) { compare(one, "fused", "torch", 1); }); });
}

TEST_CASE("three learners make the update that one would, and hold identical weights") {
  for_each_case(Models::built_in, [](const Case& one) { compare(one, "fused", "fused", 3); });
  for_each_case(Models::all, [](const Case& one) { compare(one, "torch", "torch", 3); });
}

TEST_CASE("a second thread changes no bit of the weights") {
  for_each_case(Models::built_in, [](const Case& one) {
    const auto trained = [&](size_t threads) {
      Loop loop = start(one, {"model.backend=fused", fmt::format("learners.threads={}", threads)});
      REQUIRE(loop.spec->learner_threads() == threads);
      for (int round = 0; round < 4; ++round) {
        for (const Draw& draw : next_draws(loop)) loop.learn(draw);
      }
      CHECK(loop.path.clock().updates >= 4);
      return weights_hash(loop.path.state().weights);
    };
    CHECK(trained(1) == trained(2));
  });
}

TEST_CASE("a saved learner goes on bit for bit") {
  for_each_case(Models::all, [](const Case& one) {
    Loop loop = start(one, {});
    Loop resumed = start(one, {});
    for (int round = 0; round < 3; ++round) {
      if (round == 1) resumed.restore(loop.path.state());
      for (const Draw& draw : next_draws(loop)) {
        // The returns of episodes that were cut are not saved, since a resumed run starts new ones.
        if (round == 0) resumed.learn(draw), resumed.learn(draw);
        loop.learn(draw);
        if (round > 0) resumed.learn(draw);
      }
    }
    CHECK(loop.path.clock().updates >= 3);
    CHECK((resumed.path.state().weights == loop.path.state().weights));
    CHECK((resumed.path.state().optimiser == loop.path.state().optimiser));
  });
}

TEST_CASE("the export acts as the policy does") {
  for_each_case(Models::built_in, [](const Case& one) {
    Loop loop = start(one, {});
    const PolicySpec& spec = loop.spec->policies[0];
    for (const Draw& draw : next_draws(loop)) loop.learn(draw);
    const Batch weights = unpack_weights(*loop.spec, loop.path.state()).policies[0];
    const TempDir dir;
    export_policy(loop.spec->algorithm(), spec, weights, loop.path.clock()).write(dir.path / "policy");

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
                                 "ppo", "pqn", "rainbow", "sac", "td3", "tqc"})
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
