#include "core/learner/exchange.hpp"

#include "core/checkpoint/checkpoint_store.hpp"
#include "core/run/preflight.hpp"
#include "tests/support/harness.hpp"

namespace troupe::test {
namespace {

/// The second policy has no part in it.
Share random_share(Rng& rng, size_t weights) {
  Share share{std::vector<Batch>(2), {}};
  for (const auto& [name, size] : {std::pair{"gradient", weights}, {"results", size_t{3}}}) {
    for (float& value : share.gradients[0].add(name, Array(DType::f32, {size})).edit<float>())
      value = static_cast<float>(std::exp(rng.uniform(-9, 9)) * rng.uniform(-1, 1));
  }
  share.metrics.sum("rows", 1);
  return share;
}

TEST_CASE(
    "in whatever order the parts come, each learner has the sum by rank, and sends under two gradients") {
  constexpr int64_t updates = 4;
  for (const size_t count : {2, 3, 8, 16}) {
    CAPTURE(count);
    Rng rng(count);
    std::vector<std::vector<Share>> terms(updates);
    for (auto& of_update : terms)
      std::generate_n(std::back_inserter(of_update), count, [&] { return random_share(rng, 1001); });

    std::vector<std::pair<size_t, GradientPart>> in_flight;
    std::vector<Exchange> learners;
    std::vector<size_t> made(count);
    for (size_t rank = 0; rank < count; ++rank) {
      learners.emplace_back(Partition{rank, count}, 5,
                            [&](size_t to, const GradientPart& part) { in_flight.emplace_back(to, part); });
      learners.back().begin(0, terms[0][rank]);
      learners.back().take({0, (rank + 1) % count, true, random_share(rng, 7), /*generation=*/4});
    }
    Metrics metrics;
    while (!in_flight.empty()) {
      std::swap(in_flight[rng.below(in_flight.size())], in_flight.back());
      const auto [to, part] = in_flight.back();
      in_flight.pop_back();
      learners[to].take(part);
      while (const auto total = learners[to].finish(metrics)) {
        const Share expected = sum_of(terms[made[to]]);
        for (const char* name : {"gradient", "results"})
          CHECK(values(total->gradients[0], name) == values(expected.gradients[0], name));
        CHECK(total->gradients[1].empty());
        CHECK(total->metrics["rows"] == count);
        if (++made[to] < updates) learners[to].begin(static_cast<int64_t>(made[to]), terms[made[to]][to]);
      }
    }
    CHECK(made == std::vector<size_t>(count, updates));
    CHECK(metrics["gradients_sent"] == doctest::Approx(2.0 * (count - 1) / count));
  }
}

TEST_CASE("eight learners make one learner's updates") {
  for (const Settings& method :
       {Settings{"algorithm.name=ppo", "algorithm.fragment_steps=64", "algorithm.minibatch_size=32"},
        Settings{"algorithm.name=dqn", "algorithm.warmup_steps=32", "algorithm.batch_size=5",
                 "replay.selector=prioritized"}}) {
    CAPTURE(method[0]);
    const auto weights_after = [&](const char* learners, const char* updates) {
      const Spec spec = make_spec(noise(3, Space::discrete(3)),
                                  method + Settings{learners, updates, "algorithm.adam_epsilon=1e-3",
                                                    "algorithm.learning_rate=0.01"});
      const TempDir dir;
      const Run run = train(spec, dir.path);
      if (spec->config().total_learners() == 8)
        CHECK(run.result.metrics["gradients_sent"] == doctest::Approx(1.75).epsilon(0.01));
      const auto saved = CheckpointStore(dir.path).newest_whole(Load::weights).checkpoint;
      return values(unpack_weights(*spec, saved.value().learner).policies[0], "parameters");
    };
    const Floats alone = weights_after("learners.count=1", "stop.updates=6");
    CHECK(distance(weights_after("learners.count=8", "stop.updates=6"), alone) < 1e-5);
    CHECK(distance(weights_after("learners.count=1", "stop.updates=5"), alone) > 1e-4);
  }
}

TEST_CASE("a minibatch that is too small for its learners gets a warning") {
  const auto warnings = [](const Settings& more) {
    std::string all;
    check_run(
        *make_spec(Settings{"env.id=Pendulum-v1", "algorithm.name=sac", "model.hidden=[256, 256]"} + more),
        [&](Severity, const std::string& text) { all += text; });
    return all;
  };
  CHECK_HAS(warnings({"learners.count=8", "algorithm.batch_size=32"}),
            "32 steps is too small for 8 learners");
  CHECK_HAS(warnings({"learners.count=8", "algorithm.batch_size=32"}),
            "use one, or raise algorithm.batch_size");
  CHECK(warnings({"learners.count=8", "algorithm.batch_size=4096"}) == "");
  CHECK(warnings({"algorithm.batch_size=1"}) == "");
}

}  // namespace
}  // namespace troupe::test
