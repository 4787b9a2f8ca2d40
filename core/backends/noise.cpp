#include "core/backends/noise.hpp"

#include "core/kernels/elementwise.hpp"

namespace troupe::graph {

void Noise::convert(size_t first, size_t rows) {
  for (size_t j = 0; j < kinds_.size(); ++j) {
    const uint64_t* bits = bits_.data() + j * bits_stride() + first;
    float* values = values_[j] + first;
    if (kinds_[j] == Record::Noise::normal) {
      kernels::to_normal(bits, rows, values);
    } else if (kinds_[j] == Record::Noise::uniform) {
      for (size_t i = 0; i < rows; ++i)
        values[i] = (static_cast<float>(static_cast<int32_t>(bits[i] >> 41)) + 0.5F) * 0x1p-23F;
    }
  }
}

}  // namespace troupe::graph
