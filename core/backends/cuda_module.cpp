#include "core/backends/cuda_module.hpp"

#include "core/backends/loaded_module.hpp"

namespace troupe::graph {

const CudaModule& cuda_module() {
  static const LoadedModule<CudaModule> once("libtroupe_cuda.so", "TROUPE_CUDA_MODULE", "troupe_cuda_module");
  if (!once.module) {
    fail<UsageError>(
        "the CUDA backend cannot be loaded ({}); it needs NVIDIA's libraries for CUDA 13: in Python, install "
        "the extra `cuda` of a package that was built with TROUPE_CUDA=pypi; in a checkout, use "
        "`TROUPE_CUDA=pypi ./run`; with CMake, set NVIDIA_ROOT",
        once.failure);
  }
  return *once.module;
}

}  // namespace troupe::graph
