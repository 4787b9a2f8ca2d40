#include "algorithms/common/network.hpp"

#include "algorithms/torch/torch_network.hpp"
#include "core/model/mlp.hpp"

namespace troupe {
namespace {

class FusedNetwork final : public Network {
 public:
  explicit FusedNetwork(const MlpSpec& spec) : mlp_(spec, kernels::Mlp::Use::inference) {}

  void load(std::span<const float> parameters) override { mlp_.load(parameters.data()); }

  void forward(const float* inputs, Decisions& decisions, Matrix& outputs) override {
    std::swap(outputs, scratch_.outputs);
    mlp_.forward(inputs, decisions.rows, scratch_);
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

}  // namespace troupe
