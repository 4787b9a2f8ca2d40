// The gradient of one update from replay, for a comparison with another library's.
//
// Usage: one_gradient CONFIG IN OUT. IN is a safetensors file with the model's tensors under `weights/` and
// `targets/`, and the columns of a minibatch under `batch/`. OUT gets the tensors under `gradient/`, the
// weights after the step under `stepped/`, and as `noise` the first normal numbers that the loss draws for
// each row.

#include <fmt/format.h>

#include "core/data/safetensors.hpp"
#include "core/spec/run_spec.hpp"

int main(int argc, char** argv) try {
  using namespace troupe;
  if (argc != 4) fail("give a config, a file to read and a file to write");
  const auto spec = RunSpec::load(argv[1]);
  const PolicySpec& policy = spec->policies.at(0);
  File in(argv[2], File::Mode::read);
  Array bytes(DType::u8, {in.size()});
  in.read(bytes.edit_bytes());
  const Batch given = parse_safetensors(bytes);

  const Encoder encoder(policy.agent.observation);
  Rng rng(1);
  const auto learner =
      spec->algorithm().make_learner({.spec = policy, .encoder = encoder, .rng = rng, .shard = {}});
  learner->set_parameters(policy.model.flatten(given.section("weights")).view<float>());
  Batch state = learner->state();
  for (auto& [name, array] : state.columns()) {
    if (name == "targets") array = policy.model.flatten(given.section("targets"));
  }
  learner->restore(state);
  Metrics metrics;
  const Batch batch = given.section("batch");
  learner->prepare(batch, metrics);
  learner->gradients(0, {});

  Batch found;
  found.add_section("gradient", policy.model.name_tensors(learner->take_gradients()["gradient"]));
  learner->apply({}, metrics);
  found.add_section("stepped", policy.model.name_tensors(learner->parameters(policy.model.size())));
  const size_t width = 2 * policy.agent.action.size();
  Array noise(DType::f32, {batch.rows(), width});
  const uint64_t key = rng.next();
  for (size_t row = 0; row < batch.rows(); ++row) {
    Rng stream(key + row);
    for (float& number : noise.edit<float>().subspan(row * width, width)) number = stream.normal();
  }
  found.add("noise", noise);
  replace_file(argv[3], [&](File& file) {
    write_safetensors(found, [&](std::span<const std::byte> piece) { file.write(piece); });
  });
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
