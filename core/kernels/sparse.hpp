#pragma once

// ReLU leaves half or more of a layer's outputs at zero, and of their gradients. Leaving those terms out of a
// product changes no sum. Only where rows of the result overlap, as the windows of a convolution's input
// gradient do, they are added in another order.

#include "core/kernels/linear.hpp"

namespace troupe::kernels {

/// With fewer rows or terms, gathering `b` costs more than the zeros save.
constexpr size_t least_sparse = 32;

/// The part of `multiply` that is faster for the zeros in `a`, short of any finish with tanh. Returns how
/// many of the first columns that is.
size_t multiply_sparse(const Product& product);

/// Whether it would do any of a product with `n` columns, if `a` were the transpose of these rows.
bool sparse_if_transposed(const float* rows, size_t count, size_t width, size_t stride, size_t n);

}  // namespace troupe::kernels
