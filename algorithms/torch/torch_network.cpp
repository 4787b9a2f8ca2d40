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

  void forward(const float* inputs, size_t rows, Matrix& outputs) override {
    const c10::InferenceMode inference;
    outputs.resize(mlp_.outputs(), rows);
    borrow_transposed(outputs).copy_(model_->mlp(mlp_, borrow(inputs, rows, mlp_.inputs())));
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
