#include "algorithms/common/network.hpp"

#include "algorithms/torch/torch_network.hpp"
#include "core/kernels/mlp.hpp"

namespace troupe {
namespace {

class FusedNetwork final : public Network {
 public:
  explicit FusedNetwork(const MlpSpec& spec) : mlp_(spec) {}

  void load(std::span<const float> parameters) override { mlp_.load(parameters.data()); }

  void forward(const float* inputs, size_t rows, Matrix& outputs) override {
    std::swap(outputs, scratch_.outputs);
    mlp_.forward(inputs, rows, scratch_);
    std::swap(outputs, scratch_.outputs);
  }

 private:
  kernels::Mlp mlp_;
  kernels::Pass scratch_;
};

}  // namespace

std::unique_ptr<Network> make_network(const PolicySpec& policy, const std::string& name) {
  if (policy.backend == Backend::torch) return make_torch_network(policy.model, name);
  return std::make_unique<FusedNetwork>(policy.model.mlp(name));
}

void add_configured_mlp(ModelSpec& model, const Config& config, const std::string& name, size_t inputs,
                        size_t outputs, float output_gain) {
  std::vector<size_t> widths{inputs};
  widths.insert(widths.end(), config.model.hidden.begin(), config.model.hidden.end());
  widths.push_back(outputs);
  model.add_mlp(name, std::move(widths),
                config.model.activation == "relu" ? Activation::relu : Activation::tanh, output_gain);
}

}  // namespace troupe
