#include "core/kernels/matrix.hpp"

#include <new>

#include <sys/mman.h>

namespace troupe::kernels {
namespace {

constexpr std::align_val_t alignment{max_lanes * sizeof(float)};
/// From this size on, memory comes straight from the system. The thread that
/// first uses a page then clears it, and not the one that asked for them all.
constexpr size_t mapped_floats = 1 << 19;

}  // namespace

void Matrix::grow(size_t floats) {
  float* data = nullptr;
  if (floats < mapped_floats) {
    data = new (alignment) float[floats]();
  } else {
    void* mapped =
        ::mmap(nullptr, floats * sizeof(float), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED) throw std::bad_alloc();
    data = static_cast<float*>(mapped);
  }
  data_ = std::unique_ptr<float[], Free>(data, Free{floats});
}

void Matrix::Free::operator()(float* data) const {
  floats < mapped_floats ? ::operator delete[](data, alignment)
                         : static_cast<void>(::munmap(data, floats * sizeof(float)));
}

}  // namespace troupe::kernels
