// What must hold on any device. These run on the stand-in, and in the GPU kit on a real one.

#include "tests/devices/stand_in.hpp"
#include "tests/support/cases.hpp"
#include "tests/support/torch_host.hpp"

namespace troupe::test {
namespace {

/// Two learners share it.
std::string device() {
  return test_device() + ":0";
}

std::string learning_there() {
  return "learners.device=" + device();
}

Settings acting_there() {
  return {"workers.inference=central", "workers.device=" + device()};
}

void check_close(const Batch& actual, const Batch& expected) {
  REQUIRE(!expected.empty());
  for (const Column& column : expected.columns()) {
    CAPTURE(column.name);
    if (column.array.type() == DType::f32)
      CHECK(distance(actual.view<float>(column.name), column.array.view<float>()) < 5e-3);
  }
}

Batch last_weights(const Spec& spec) {
  const TempDir dir;
  REQUIRE(train(spec, dir.path).result.error == "");
  return CheckpointStore(dir.path).newest_whole(Load::weights).checkpoint.value().learner.weights;
}

/// Both start from one state, so that rounding does not add up.
void compare_update(const RunSpec& spec, UpdatePath& there, UpdatePath& cpu) {
  there.restore(cpu.state());
  there.gradients();
  cpu.gradients();
  const Share actual = there.take_gradients();
  const Share expected = cpu.take_gradients();
  there.apply();
  cpu.apply();
  for (size_t p = 0; p < spec.policies.size(); ++p) {
    if (expected.gradients[p].empty()) continue;
    const Worst worst = worst_tensor(spec.policies[p].model, actual.gradients[p].view<float>("gradient"),
                                     expected.gradients[p].view<float>("gradient"));
    CAPTURE(worst.name);
    CHECK(worst.distance < 1e-3);
    CHECK(distance(there.weights().policies[p].view<float>("parameters"),
                   cpu.weights().policies[p].view<float>("parameters")) < 3e-3);
  }
  check_same_metrics(there.take_metrics(), cpu.take_metrics(), 3e-3);
}

TEST_CASE("every algorithm and kind of model makes the CPU's updates, metrics and callbacks") {
  for_each_case(Models::all, [](const Case& one) {
    Loop cpu = start(one, {});
    const Spec spec = spec_of(one, {learning_there()});
    // Workers stay on the kernels.
    CHECK((spec->policies[0].backend == Backend::fused) != spec->policies[0].model.needs_libtorch());
    UpdatePath there(*spec, {}, 0);
    for (int round = 0; round < 2; ++round) {
      for (const Draw& draw : next_draws(cpu)) {
        there.restore(cpu.path.state());
        there.begin(draw);
        cpu.path.begin(draw);
        while (cpu.path.pending()) compare_update(*spec, there, cpu.path);
        there.finish();
        cpu.path.finish();
      }
    }
    CHECK(there.clock().updates >= 2);
  });
}

TEST_CASE("every algorithm and kind of model chooses the CPU's actions") {
  for_each_case(Models::all, [](const Case& one) {
    if (!spec_of(one, {})->plan.samples()) return;
    Loop cpu = start(one, {});
    cpu.weights.clock.updates = 1;
    const std::vector<Fragment> there = sample_centrally(*cpu.spec, cpu.weights, device());
    check_close(there.at(0).trajectories[0], cpu.sample().trajectories[0]);
  });
}

TEST_CASE("DQN and SAC make the CPU's updates with one and two agents and one and two learners") {
  for (const Settings& task :
       {Settings{"env.id=CartPole-v1", "algorithm.name=dqn", "replay.selector=prioritized"},
        Settings{"env.id=Pendulum-v1", "algorithm.name=sac"}}) {
    for (const char* agents : {"env.copies=1", "env.copies=2"}) {
      const Settings settings = task + Settings{agents,
                                                "algorithm.warmup_steps=32",
                                                "algorithm.batch_size=16",
                                                "model.hidden=[16]",
                                                "algorithm.adam_epsilon=1e-4",
                                                "algorithm.learning_rate=0.01",
                                                "stop.updates=8"};
      const Batch expected = last_weights(make_spec(settings));
      for (const char* learners : {"learners.count=1", "learners.count=2"}) {
        INFO(task[1], " ", std::string(agents), " ", std::string(learners));
        check_close(last_weights(make_spec(settings + Settings{learning_there(), learners})), expected);
      }
    }
  }
}

TEST_CASE("the gradient's norm is the same after an exchange") {
  const Spec spec = make_spec({"env.id=CartPole-v1", "algorithm.name=a2c", learning_there()});
  Loop alone(spec);
  const Draw draw = next_draws(alone).at(0);
  alone.learn(draw);
  UpdatePath exchanging(*spec, {}, 0);
  exchanging.begin(draw);
  exchanging.gradients();
  exchanging.set_gradients(exchanging.take_gradients());
  exchanging.apply();
  check_same_metrics(exchanging.take_metrics(), alone.path.take_metrics(), 1e-5);
}

TEST_CASE("a synchronous run repeats bit for bit") {
  for (const char* model : {"model.shared=true", "model.lstm=16"}) {
    CAPTURE(model);
    const Spec spec = make_spec({"env.id=Catch-v0", "algorithm.name=ppo", "algorithm.fragment_steps=8", model,
                                 learning_there(), "stop.updates=20"});
    const Result first = train(spec).result;
    CHECK(first.error == "");
    CHECK(train(spec).result.weights_hash == first.weights_hash);
  }
}

TEST_CASE("asynchronous runs that learn and act there report their callbacks and model metrics") {
  for (const std::string name : {"a3c", "impala", "appo", "apex"}) {
    CAPTURE(name);
    const Result result =
        train(make_spec(acting_there() + Settings{"env.id=CartPole-v1", "algorithm.name=" + name,
                                                  learning_there(), "stop.updates=4", "callbacks=test:census",
                                                  "model.custom=test:stateful"}))
            .result;
    CHECK(result.stopped_by == "updates");
    CHECK(result.metrics["batch_reward"] > 0);
    CHECK(result.metrics["model/mixed_up"] == 0);
    CHECK(result.metrics["model/on_device"] == 1);
    CHECK(result.metrics["inference_batch"] > 0);
  }
}

TEST_CASE("A3C's workers compute their gradients on workers.device") {
  const Settings a3c{"env.id=CartPole-v1", "algorithm.name=a3c", "stop.updates=4",
                     "model.custom=test:stateful"};
  CHECK(train(make_spec(a3c)).result.metrics["model/on_device"] == 0);
  CHECK(train(make_spec(a3c + Settings{"workers.device=" + device()})).result.metrics["model/on_device"] ==
        1);
}

TEST_CASE("a checkpoint moves between the device and the CPU") {
  const TempDir dir;
  const Settings sac{"env.id=Pendulum-v1", "algorithm.name=sac", "algorithm.warmup_steps=8",
                     "algorithm.batch_size=8", "model.hidden=[8]"};
  const auto resume = [&](const Settings& settings) {
    return train(make_spec(sac + settings), dir.path, Start::resume).result;
  };
  const Result saved = resume({learning_there(), "learners.count=2", "stop.updates=8"});
  CHECK(saved.error == "");
  CHECK(resume({"stop.updates=8"}).weights_hash == saved.weights_hash);
  const Result on_cpu = resume({"stop.updates=16"});
  CHECK(on_cpu.metrics["updates"] == 16);
  CHECK(resume({learning_there(), "stop.updates=16"}).weights_hash == on_cpu.weights_hash);
  CHECK(resume({"learners.device=['cpu', '" + device() + "']", "learners.count=2", "stop.updates=24"})
            .metrics["updates"] == 24);
}

TEST_CASE("[cuda] sets libtorch's switches, to exact and repeatable unless it says otherwise") {
  const Settings ppo{"env.id=CartPole-v1", "algorithm.name=ppo", learning_there(), "stop.updates=1"};
  train(make_spec(ppo + Settings{"cuda.tf32=true", "cuda.benchmark=true", "cuda.deterministic=false"}));
  CHECK(torch_switches() == "benchmark, TF32 convolutions, TF32 products");
  train(make_spec(ppo));
  CHECK(torch_switches() == "deterministic");
  CHECK_HAS(error_of<UsageError>([&] { make_spec(ppo + Settings{"cuda.benchmark=true"}); }),
            "set cuda.deterministic = false too");
}

}  // namespace
}  // namespace troupe::test
