#include <atomic>
#include <future>

#include <troupe/inference.hpp>

#include "core/export/acting_records.hpp"
#include "core/export/onnx_graph.hpp"
#include "core/support/machine.hpp"
#include "tests/support/graph_bench.hpp"

namespace troupe::test {
namespace {

ExportedPolicy exported(const Loop& loop) {
  return export_policy(loop.spec->algorithm(), loop.spec->policies[0],
                       unpack_weights(*loop.spec, loop.path.state()).policies[0]);
}

/// A policy whose two actions are both `action`, whatever it sees.
fs::path write_policy(const fs::path& file, float action, size_t inputs = 3) {
  Loop loop(make_spec(noise(inputs, Space::box({-1, -1}, {1, 1})),
                      {"algorithm.name=ppo", "model.normalize_observations=false"}));
  loop.pin({{"policy.2.bias", {action, action}}});
  exported(loop).write(file);
  return file;
}

TEST_CASE("many threads are served without allocating while policies are swapped in") {
  const TempDir dir;
  const std::array files{write_policy(dir.path / "a", 0.25F), write_policy(dir.path / "b", -0.5F)};
  inference::Server server(files[0]);
  std::atomic<int> finished = 0;
  const auto serve = [&] {
    inference::Caller caller(server, 5);
    const Floats observations(15, 1);
    Floats actions(10);
    int changes = 0;
    size_t mixed = 0;
    const size_t before = allocations();
    for (float last = 0; changes < 20; changes += std::exchange(last, actions[0]) != actions[0] ? 1 : 0) {
      caller.act(observations, actions);
      mixed += std::ranges::count(actions, 0.25F) == 10 || std::ranges::count(actions, -0.5F) == 10 ? 0 : 1;
    }
    const size_t allocated = allocations() - before;
    ++finished;
    return std::vector{mixed, allocated};
  };
  std::array<std::future<std::vector<size_t>>, 4> threads;
  for (auto& thread : threads) thread = std::async(std::launch::async, serve);
  for (size_t swaps = 1; finished < 4; ++swaps) server.swap_in(files[swaps % 2]);
  for (auto& thread : threads) CHECK(thread.get() == std::vector<size_t>{0, 0});
}

TEST_CASE("a bad policy or a bad call is named, and the old policy stays") {
  const TempDir dir;
  inference::Server server(write_policy(dir.path / "a", 0.25F));
  const auto swapped = [&](const std::string& bytes) {
    replace_file(dir.path / "bad", bytes);
    return error_of([&] { server.swap_in(dir.path / "bad"); });
  };
  std::string bytes = read_text(dir.path / "a", 1'000'000);
  CHECK_HAS(swapped(bytes.substr(0, bytes.size() / 2)), "cannot load the policy");
  CHECK_HAS(swapped(read_text(write_policy(dir.path / "wide", 0, 4), 1'000'000)), "has other spaces");
  bytes.back() ^= 1;
  CHECK_HAS(swapped(bytes), "does not match its checksum");
  CHECK_HAS(swapped(bytes.replace(bytes.find(R"("format":"3")"), 12, R"("format":"4")")),
            "format 4, and this Troupe reads formats up to 3");

  inference::Caller caller(server);
  Floats actions(2);
  CHECK_HAS(error_of([&] { caller.act(Floats{1, NAN, 1}, actions); }), "observation 0 has nan at index 1");
  CHECK_HAS(error_of([&] { caller.act(Floats{1, 1}, actions); }), "there must be 3 observed numbers");
  Floats more(4);
  CHECK_HAS(error_of([&] { caller.act(Floats(6), more); }), "2 rows are more than the caller was made for");
  caller.act(Floats{1, 1, 1}, actions);
  CHECK(actions == Floats{0.25F, 0.25F});
}

TEST_CASE("a normaliser is exported, however faint its numbers") {
  for (const float size : {1e-3F, 1e-7F}) {
    // The second number never changes in training, so the policy does not see it.
    const Script script{
        .play = [size](const Moment& m) { m.agent().observation[0] = m.time % 2 == 0 ? size : -size; },
        .agents = {Script::agent("agent", 2, Space::box({-1}, {1}))}};
    Loop loop(
        make_spec(script, {"algorithm.name=ppo", "model.hidden=[]", "model.normalize_observations=true"}));
    loop.round();
    loop.pin({{"policy.0.weight", {1, 1}}});
    const TempDir dir;
    exported(loop).write(dir.path / "a");
    inference::Server server(dir.path / "a");
    Floats action(1);
    inference::Caller(server).act(Floats{size / 2, 7}, action);
    CHECK(action[0] == doctest::Approx(0.5).epsilon(1e-4));
  }
}

TEST_CASE("a policy that could not act is refused, though its checksum matches") {
  const TempDir dir;
  const fs::path file = write_policy(dir.path / "a", 0.25F);
  const ExportedPolicy sound = ExportedPolicy::read(file);
  const auto refusal = [&](const std::function<void(ExportedPolicy&)>& change) {
    ExportedPolicy policy = sound;
    change(policy);
    policy.write(file);
    return error_of([&] { const inference::Server server(file); });
  };
  CHECK_HAS(refusal([](auto& policy) { policy.agent.action = Space::image(1, 1, 2); }),
            "does not fit its action");
  for (const double squares : {-1.0, std::nan("")}) {
    CHECK_HAS(refusal([&](ExportedPolicy& policy) {
                policy.tensors.add("filter/count", Array::scalar(1.0));
                policy.tensors.add("filter/mean", Array::zeros(DType::f64, {3}));
                policy.tensors.add("filter/squares", Array::of(std::vector(3, squares)));
              }),
              "negative or not finite");
  }
  const auto add_tensors = [](ExportedPolicy& policy) {
    for (int i = 0; i < 4096; ++i) policy.tensors.add(std::to_string(i), Array());
  };
  CHECK_HAS(refusal(add_tensors), "more tensors than the limit of 4096");
  fs::resize_file(file, static_cast<size_t>(memory_limit() / 4) + 1);
  CHECK_HAS(error_of([&] { ExportedPolicy::read(file); }), "a quarter of this machine's memory");
}

TEST_CASE("a recurrent policy on images is served without allocating, and its calls are checked") {
  const TempDir dir;
  const auto write = [&](const char* lstm) {
    const Loop loop(make_spec({"env.id=Catch-v0", "algorithm.name=ppo", "model.layer_norm=true", lstm}));
    exported(loop).write(dir.path / lstm);
    return dir.path / lstm;
  };
  inference::Server server(write("model.lstm=3"));
  inference::Caller caller(server, 2);
  const std::vector<uint8_t> images(2 * server.observation_size(), 200);
  Floats actions(2), states(2 * server.state_size());
  const size_t before = allocations();
  caller.act_on_images(images, actions, {}, states);
  const size_t allocated = allocations() - before;
  CHECK(allocated == 0);
  CHECK(std::ranges::count(states, 0) == 0);

  const Floats kept = states;
  CHECK_HAS(error_of([&] { caller.act_on_images(images, actions, std::vector<uint8_t>(6), states); }),
            "allows no action");
  CHECK(states == kept);
  CHECK_HAS(error_of([&] { caller.act_on_images(images, actions); }), "6 numbers of recurrent state");
  CHECK_HAS(error_of([&] { caller.act(Floats(images.size()), actions, {}, states); }), "call act_on_images");
  CHECK_HAS(error_of([&] { server.swap_in(write("model.lstm=4")); }), "another size of recurrent state");
}

/// An algorithm that is not written on the graph.
struct ByRule : Algorithm {
  void declare(Options& /*options*/) override {}
  DataPlan plan(const Config& /*config*/) const override { return {}; }
  ModelSpec model(const Config& /*config*/, const AgentSpec& /*agent*/) const override { return {}; }
  std::unique_ptr<Policy> make_policy(const PolicyContext& /*context*/) const override { return nullptr; }
  std::unique_ptr<Learner> make_learner(const LearnerContext& /*context*/) const override { return nullptr; }
};

TEST_CASE("an export gives probabilities and a value, and samples by them") {
  Loop loop(make_spec(
      noise(3, Space::discrete(3)),
      {"algorithm.name=ppo", "model.normalize_observations=false", "algorithm.normalize_rewards=false"}));
  loop.pin({{"policy.2.bias", {std::log(0.1F), std::log(0.3F), std::log(0.6F)}}, {"critic.2.bias", {7}}});
  const TempDir dir;
  exported(loop).write(dir.path / "a");
  const inference::Server server(dir.path / "a");
  constexpr size_t rows = 4000;
  inference::Caller caller(server, rows);
  const auto computed = [&](const char* name, size_t count, const std::vector<uint8_t>& masks = {}) {
    Floats results(count * server.output_size(name));
    caller.compute(name, Floats(3 * count, 1), results, masks);
    return results;
  };
  CHECK_NEAR(computed("probabilities", 1), {0.1F, 0.3F, 0.6F});
  CHECK_NEAR(computed("probabilities", 1, {1, 1, 0}), {0.25F, 0.75F, 0});
  CHECK(computed("value", 1) == Floats{7});
  CHECK(server.output_size("q") == 0);
  CHECK_HAS(error_of([&] { computed("q", 1); }), "probabilities");

  caller.seed(5);
  const Floats drawn = computed("sample", rows);
  CHECK(std::abs(std::ranges::count(drawn, 0) - 400) < 80);
  CHECK(std::abs(std::ranges::count(drawn, 1) - 1200) < 120);
  CHECK(computed("sample", rows) != drawn);
  caller.seed(5);
  CHECK(computed("sample", rows) == drawn);
}

TEST_CASE("networks that are built by hand are served, however they end") {
  const TempDir dir;
  for (const Activation trunk_end : {Activation::none, Activation::tanh}) {
    for (const Activation policy_end : {Activation::none, Activation::tanh}) {
      GraphBench bench{
          Rng(1), 5, {"agent", Space::image(1, 4, 4), Space::box(Floats(2, -INFINITY), Floats(2, INFINITY))}};
      bench.model.add(NetworkSpec::on_image(TrunkSpec::name, {1, 4, 4})
                          .convolution(2, 3, 1)
                          .linear(4)
                          .activate(trunk_end));
      bench.model.add(NetworkSpec("actor", 4).linear(2).activate(policy_end));
      bench.model.greedy = {"actor"};
      bench.draw_weights(0.1F);
      const auto images = bench.batch.add<uint8_t>(column::observation, {5, 16});
      for (uint8_t& pixel : images) pixel = static_cast<uint8_t>(bench.rng.next());
      Batch weights;
      weights.add("parameters", Array::of(bench.weights));
      export_policy(ByRule(), {"agent", {}, bench.agent, false, bench.model}, weights)
          .write(dir.path / "policy");

      Floats actions(10);
      inference::Caller(inference::Server(dir.path / "policy"), 5).act_on_images(images, actions);
      CHECK_NEAR(actions,
                 bench.evaluate([](Graph& g) { return g.network("actor", {g.features(g.observation())}); },
                                Backend::torch));
    }
  }
}

TEST_CASE("weights past what an ONNX file can hold are refused") {
  CHECK_HAS(error_of<UsageError>([] { OnnxGraph().constant(Array(DType::u8, {size_t{1} << 31})); }),
            "at most 2 GB");
}

}  // namespace
}  // namespace troupe::test
