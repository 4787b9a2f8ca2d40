// What only the stand-in can count, or pretend.

#include "core/rollout/central_inference.hpp"
#include "tests/cuda/gpu.hpp"

namespace troupe::test {
namespace {

/// Puts the stand-in's machine back as it was.
struct Pretending {
  Pretending() = default;
  Pretending(const Pretending&) = delete;
  ~Pretending() { machine = before; }

  stand_in::Controls& machine = controls();
  stand_in::Controls before = machine;
};

void warm_up(Loop& loop, int64_t updates) {
  while (loop.path.clock().updates < updates) loop.round();
}

std::string outcome_of(const Settings& settings) {
  std::string error;
  const std::string thrown = error_of([&] {
    error = train(make_spec(Settings{"env.id=CartPole-v1", "algorithm.name=ppo", "model.backend=cuda",
                                     "stop.updates=1"} +
                            settings))
                .result.error;
  });
  return error.empty() ? thrown : error;
}

/// These bring batch norm, attention, or ten convolutions.
const Settings deep{"algorithm.name=xqc", "model.largest_one_hot=10", "model.convolutions=impala"};

TEST_CASE("each algorithm's update is one graph of few launches, and waits only for what it must know") {
  for_each_case(Models::built_in, [](const Case& one) {
    Loop loop = start(one, on_gpu());
    const Draw draw = next_draws(loop).back();
    for (int round = 0; round < 4; ++round) loop.learn(draw);
    loop.path.publish();
    loop.path.begin(draw);
    const stand_in::Counts update = counts_of([&] {
      loop.path.gradients();
      loop.path.apply();
    });
    const size_t policies = loop.spec->policies.size();
    const bool is_recurrent = loop.spec->policies[0].model.trunk().is_recurrent();
    const bool has_priorities = loop.spec->plan.replay && loop.spec->plan.replay->prioritized();
    const bool follows_kl = std::ranges::count(one.settings, "algorithm.name=ppo") > 0;
    // Curiosity's networks read a copy of the observations as floats.
    const size_t copies = std::ranges::count(one.settings, "algorithm.curiosity=rnd") > 0 ? 5 : 1;
    size_t batch_bytes = 0, rows = 0;
    for (const Batch& data : draw.data) {
      rows += data.rows();
      for (const Column& column : data.columns()) batch_bytes += column.array.bytes().size();
    }
    const bool is_deep = std::ranges::find_first_of(one.settings, deep) != one.settings.end();
    CHECK(update.launches > 3);
    CHECK(update.launches <= policies * (is_recurrent ? 200 : is_deep ? 90 : 40));
    // What is prepared for a batch goes to the device with its first update.
    CHECK(update.graphs <= 2 * policies);
    CHECK(update.outside_graphs == 0);
    CHECK(update.waits == (has_priorities || follows_kl ? policies : 0));
    CHECK(update.uploaded <= copies * batch_bytes + rows * sizeof(uint32_t) + policies * 2048);
    CHECK(update.downloaded <= policies * 64 + (has_priorities ? rows * sizeof(float) : 0));
  });
}

TEST_CASE("a round of SAC waits once, allocates nothing and uploads each observation once") {
  Loop loop(make_spec(noise(17, Space::box(Floats(6, -1), Floats(6, 1))),
                      on_gpu() + Settings{"algorithm.name=sac", "algorithm.batch_size=256",
                                          "algorithm.warmup_steps=64", "algorithm.fragment_steps=4",
                                          "algorithm.updates_per_step=1", "model.hidden=[256, 256]"}));
  warm_up(loop, 16);
  const int64_t before = loop.path.clock().updates;
  const stand_in::Counts round = counts_of([&] { loop.round(); });
  const auto updates = static_cast<size_t>(loop.path.clock().updates - before);
  REQUIRE(updates == 4);
  CHECK(round.launches <= 30 * updates);
  CHECK(round.graphs == updates);
  // They put new frames in their places, and gather the round's.
  CHECK(round.outside_graphs == 2);
  CHECK(round.waits == 1);
  CHECK(round.allocations == 0);
  CHECK(round.uploaded < updates * 256 * 17 * sizeof(float));
}

TEST_CASE("a batch's images go up once, as bytes, beside the kernels") {
  Loop loop(make_spec(on_gpu() + Settings{"env.id=Catch-v0", "env.frame_stack=4", "algorithm.name=ppo",
                                          "algorithm.epochs=2", "algorithm.minibatch_size=32",
                                          "algorithm.fragment_steps=8"}));
  warm_up(loop, 12);
  const Draw draw = next_draws(loop).at(0);
  const size_t images = draw.data[0][column::observation].bytes().size();
  const stand_in::Counts counts = counts_of([&] { loop.learn(draw); });
  CHECK(counts.uploaded_beside == images);
  CHECK(counts.uploaded < images * 5 / 4);
}

TEST_CASE("central inference waits once for a batch, and uploads each version of the weights once") {
  Loop loop(make_spec(
      on_gpu() + Settings{"env.id=CartPole-v1", "algorithm.name=ppo", "model.lstm=64", "workers.envs=2"}));
  Sampler sampler(*loop.spec, {}, Sampler::Inference::central);
  CentralInference inference(*loop.spec, "cuda:1");
  const size_t weights = loop.weights.policies[0]["parameters"].bytes().size();
  sampler.begin({}, loop.weights);
  for (int step = 0; step < 3; ++step) {
    std::array questions{sampler.ask(0), sampler.ask(1)};
    const stand_in::Counts counts = counts_of([&] { inference.answer(questions); });
    CHECK(counts.waits == 1);
    CHECK(counts.graphs == (step == 0 ? 0 : 1));
    CHECK((counts.uploaded >= weights) == (step == 0));
    for (Question& question : questions) sampler.follow(std::move(question));
  }
}

TEST_CASE_FIXTURE(Pretending, "replay that does not fit stays on the host") {
  machine.free_bytes = 100 << 20;
  Loop loop(make_spec(on_gpu() + Settings{"env.id=Catch-v0", "algorithm.name=dqn",
                                          "algorithm.warmup_steps=16", "algorithm.batch_size=8",
                                          "replay.capacity=1000000", "model.hidden=[8]"}));
  warm_up(loop, 4);
  CHECK(std::isnan(loop.path.take_metrics()["replay_device_bytes"]));
}

TEST_CASE_FIXTURE(Pretending, "a first update that is not the CPU's stops the run") {
  machine.product_factor = 1.1F;
  CHECK_HAS(outcome_of({}), "is not the CPU's: the gradient of");
  machine.product_factor = NAN;
  CHECK_HAS(outcome_of({"cuda.precision=bf16"}), "is not the CPU's");
}

TEST_CASE_FIXTURE(Pretending, "a machine that will not do gets an error that says what to do") {
  CHECK_HAS(outcome_of({"learners.device=cuda:2"}), "CUDA finds 2 GPUs; see `nvidia-smi`");
  CHECK_HAS(outcome_of({"learners.device=cuda:x"}), "that is not a device");
  CHECK_HAS(outcome_of({"model.custom=test:stateful"}), "only libtorch can run");
  machine.free_bytes = 1 << 20;
  CHECK_HAS(outcome_of({}), "cuda:0 is out of memory: ");
  machine.architecture = 75;
  CHECK_HAS(outcome_of({}), "its compute capability is 7.5, and the CUDA backend needs 8.0");
  machine.gpus = 0;
  CHECK_HAS(outcome_of({}), "CUDA finds 0 GPUs");
  machine.driver = 12080;
  CHECK_HAS(outcome_of({}), "the NVIDIA driver is for CUDA 12.8, and Troupe needs 13");
  machine.driver = 0;
  CHECK_HAS(outcome_of({}), "has no NVIDIA driver");
}

TEST_CASE_FIXTURE(Pretending,
                  "a capture that other code breaks changes no bit, and many in a row are an error") {
  const Spec spec =
      make_spec(on_gpu() + Settings{"env.id=CartPole-v1", "algorithm.name=ppo", "stop.updates=8"});
  const Result sound = train(spec).result;
  machine.broken_captures = 3;
  CHECK(train(spec).result.weights_hash == sound.weights_hash);
  CHECK(machine.broken_captures < 0);
  machine.broken_captures = 1000;
  CHECK_HAS(outcome_of({"stop.updates=20"}), "cudaStreamEndCapture failed");
}

TEST_CASE("a run gives all its memory back") {
  const size_t before = controls().free_bytes;
  CHECK(outcome_of({"learners.count=2"}) == error_of([] {}));
  CHECK(controls().free_bytes == before);
}

}  // namespace
}  // namespace troupe::test
