#include "core/backends/cpu/networks/view.hpp"

#include "core/kernels/vector_math.hpp"

namespace troupe::fused {

void copy(View from, size_t rows, size_t units, View to) {
  if (from.by_unit != 1 && to.by_unit == 1)
    return kernels::transpose(from.data, from.by_unit, units, rows, to.data, to.by_row);
  if (from.by_unit == 1 && to.by_unit != 1)
    return kernels::transpose(from.data, from.by_row, rows, units, to.data, to.by_unit);
  if (from.by_unit != 1) {
    for (size_t j = 0; j < units; ++j) std::copy_n(from.from(0, j).data, rows, to.from(0, j).data);
  } else if (from.by_row == units && to.by_row == units) {
    std::copy_n(from.data, rows * units, to.data);
  } else {
    for (size_t row = 0; row < rows; ++row) std::copy_n(from.row(row), units, to.row(row));
  }
}

void deliver(const float* from, size_t count, float* to, bool add) {
  add ? kernels::blend({to, count}, 1, {from, count}, 1) : static_cast<void>(std::copy_n(from, count, to));
}

}  // namespace troupe::fused
