#include "tests/support/torch_host.hpp"

#include <thread>

#include <troupe/model.hpp>

namespace troupe::test {
namespace {

struct Stateful final : CustomModel {
  Layout declare(ModelSpec& model, const Space& /*observation*/, size_t inputs) const override {
    model.add_tensor("mix", {6, inputs}, {.gain = 1});
    return {.features = 6, .metrics = {"mixed_up", "first_input"}};
  }

  std::vector<at::Tensor> forward(const TorchModel& model, const at::Tensor& inputs) override {
    last_call = &inputs;
    const at::Tensor features = at::linear(inputs, model.tensor("mix"));
    std::this_thread::yield();
    const at::Tensor first = inputs.select(1, 0);
    return {features, at::full_like(first, last_call == &inputs ? 0 : 1), first};
  }

  const at::Tensor* volatile last_call = nullptr;
};

const bool registered = register_model<Stateful>("test:stateful", "Keeps what it was given in a member.");

}  // namespace

void seed_torch(uint64_t seed) {
  at::manual_seed(seed);
}

float draw_from_torch() {
  return at::rand({1}).item<float>();
}

}  // namespace troupe::test
