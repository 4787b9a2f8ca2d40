#include "core/kernels/linear.hpp"

#include "core/kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/linear.cpp"
#include <hwy/foreach_target.h>

#include "core/kernels/math_inl.hpp"

#define UNROLL _Pragma("GCC unroll 16")

HWY_BEFORE_NAMESPACE();
namespace troupe::kernels::HWY_NAMESPACE {

/// A tile's sums fill most of the registers: 6 x 4 of AVX-512's 32, 6 x 2 of AVX2's 16.
constexpr size_t tile_rows = 6;
constexpr size_t tile_vectors = lanes == 16 ? 4 : 2;
/// Terms summed in one sweep: few enough that the part of `b` in use stays in the cache, and enough that
/// storing and loading the sums between sweeps costs little.
constexpr size_t sweep_terms = 256;

struct Sweep {
  size_t begin;
  size_t end;
};

template <size_t Rows, size_t Vectors>
HWY_INLINE void multiply_tile(const Product& p, size_t row, size_t column, Sweep sweep) {
  const size_t n = p.n;
  float* HWY_RESTRICT c = p.c + row * n + column;
  Vec sums[Rows][Vectors];
  if (sweep.begin > 0) {
    UNROLL for (size_t r = 0; r < Rows; ++r) {
      UNROLL for (size_t v = 0; v < Vectors; ++v) sums[r][v] = load(c + r * n + v * lanes);
    }
  } else {
    UNROLL for (size_t v = 0; v < Vectors; ++v) {
      const Vec bias = p.bias ? load(p.bias + column + v * lanes) : splat(0);
      UNROLL for (size_t r = 0; r < Rows; ++r) sums[r][v] = bias;
    }
  }

  const size_t a_row = p.a_row;
  const size_t a_step = p.a_step;
  const float* HWY_RESTRICT a = p.a + row * a_row + sweep.begin * a_step;
  const float* HWY_RESTRICT b = p.b + sweep.begin * n + column;
  size_t terms = sweep.end - sweep.begin;
  do {
    Vec across[Vectors];
    UNROLL for (size_t v = 0; v < Vectors; ++v) across[v] = load(b + v * lanes);
    UNROLL for (size_t r = 0; r < Rows; ++r) {
      const Vec down = splat(a[r * a_row]);
      UNROLL for (size_t v = 0; v < Vectors; ++v) sums[r][v] = hn::MulAdd(down, across[v], sums[r][v]);
    }
    a += a_step;
    b += n;
  } while (--terms > 0);

  const Finish finish = sweep.end == p.k ? p.finish : Finish::none;
  const Vec zero = splat(0);
  if (finish == Finish::relu) {
    // In this order a NaN stays one, and is found in the loss.
    UNROLL for (size_t r = 0; r < Rows; ++r) {
      UNROLL for (size_t v = 0; v < Vectors; ++v) store(hn::Max(zero, sums[r][v]), c + r * n + v * lanes);
    }
  } else if (finish == Finish::relu_gradient) {
    const float* HWY_RESTRICT gate = p.gate + row * n + column;
    UNROLL for (size_t r = 0; r < Rows; ++r) {
      UNROLL for (size_t v = 0; v < Vectors; ++v) {
        const size_t at = r * n + v * lanes;
        store(hn::IfThenElseZero(load(gate + at) > zero, sums[r][v]), c + at);
      }
    }
  } else {
    UNROLL for (size_t r = 0; r < Rows; ++r) {
      UNROLL for (size_t v = 0; v < Vectors; ++v) store(sums[r][v], c + r * n + v * lanes);
    }
  }
}

template <size_t Vectors>
HWY_NOINLINE void multiply_panel(const Product& p, size_t column) {
  for (size_t begin = 0; begin < p.k; begin += sweep_terms) {
    const Sweep sweep{begin, HWY_MIN(begin + sweep_terms, p.k)};
    size_t row = 0;
    for (; row + tile_rows <= p.m; row += tile_rows) multiply_tile<tile_rows, Vectors>(p, row, column, sweep);
    if (row + 4 <= p.m) {
      multiply_tile<4, Vectors>(p, row, column, sweep);
      row += 4;
    }
    if (row + 2 <= p.m) {
      multiply_tile<2, Vectors>(p, row, column, sweep);
      row += 2;
    }
    if (row < p.m) multiply_tile<1, Vectors>(p, row, column, sweep);
  }
}

void multiply(const Product& p) {
  size_t column = 0;
  for (; column + tile_vectors * lanes <= p.n; column += tile_vectors * lanes)
    multiply_panel<tile_vectors>(p, column);
  for (; column + 2 * lanes <= p.n; column += 2 * lanes) multiply_panel<2>(p, column);
  if (column < p.n) multiply_panel<1>(p, column);

  // tanh needs more registers than a tile leaves free.
  const size_t size = p.m * p.n;
  float* HWY_RESTRICT c = p.c;
  if (p.finish == Finish::tanh) {
    for (size_t i = 0; i < size; i += lanes) store(fast_tanh(load(c + i)), c + i);
  } else if (p.finish == Finish::tanh_gradient) {
    const float* HWY_RESTRICT gate = p.gate;
    for (size_t i = 0; i < size; i += lanes) {
      store(load(c + i) * hn::NegMulAdd(load(gate + i), load(gate + i), splat(1)), c + i);
    }
  }
}

#if HWY_TARGET != HWY_SCALAR
/// The sums of neighbouring lanes: those of `low`, and then those of `high`.
HWY_INLINE Vec add_neighbours(Vec low, Vec high) {
  return hn::ConcatEven(Tag(), high, low) + hn::ConcatOdd(Tag(), high, low);
}
#endif

/// The dot products of `Rows` rows, each as `lanes / Rows` parts of its sum. Only `count` rows are read.
template <size_t Rows>
HWY_INLINE Vec partial_dots(const float* rows, size_t count, size_t width, const float* weights) {
  if constexpr (Rows > 4) {
#if HWY_TARGET != HWY_SCALAR
    constexpr size_t half = Rows / 2;
    const Vec low = partial_dots<half>(rows, count, width, weights);
    return add_neighbours(
        low, count > half ? partial_dots<half>(rows + half * width, count - half, width, weights) : low);
#endif
  } else {
    Vec sums[Rows];
    const float* row[Rows];
    UNROLL for (size_t r = 0; r < Rows; ++r) {
      sums[r] = splat(0);
      row[r] = rows + HWY_MIN(r, count - 1) * width;
    }
    for (size_t i = 0; i < width; i += lanes) {
      const Vec across = load(weights + i);
      UNROLL for (size_t r = 0; r < Rows; ++r) sums[r] = hn::MulAdd(load(row[r] + i), across, sums[r]);
    }
#if HWY_TARGET == HWY_SCALAR
    return sums[0];
#else
    return add_neighbours(add_neighbours(sums[0], sums[1]), add_neighbours(sums[2], sums[3]));
#endif
  }
}

void dot_rows(const float* rows, size_t count, size_t width, const float* weights, float bias, float* out) {
  for (size_t r = 0; r < count; r += lanes)
    store(partial_dots<lanes>(rows + r * width, count - r, width, weights) + splat(bias), out + r);
}

void sum_rows(const float* rows, size_t count, size_t width, float* out) {
  size_t column = 0;
  for (; column + 4 * lanes <= width; column += 4 * lanes) {
    Vec sums[4] = {splat(0), splat(0), splat(0), splat(0)};
    for (size_t r = 0; r < count; ++r) {
      UNROLL for (size_t v = 0; v < 4; ++v) sums[v] += load(rows + r * width + column + v * lanes);
    }
    UNROLL for (size_t v = 0; v < 4; ++v) store(sums[v], out + column + v * lanes);
  }
  for (; column < width; column += lanes) {
    Vec sum = splat(0);
    for (size_t r = 0; r < count; ++r) sum += load(rows + r * width + column);
    store(sum, out + column);
  }
}

/// Dealing the elements into even and odd ones, once for each bit of a lane's number, transposes them.
HWY_INLINE void transpose_square(const float* from, size_t from_stride, float* to, size_t to_stride) {
  Vec square[lanes];
  UNROLL for (size_t i = 0; i < lanes; ++i) square[i] = load(from + i * from_stride);
#if HWY_TARGET != HWY_SCALAR
  UNROLL for (size_t bit = 1; bit < lanes; bit *= 2) {
    Vec dealt[lanes];
    UNROLL for (size_t i = 0; i < lanes / 2; ++i) {
      dealt[i] = hn::ConcatEven(Tag(), square[2 * i + 1], square[2 * i]);
      dealt[lanes / 2 + i] = hn::ConcatOdd(Tag(), square[2 * i + 1], square[2 * i]);
    }
    UNROLL for (size_t i = 0; i < lanes; ++i) square[i] = dealt[i];
  }
#endif
  UNROLL for (size_t i = 0; i < lanes; ++i) store(square[i], to + i * to_stride);
}

void transpose(const float* from, size_t from_stride, size_t rows, size_t columns, float* to,
               size_t to_stride) {
  const size_t block_rows = rows / lanes * lanes;
  const size_t block_columns = columns / lanes * lanes;
  for (size_t c = 0; c < block_columns; c += lanes) {
    for (size_t r = 0; r < block_rows; r += lanes)
      transpose_square(from + r * from_stride + c, from_stride, to + c * to_stride + r, to_stride);
  }
  for (size_t r = 0; r < rows; ++r) {
    for (size_t c = r < block_rows ? block_columns : 0; c < columns; ++c)
      to[c * to_stride + r] = from[r * from_stride + c];
  }
}

}  // namespace troupe::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::kernels {

HWY_EXPORT(multiply);
HWY_EXPORT(dot_rows);
HWY_EXPORT(sum_rows);
HWY_EXPORT(transpose);

void multiply(const Product& product) {
  HWY_DYNAMIC_DISPATCH(multiply)(product);
}

void dot_rows(const float* rows, size_t count, size_t width, const float* weights, float bias, float* out) {
  HWY_DYNAMIC_DISPATCH(dot_rows)(rows, count, width, weights, bias, out);
}

void sum_rows(const float* rows, size_t count, size_t width, float* out) {
  HWY_DYNAMIC_DISPATCH(sum_rows)(rows, count, width, out);
}

void transpose(const float* from, size_t from_stride, size_t rows, size_t columns, float* to,
               size_t to_stride) {
  HWY_DYNAMIC_DISPATCH(transpose)(from, from_stride, rows, columns, to, to_stride);
}

}  // namespace troupe::kernels
#endif
