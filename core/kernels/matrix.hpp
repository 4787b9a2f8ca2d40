#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>

namespace troupe::kernels {

/// Floats in the widest vector that the kernels use.
constexpr size_t max_lanes = 16;

constexpr size_t padded(size_t count) {
  return (count + max_lanes - 1) / max_lanes * max_lanes;
}

/// Rows of floats, each aligned and padded to whole vectors, so that kernels need no tail loops.
/// The padding holds any value unless its owner says otherwise.
class Matrix {
 public:
  Matrix() = default;
  Matrix(size_t rows, size_t columns) { resize(rows, columns); }

  /// Allocates, with zeros, only when it has to grow. Otherwise the old values stay in the memory.
  void resize(size_t rows, size_t columns) {
    rows_ = rows;
    columns_ = columns;
    stride_ = padded(columns);
    if (rows_ * stride_ > data_.get_deleter().floats) grow(rows_ * stride_);
  }

  void fill(float value) { std::fill_n(data_.get(), rows_ * stride_, value); }

  size_t rows() const { return rows_; }
  size_t columns() const { return columns_; }
  size_t stride() const { return stride_; }
  float* operator[](size_t row) { return data_.get() + row * stride_; }
  const float* operator[](size_t row) const { return data_.get() + row * stride_; }

 private:
  struct Free {
    size_t floats;

    void operator()(float* data) const;
  };

  void grow(size_t floats);

  std::unique_ptr<float[], Free> data_;
  size_t rows_ = 0;
  size_t columns_ = 0;
  size_t stride_ = 0;
};

}  // namespace troupe::kernels
