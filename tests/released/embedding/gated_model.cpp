// A model with a metric, `model.custom = "gate"`, and a callback, `callbacks = ["longest"]`.

#include <troupe/callbacks.hpp>
#include <troupe/model.hpp>

namespace {

using namespace troupe;

struct Gate final : CustomModel {
  Layout declare(ModelSpec& model, const Space& /*observation*/, size_t inputs) const override {
    model.add_tensor("gate", {inputs, inputs}, {.gain = 1});
    return {.features = inputs, .metrics = {"openness"}};
  }

  std::vector<at::Tensor> forward(const TorchModel& model, const at::Tensor& inputs) override {
    const at::Tensor open = at::linear(inputs, model.tensor("gate")).sigmoid();
    return {inputs * open, open.mean(1)};
  }
};

struct Longest final : Callbacks {
  void on_episode_end(const EpisodeView& episode, Metrics& metrics) override {
    metrics.max("longest_episode", static_cast<double>(episode.length));
  }
};

const bool registered = register_model<Gate>("gate", "Scales each input by a learnt gate.") &&
                        register_callbacks<Longest>("longest", "Logs the longest episode.");

}  // namespace
