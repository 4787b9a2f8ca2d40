#pragma once

// A network's arithmetic, vectorised along the last axis of its values. That is a *line*, and it is padded to
// whole vectors. These write zeros in the padding.

#include <array>

#include "core/kernels/elementwise.hpp"

namespace troupe::kernels {

/// Line `i` of row `r` starts at `r * by_row + starts[i]`. It may be read to the end of its last vector.
struct Lines {
  const float* data = nullptr;
  size_t by_row = 0;
  const uint32_t* starts = nullptr;
  bool is_number = false;  ///< Whether its first number stands for the whole line.
};

/// For arithmetic that goes element by element.
void map_lines(Arithmetic what, const std::array<Lines, 3>& operands, size_t rows, size_t lines, size_t width,
               float* out);

/// `sum`, `highest` or `argmax` of each line, into a line of width 1.
void reduce_lines(Arithmetic what, const float* from, size_t lines, size_t width, float* out);
/// The same over the middle axis of [outer, count, inner], with `inner` a multiple of a vector.
void reduce_across(Arithmetic what, const float* from, size_t outer, size_t count, size_t inner, float* out);

void softmax(const float* from, size_t lines, size_t width, float* out);
void softmax_backward(const float* above, const float* outputs, size_t lines, size_t width, float* below);

/// Scrambles 32 bits.
constexpr uint32_t mix_bits(uint32_t x) {
  x = (x ^ (x >> 16)) * 0x85EBCA6BU;
  x = (x ^ (x >> 13)) * 0xC2B2AE35U;
  return x ^ (x >> 16);
}
constexpr uint32_t golden_step = 0x9E3779B9U;

/// Number `i` of a row is the top 24 bits of `mix_bits(seed + i * golden_step)`, as a fraction.
void fill_uniform(uint32_t seed, size_t lines, size_t width, float* out);

}  // namespace troupe::kernels
