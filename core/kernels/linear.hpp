#pragma once

// The matrix kernels under `Mlp`. Every output sums its terms in the same order whatever the number
// of rows, so a row's result does not depend on the batch that it is in.

#include <cstddef>

namespace troupe::kernels {

/// What happens to a product's elements before they are stored.
enum class Finish : unsigned char {
  none,
  relu,
  tanh,
  relu_gradient,  ///< Multiply by the slope of ReLU where it gave `gate`.
  tanh_gradient,  ///< Multiply by the slope of tanh where it gave `gate`.
};

/// `c[m, n] = finish(bias[n] + sum over k of a[m, k] * b[k, n])`.
struct Product {
  size_t m = 0;
  size_t n = 0;  ///< A multiple of `max_lanes`.
  size_t k = 0;
  const float* a = nullptr;  ///< `a[i, j]` is at `i * a_row + j * a_step`, so it can be transposed.
  size_t a_row = 0;
  size_t a_step = 0;
  const float* b = nullptr;  ///< `b`, `c` and `gate` have rows of `n`.
  float* c = nullptr;
  const float* bias = nullptr;  ///< May be null.
  Finish finish = Finish::none;
  const float* gate = nullptr;
};

void multiply(const Product& product);

/// `out[r] = bias + dot(rows[r], weights)`, over rows of `width`, a multiple of `max_lanes`. `out`
/// is written up to a whole vector past its end.
void dot_rows(const float* rows, size_t count, size_t width, const float* weights, float bias, float* out);

/// `out[c] = sum over r of rows[r, c]`, with `width` a multiple of `max_lanes`.
void sum_rows(const float* rows, size_t count, size_t width, float* out);

/// `to[c, r] = from[r, c]`.
void transpose(const float* from, size_t from_stride, size_t rows, size_t columns, float* to,
               size_t to_stride);

}  // namespace troupe::kernels
