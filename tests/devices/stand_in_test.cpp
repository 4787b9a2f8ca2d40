// What only the stand-in can count.

#include "tests/devices/stand_in.hpp"

#include "core/rollout/central_inference.hpp"
#include "tests/support/cases.hpp"

namespace troupe::test {
namespace {

const std::string stand_in = "learners.device=privateuseone";

TEST_CASE("the stand-in refuses a stray CPU tensor") {
  CHECK(stray_tensor_is_refused());
}

TEST_CASE("from a batch's arrival, each update waits for the device once, and the publication once") {
  for_each_case(Models::all, [](const Case& one) {
    Loop loop = start(one, {stand_in});
    for (const Draw& draw : next_draws(loop)) {
      const int64_t updates = loop.path.clock().updates;
      const size_t before = host_waits();
      loop.learn(draw);
      CHECK(host_waits() - before == loop.path.clock().updates - updates);
    }
    const size_t before = host_waits();
    loop.path.publish();
    CHECK(loop.path.clock().updates > 0);
    CHECK(host_waits() - before == 1);
  });
}

TEST_CASE("several policies and several learners wait no more") {
  for (const char* algorithm : {"algorithm.name=impala", "algorithm.name=ppo"}) {
    CAPTURE(algorithm);
    Loop loop(make_spec({"env.id=CartPole-v1", "env.copies=3", algorithm, stand_in, "workers.count=1",
                         "algorithm.fragment_steps=32"}));
    const Draw draw = next_draws(loop).at(0);
    for (const bool exchanges : {false, true}) {
      const size_t before = host_waits();
      loop.path.begin(draw);
      loop.path.gradients();
      if (exchanges) loop.path.set_gradients(loop.path.take_gradients());
      loop.path.apply();
      CHECK(host_waits() - before == 1);
      loop.path.publish();
      CHECK(host_waits() - before == 2);
    }
  }
}

TEST_CASE("a batch's images go up once, as bytes") {
  for (const char* model : {"model.shared=true", "model.shared=false", "model.custom=test:stateful"}) {
    CAPTURE(model);
    Loop loop(make_spec({"env.id=Catch-v0", "env.frame_stack=4", "algorithm.name=ppo", "algorithm.epochs=3",
                         "algorithm.minibatch_size=16", "algorithm.fragment_steps=4", model, stand_in}));
    const Draw draw = next_draws(loop).at(0);
    const size_t images = draw.data[0][column::observation].bytes().size();
    const size_t before = uploaded_bytes();
    loop.learn(draw);
    CHECK(loop.path.clock().updates == 12);
    CHECK(uploaded_bytes() - before >= images);
    CHECK(uploaded_bytes() - before < images * 5 / 4);
  }
}

TEST_CASE("central inference waits once for a batch, and uploads each version of the weights once") {
  Loop loop(make_spec({"env.id=CartPole-v1", "algorithm.name=ppo", "model.lstm=64", "workers.envs=2"}));
  Sampler sampler(*loop.spec, {}, Sampler::Inference::central);
  CentralInference inference(*loop.spec, "privateuseone:1");
  const size_t weights = loop.weights.policies[0]["parameters"].bytes().size();
  sampler.begin({}, loop.weights);
  for (int step = 0; step < 2; ++step) {
    std::array questions{sampler.ask(0), sampler.ask(1)};
    const size_t waits = host_waits();
    const size_t bytes = uploaded_bytes();
    inference.answer(questions);
    CHECK(host_waits() - waits == 1);
    CHECK((uploaded_bytes() - bytes >= weights) == (step == 0));
    for (Question& question : questions) sampler.follow(std::move(question));
  }
}

TEST_CASE("a device that is not there is an error, never a fallback") {
  const auto refusal = [](const Settings& settings) {
    return error_of<UsageError>([&] {
      train(make_spec(Settings{"env.id=CartPole-v1", "algorithm.name=ppo", "stop.updates=1"} + settings));
    });
  };
  CHECK_HAS(refusal({stand_in, "learners.count=3"}),
            "learner 2 cannot use \"privateuseone:2\": libtorch finds 2 such devices");
  CHECK_HAS(refusal({"learners.device=cuda"}), "learner 0 cannot use \"cuda:0\"");
  CHECK_HAS(refusal({"workers.inference=central", "workers.device=cuda"}),
            "the workers cannot use \"cuda:0\"");
  CHECK_HAS(refusal({"learners.device=gpu"}), "that is not a device");
  CHECK_HAS(refusal({"learners.device=['cpu', 'cpu']"}), "lists 2 devices for 1 learners");
  CHECK_HAS(refusal({stand_in, "model.backend=fused"}), "runs only on a CPU");
  CHECK_HAS(refusal({"workers.inference=central", "workers.device=privateuseone", "model.backend=fused"}),
            "runs only on a CPU");
}

TEST_CASE("learners take a device each") {
  const Spec two =
      make_spec({"env.id=CartPole-v1", "algorithm.name=a2c", stand_in, "learners.count=2", "stop.updates=2"});
  CHECK(two->device(1) == "privateuseone:1");
  CHECK(train(two).result.stopped_by == "updates");
}

}  // namespace
}  // namespace troupe::test
