#include "algorithms/torch/torch_device.hpp"

#include "algorithms/torch/torch.hpp"
#include "core/support/error.hpp"

namespace troupe {

void check_torch_device(const std::string& name) {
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

}  // namespace troupe
