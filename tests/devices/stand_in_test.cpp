#include "tests/devices/stand_in.hpp"

#include "tests/support/cases.hpp"

namespace troupe::test {
namespace {

const std::string stand_in = "learners.device=privateuseone";

TEST_CASE("the stand-in refuses a stray CPU tensor") {
  CHECK(stray_tensor_is_refused());
}

TEST_CASE("every update runs on a device, waits for it once, and is the CPU's update") {
  for_each_case(Models::all, [](const Case& one) {
    Loop cpu = start(one, {"model.backend=torch"});
    const Spec spec = spec_of(one, {stand_in});
    // Workers stay on the kernels.
    CHECK((spec->policies[0].backend == Backend::fused) == spec->config().model.custom.empty());
    UpdatePath device(*spec, {}, 0);
    for (int round = 0; round < 2; ++round) {
      for (const Draw& draw : next_draws(cpu)) {
        device.begin(draw);
        while (device.pending()) {
          const size_t before = host_waits();
          device.gradients();
          device.apply();
          CHECK(host_waits() - before == spec->policies.size());
        }
        device.finish();
        cpu.learn(draw);
      }
    }
    CHECK(device.clock().updates >= 2);
    const Batch expected = cpu.path.state().weights;
    const Batch actual = device.state().weights;
    for (const auto& [name, array] : expected.columns()) {
      if (array.type() == DType::f32) CHECK(distance(actual.view<float>(name), array.view<float>()) < 5e-3);
    }
    check_same_metrics(device.take_metrics(), cpu.path.take_metrics(), 1e-2);
  });
}

TEST_CASE("an exchange between learners costs one more wait") {
  Loop loop(make_spec({"env.id=CartPole-v1", "algorithm.name=a2c", stand_in}));
  loop.path.begin(next_draws(loop).at(0));
  const size_t before = host_waits();
  loop.path.gradients();
  const Share share = loop.path.take_gradients();
  loop.path.set_gradients(std::array{share, share});
  loop.path.apply();
  CHECK(host_waits() - before == 2);
}

TEST_CASE("with a device, asynchronous runs report their callbacks and model metrics too") {
  for (const std::string name : {"a3c", "impala", "appo", "apex"}) {
    CAPTURE(name);
    const Result result =
        train(make_spec({"env.id=CartPole-v1", "algorithm.name=" + name, stand_in, "stop.updates=4",
                         "callbacks=test:census", "model.custom=test:stateful"}))
            .result;
    CHECK(result.stopped_by == "updates");
    CHECK(result.metrics["batch_reward"] > 0);
    CHECK(result.metrics["model/mixed_up"] == 0);
  }
}

TEST_CASE("learners take a device each, and a checkpoint moves between devices") {
  const TempDir dir;
  const Settings sac{"env.id=Pendulum-v1", "algorithm.name=sac", "algorithm.warmup_steps=8",
                     "algorithm.batch_size=8", "model.hidden=[8]"};
  const Spec two = make_spec(sac + Settings{stand_in, "learners.count=2", "stop.updates=8"});
  CHECK(two->device(1) == "privateuseone:1");
  const Result saved = train(two, dir.path).result;
  CHECK(saved.error == "");
  CHECK(train(make_spec(sac + Settings{"stop.updates=8"}), dir.path, Start::resume).result.weights_hash ==
        saved.weights_hash);
  CHECK(train(make_spec(sac + Settings{"stop.updates=16"}), dir.path, Start::resume)
            .result.metrics["updates"] == 16);
  const Settings mixed{"learners.device=['cpu', 'privateuseone:1']", "learners.count=2", "stop.updates=24"};
  CHECK(train(make_spec(sac + mixed), dir.path, Start::resume).result.metrics["updates"] == 24);
}

TEST_CASE("a device that is not there is an error, never a fallback") {
  const auto refusal = [](const Settings& settings) {
    return error_of<UsageError>([&] {
      train(make_spec(Settings{"env.id=CartPole-v1", "algorithm.name=ppo", "stop.updates=1"} + settings));
    });
  };
  CHECK_HAS(refusal({stand_in, "learners.count=3"}),
            "learner 2 cannot use \"privateuseone:2\": libtorch finds 2 such devices");
  CHECK_HAS(refusal({"learners.device=cuda:99"}), "learner 0 cannot use \"cuda:99\"");
  CHECK_HAS(refusal({"learners.device=gpu"}), "that is not a device");
  CHECK_HAS(refusal({"learners.device=['cpu', 'cpu']"}), "lists 2 devices for 1 learners");
  CHECK_HAS(refusal({stand_in, "model.backend=fused"}), "runs only on a CPU");
}

}  // namespace
}  // namespace troupe::test
