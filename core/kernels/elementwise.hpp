#pragma once

// The arithmetic of a graph, vectorised along the batch: each column of a value is a run of floats, one for
// each row.

#include <cstddef>
#include <cstdint>
#include <span>

namespace troupe::kernels {

/// How far some rows are from the start of a column, in memory for the whole batch and in that for a tile.
struct Start {
  size_t in_batch = 0;
  size_t in_tile = 0;
};

/// The masks choose one of a `Start`'s offsets or neither, and row `i` is `i & row_mask` after that. So one
/// column can stand for all, one vector for all rows, and one tile's memory can serve every tile.
struct Lanes {
  float* data = nullptr;
  size_t by_column = 0;
  size_t batch_mask = 0;
  size_t tile_mask = 0;
  size_t row_mask = 0;

  float* column(size_t index, Start start) const {
    return data + index * by_column + (start.in_batch & batch_mask) + (start.in_tile & tile_mask);
  }
};

enum class Arithmetic : uint8_t {
  copy,
  exp,
  log,
  sqrt,
  sin,
  floor,
  tanh,
  relu,
  elu,
  gelu,
  silu,
  sigmoid,
  add,
  subtract,
  multiply,
  divide,
  less,
  equal,
  // These take the gradient at an activation's output, and that output or, for GELU and SiLU, its input.
  tanh_gradient,
  relu_gradient,
  elu_gradient,
  gelu_gradient,
  silu_gradient,
  sigmoid_gradient,
  where,
  // For each column of `a`, with its limit `b`, these sum over the `terms` columns of `c`, weighted by `d`.
  ramp_sum,
  huber_sum,
  // These go across the columns of `a`, and give one.
  sum,
  highest,
  argmax,
};

struct Instruction {
  Arithmetic what = Arithmetic::copy;
  size_t columns = 0;
  Lanes out, a, b, c, d = {};
  size_t terms = 0;
};

/// Runs them in order on `rows` rows from `first`, and on whatever fills their last vector.
void execute(std::span<const Instruction> instructions, Start first, size_t rows);

/// Standard normal numbers as `Rng::normal` makes them of these random bits, up to rounding. Both arrays
/// are padded to whole vectors.
void to_normal(const uint64_t* bits, size_t count, float* values);

}  // namespace troupe::kernels
