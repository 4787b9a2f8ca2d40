#pragma once

// What the steps of a network work on.

#include <vector>

#include "core/data/observation_layout.hpp"
#include "core/kernels/linear.hpp"

namespace troupe::fused {

using kernels::Matrix;
using kernels::padded;

/// Numbers for some rows: unit `j` of row `i` is at `i * by_row + j * by_unit`. Within a network `by_unit` is
/// 1, and rows are padded to whole vectors with finite numbers.
struct View {
  float* data = nullptr;
  size_t by_row = 0;
  size_t by_unit = 1;

  static View of_rows(Matrix& matrix) { return {matrix[0], matrix.stride(), 1}; }
  static View of_columns(Matrix& matrix) { return {matrix[0], 1, matrix.stride()}; }

  float* row(size_t index) const { return data + index * by_row; }
  View from(size_t first_row, size_t first_unit = 0) const {
    return {row(first_row) + first_unit * by_unit, by_row, by_unit};
  }
};

void copy(View from, size_t rows, size_t units, View to);

/// Images as they are stored.
struct Images {
  const std::byte* pixels = nullptr;
  const uint32_t* picked = nullptr;  ///< Which of them the rows are; null for the first ones.
  /// Where each is one leaf of an observation of `row_bytes`, and not all of it.
  const ImageLeaf* leaf = nullptr;
  size_t row_bytes = 0;
  float scale = 1.0F / 255;  ///< Where it is all of it.
};

/// What reading and writing one float counts as, in a `ThreadPool`'s work.
constexpr size_t work_of_moving = 12;

/// What one of `count` tasks does of a step's work. No result depends on how it is divided.
struct Part {
  size_t index = 0;
  size_t count = 1;

  struct Range {
    size_t first;
    size_t size;
  };

  /// Its share of `total` things, cut at a multiple of `grain`.
  Range of(size_t total, size_t grain = 1) const {
    const auto edge = [&](size_t part) {
      return std::min(total, (total * part / count + grain - 1) / grain * grain);
    };
    return count == 1 ? Range{0, total} : Range{edge(index), edge(index + 1) - edge(index)};
  }
};

/// What a thread works in. It means nothing between calls.
struct alignas(64) Scratch {
  Matrix product, image, staged, gathered, bias;
  std::vector<uint32_t> windows;
  std::vector<std::byte> overlaid;
};

/// A copy of some weights, arranged for a kernel.
class Packed {
 public:
  virtual ~Packed() = default;

  virtual void load(const float* weights, Part part) = 0;
  /// The most that a load may be cut into.
  virtual size_t parts() const = 0;
  virtual size_t load_work() const = 0;
};

/// Writes or adds one piece of a gradient.
void deliver(const float* from, size_t count, float* to, bool add);

}  // namespace troupe::fused
