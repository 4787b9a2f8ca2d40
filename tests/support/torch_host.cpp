#include "tests/support/torch_host.hpp"

#include <thread>

#include <fmt/format.h>
#include <troupe/model.hpp>

namespace troupe::test {
namespace {

struct Stateful final : CustomModel {
  Layout declare(ModelSpec& model, const Space& /*observation*/, size_t inputs) const override {
    model.add_tensor("mix", {6, inputs}, {.gain = 1});
    return {.features = 6, .metrics = {"mixed_up", "first_input", "on_device"}};
  }

  std::vector<at::Tensor> forward(const TorchModel& model, const at::Tensor& inputs) override {
    last_call = &inputs;
    const at::Tensor features = at::linear(inputs, model.tensor("mix"));
    std::this_thread::yield();
    const at::Tensor first = inputs.select(1, 0);
    return {features, at::full_like(first, last_call == &inputs ? 0 : 1), first,
            at::full_like(first, inputs.is_cpu() ? 0 : 1)};
  }

  const at::Tensor* volatile last_call = nullptr;
};

const bool registered = register_model<Stateful>("test:stateful", "Keeps what it was given in a member.");

}  // namespace

std::string torch_switches() {
  const at::Context& context = at::globalContext();
  std::vector<const char*> on;
  if (context.deterministicCuDNN()) on.push_back("deterministic");
  if (context.benchmarkCuDNN()) on.push_back("benchmark");
  if (context.allowTF32CuDNN(at::Float32Op::CONV)) on.push_back("TF32 convolutions");
  if (context.allowTF32CuBLAS()) on.push_back("TF32 products");
  return fmt::format("{}", fmt::join(on, ", "));
}

void seed_torch(uint64_t seed) {
  at::manual_seed(seed);
}

float draw_from_torch() {
  return at::rand({1}).item<float>();
}

}  // namespace troupe::test
