#include "tests/support/conformance.hpp"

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
  lone.set_gradients(expected);
  lone.apply();
  const Metrics metrics = lone.take_metrics();
  for (UpdatePath& other : others) {
    other.set_gradients(sum_of(shares));
    const Share summed = other.take_gradients();
    other.set_gradients(summed);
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

}  // namespace

void compare_learners(const Case& one, const Settings& lone, const Settings& several, size_t learners) {
  Loop loop = start(one, lone);
  // Such a run is refused.
  if (learners > 1 && std::ranges::any_of(loop.spec->policies[0].model.networks(), &NetworkSpec::mixes_rows))
    return;
  const Spec other_spec = spec_of(one, several);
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

void check_resuming(const Case& one, const Settings& changes) {
  Loop loop = start(one, changes);
  Loop resumed = start(one, changes);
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
}

}  // namespace troupe::test
