// The entry to libtroupe_torch.so.

#include "core/backends/torch/executor.hpp"
#include "core/backends/torch_module.hpp"

namespace troupe::graph {
namespace {

class Module final : public TorchModule {
 public:
  const char* version() const override { return TROUPE_VERSION; }

  std::unique_ptr<Executor> make_executor(const ExecutorSpec& spec) const override {
    return std::make_unique<TorchExecutor>(spec);
  }

  void check_device(const std::string& name) const override {
    at::Device device = at::kCPU;
    try {
      device = at::Device(name);
    } catch (const c10::Error&) {
      fail(R"(that is not a device; write "cpu", "cuda" or "cuda:N")");
    }
    if (device.is_meta()) fail("it holds no numbers");
    if (!c10::impl::hasDeviceGuardImpl(device.type())) {
      fail("this libtorch was built without it{}",
           device.is_cuda() ? "; build Troupe with TROUPE_TORCH=cuda ./run" : "");
    }
    const int count = static_cast<unsigned char>(c10::impl::getDeviceGuardImpl(device.type())->deviceCount());
    if (device.index() >= count || count == 0) fail("libtorch finds {} such devices on this machine", count);
  }

  void use(const CudaSettings& settings) const override {
    at::Context& context = at::globalContext();
    context.setDeterministicCuDNN(settings.deterministic);
    context.setBenchmarkCuDNN(settings.benchmark);
    // Left alone, libtorch takes TF32 for convolutions and not for matrix products.
    context.setAllowTF32CuDNN(settings.tf32);
    context.setAllowTF32CuBLAS(settings.tf32);
  }

  std::shared_ptr<CustomModel> load_encoder(std::span<const std::byte> code) const override {
    return load_script_encoder(code);
  }
};

}  // namespace
}  // namespace troupe::graph

extern "C" const troupe::graph::TorchModule* troupe_torch_module() {
  static const troupe::graph::Module module;
  return &module;
}
