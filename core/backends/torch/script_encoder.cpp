#include <sstream>

#include <torch/csrc/jit/python/update_graph_executor_opt.h>
#include <torch/csrc/jit/serialization/import.h>

#include "core/backends/torch/executor.hpp"

namespace troupe::graph {
namespace {

/// What release 0.2 saved for `model.torch`. Its tensors have the same names as in the model.
class ScriptEncoder final : public CustomModel {
 public:
  explicit ScriptEncoder(std::span<const std::byte> code) {
    std::istringstream archive({reinterpret_cast<const char*>(code.data()), code.size()});
    module_ = explained([&] { return torch::jit::load(archive, at::kCPU, /*load_debug_files=*/false); });
  }

  Layout declare(ModelSpec& /*model*/, const Space& /*observation*/, size_t /*inputs*/) const override {
    fail("a compiled encoder is declared by its description");
  }

  void bind(const ModelSpec& model, std::vector<at::Tensor>& tensors) override {
    module_.to(tensors.front().device());
    const auto share = [&](const std::string& name, const at::Tensor& own) {
      const auto found = std::ranges::find(model.tensors(), name, &TensorSpec::name);
      if (found != model.tensors().end()) share_tensor(own, tensors.at(model.tensor_index(name)));
    };
    for (const auto& [name, own] : module_.named_parameters()) share(name, own);
    for (const auto& [name, own] : module_.named_buffers()) share(name, own);
  }

  std::vector<at::Tensor> forward(const TorchModel& /*model*/, const at::Tensor& inputs) override {
    // The optimiser would rewrite the graph after a few calls, and with it the results' last bits.
    const torch::jit::GraphOptimizerEnabledGuard as_written(false);
    return {explained([&] { return module_.forward({inputs}).toTensor(); })};
  }

 private:
  template <class Call>
  static std::invoke_result_t<Call> explained(const Call& call) {
    try {
      return call();
    } catch (const c10::Error& error) {
      fail("the encoder failed: {}", error.what_without_backtrace());
    }
  }

  torch::jit::Module module_;
};

}  // namespace

std::shared_ptr<CustomModel> load_script_encoder(std::span<const std::byte> code) {
  return std::make_shared<ScriptEncoder>(code);
}

}  // namespace troupe::graph
