#include "core/backends/torch_module.hpp"

#include <cstdlib>

#include "core/backends/loaded_module.hpp"
#include "core/support/error.hpp"

namespace troupe::graph {
namespace {

/// The Python package sets it, to the reason, where its module has no PyTorch to go with it.
constexpr const char* withheld = "TROUPE_WITHOUT_TORCH";

const LoadedModule<TorchModule>& loaded() {
  static const auto once = [] {
    // The Python package names it, wherever PyTorch is installed.
    if (const char* libtorch = std::getenv("TROUPE_LIBTORCH")) dlopen(libtorch, RTLD_LAZY | RTLD_GLOBAL);
    return LoadedModule<TorchModule>("libtroupe_torch.so", "TROUPE_TORCH_MODULE", "troupe_torch_module");
  }();
  return once;
}

}  // namespace

const TorchModule& torch_module() {
  if (const char* reason = std::getenv(withheld)) fail<UsageError>("libtorch is needed, and {}", reason);
  if (!loaded().module && std::getenv("TROUPE_LIBTORCH")) {
    fail<UsageError>("libtorch is needed and cannot be loaded ({}); reinstall PyTorch and troupe-rl-torch",
                     loaded().failure);
  }
  if (!loaded().module) {
    fail<UsageError>(
        "libtorch is needed and cannot be loaded ({}); `./run --version` installs it and builds "
        "libtroupe_torch.so, unless TROUPE_TORCH is \"none\"; with CMake, set TORCH_ROOT; and "
        "TROUPE_TORCH_MODULE names a module that lies elsewhere",
        loaded().failure);
  }
  return *loaded().module;
}

bool has_torch_module() {
  return !std::getenv(withheld) && loaded().module != nullptr;
}

}  // namespace troupe::graph
