#include "core/backends/torch_module.hpp"

#include <cstdlib>

#include <dlfcn.h>

#include "core/support/error.hpp"

namespace troupe::graph {
namespace {

/// The Python package sets it, to the reason, where its module has no PyTorch to go with it.
constexpr const char* withheld = "TROUPE_WITHOUT_TORCH";

struct Loading {
  const TorchModule* module = nullptr;
  std::string failure;
};

Loading load() {
  const char* chosen = std::getenv("TROUPE_TORCH_MODULE");
  // A sanitizer wraps dlopen, which then does not search the program's own run path. MKL finds its parts
  // among the global symbols, and dlmopen does not take that flag.
  const char* name = chosen && *chosen ? chosen : "libtroupe_torch.so";
  void* library =
      dlmopen(LM_ID_BASE, name, RTLD_LAZY) ? dlopen(name, RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL) : nullptr;
  void* entry = library ? dlsym(library, "troupe_torch_module") : nullptr;
  if (!entry) {
    const char* reason = dlerror();
    return {nullptr, reason ? reason : name};
  }
  const TorchModule* module = reinterpret_cast<const TorchModule* (*)()>(entry)();
  if (std::string_view(module->version()) == TROUPE_VERSION) return {module, ""};
  return {nullptr,
          fmt::format("{} is of Troupe {}, and this is {}", name, module->version(), TROUPE_VERSION)};
}

const Loading& loaded() {
  static const Loading once = load();
  return once;
}

}  // namespace

const TorchModule& torch_module() {
  if (const char* reason = std::getenv(withheld)) fail<UsageError>("libtorch is needed, and {}", reason);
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
