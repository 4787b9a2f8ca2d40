#include "algorithms/torch/torch_network.hpp"

#include "algorithms/torch/torch_model.hpp"

namespace troupe {
namespace {

class TorchNetwork final : public Network {
 public:
  TorchNetwork(const ModelSpec& spec, const std::string& name) : spec_(spec), mlp_(spec.mlp(name)) {
    use_threads(1);
  }

  void load(std::span<const float> parameters) override {
    if (!model_ || flat_.numel() != std::ssize(parameters)) {
      flat_ = at::empty({std::ssize(parameters)});
      model_ = std::make_unique<TorchModel>(spec_, flat_, TorchModel::Role::fixed);
    }
    flat_.copy_(borrow(parameters));
  }

  void forward(const float* inputs, Decisions& decisions, Matrix& outputs) override {
    const c10::InferenceMode inference;
    const size_t rows = decisions.rows;
    const size_t state_size = spec_.trunk().state_size();
    const TorchModel::Trunk trunk =
        model_->trunk(borrow(inputs, rows, spec_.trunk().inputs),
                      state_size > 0 ? borrow(decisions.states.data(), rows, state_size) : at::Tensor());
    if (state_size > 0) borrow(decisions.next_states.data(), rows, state_size).copy_(trunk.state);
    outputs.resize(mlp_.outputs(), rows);
    borrow_transposed(outputs).copy_(model_->mlp(mlp_, trunk.features));
  }

 private:
  const ModelSpec& spec_;
  const MlpSpec& mlp_;
  at::Tensor flat_;
  std::unique_ptr<TorchModel> model_;
};

}  // namespace

std::unique_ptr<Network> make_torch_network(const ModelSpec& model, const std::string& name) {
  return std::make_unique<TorchNetwork>(model, name);
}

}  // namespace troupe
