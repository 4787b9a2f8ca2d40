#include "core/kernels/linear.hpp"

#include "core/kernels/sparse.hpp"
#include "core/kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/linear.cpp"
#include <hwy/foreach_target.h>

#include "core/kernels/math_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::kernels::HWY_NAMESPACE {

/// A tile's sums fill most of the registers: 6 x 4 of AVX-512's 32, 6 x 2 of AVX2's 16.
constexpr size_t tile_rows = 6;
constexpr size_t tile_vectors = lanes == 16 ? 4 : 2;
/// Terms summed in one sweep: few enough that the part of `b` in use stays in the cache, and enough that
/// storing and loading the sums between sweeps costs little.
constexpr size_t sweep_terms = 256;

enum class Access : unsigned char { strided, gathered, scattered };

/// Some terms of one panel of a product, at the next row. It goes by value, so no store can change it.
struct Sweep {
  const float* a;
  const uint32_t* a_rows;
  const uint32_t* a_terms;
  const float* b;
  const float* b_end;
  float* c;
  const uint32_t* c_rows;
  const float* gate;
  const float* bias;  ///< Null to go on from what is in `c`.
  size_t a_row, a_step, b_row, b_vector, c_row;
  Finish finish;
};

template <size_t Rows, size_t Vectors, class Visit>
HWY_INLINE void for_each_row(float* c, size_t c_row, const Visit& visit) {
  UNROLL for (size_t r = 0; r < Rows; ++r) {
    c = opaque(c);
    UNROLL for (size_t v = 0; v < Vectors; ++v) visit(r, v, c + v * lanes);
    c += c_row;
  }
}

template <Access How, size_t Rows, size_t Vectors>
HWY_INLINE void multiply_tile(Sweep& s) {
  Vec sums[Rows][Vectors];
  if (s.bias) {
    UNROLL for (size_t v = 0; v < Vectors; ++v) {
      const Vec bias = load(s.bias + v * lanes);
      UNROLL for (size_t r = 0; r < Rows; ++r) sums[r][v] = bias;
    }
  } else {
    for_each_row<Rows, Vectors>(s.c, s.c_row,
                                [&](size_t r, size_t v, float* c) HWY_ATTR { sums[r][v] = load(c); });
  }

  const float* a[Rows];
  UNROLL for (size_t r = 0; r < Rows; ++r) {
    a[r] = opaque(How == Access::gathered ? s.a + s.a_rows[r] : r == 0 ? s.a : a[r - 1] + s.a_row);
  }
  const float* b = s.b;
  const uint32_t* term = s.a_terms;
  size_t at = 0;
  do {
    if constexpr (How == Access::gathered) at = *term++;
    Vec across[Vectors];
    UNROLL for (size_t v = 0; v < Vectors; ++v) across[v] =
        load(b + v * (lanes == max_lanes ? s.b_vector : lanes));
    UNROLL for (size_t r = 0; r < Rows; ++r) {
      const Vec down = splat(a[r][at]);
      UNROLL for (size_t v = 0; v < Vectors; ++v) sums[r][v] = hn::MulAdd(down, across[v], sums[r][v]);
    }
    at += s.a_step;
    b += s.b_row;
  } while (b != s.b_end);

  if constexpr (How == Access::scattered) {
    UNROLL for (size_t r = 0; r < Rows; ++r) {
      float* to = s.c + s.c_rows[r];
      UNROLL for (size_t v = 0; v < Vectors; ++v) store(load(to + v * lanes) + sums[r][v], to + v * lanes);
    }
  } else if (s.finish == Finish::relu) {
    for_each_row<Rows, Vectors>(s.c, s.c_row,
                                [&](size_t r, size_t v, float* c) HWY_ATTR { store(relu(sums[r][v]), c); });
  } else if (How == Access::strided && s.finish == Finish::relu_gradient) {
    const float* gate = opaque(s.gate);
    for_each_row<Rows, Vectors>(s.c, s.c_row, [&](size_t r, size_t v, float* c) HWY_ATTR {
      store(relu_gradient(sums[r][v], load(gate + v * lanes)), c);
      if (v + 1 == Vectors) gate = opaque(gate + s.c_row);
    });
    s.gate = gate;
  } else {
    for_each_row<Rows, Vectors>(s.c, s.c_row,
                                [&](size_t r, size_t v, float* c) HWY_ATTR { store(sums[r][v], c); });
  }

  if constexpr (How == Access::gathered) s.a_rows += Rows;
  if constexpr (How != Access::gathered) s.a += Rows * s.a_row;
  if constexpr (How == Access::scattered) s.c_rows += Rows;
  if constexpr (How != Access::scattered) s.c += Rows * s.c_row;
}

template <Access How, size_t Vectors>
HWY_NOINLINE void multiply_panel(const Product& p, size_t column, size_t begin) {
  constexpr size_t width = Vectors * lanes;
  static constexpr float zeros[width] = {};
  // One vector needs more rows to keep the multipliers busy.
  constexpr size_t most = Vectors == 1 ? 8 : tile_rows;
  const size_t terms = HWY_MIN(sweep_terms, p.k - begin);
  const float* b = p.b + begin * p.b_row + column / max_lanes * p.b_panel + column % max_lanes;
  const size_t b_vector = lanes == max_lanes ? p.b_panel : lanes;

  // Rows that lie far apart fall into few of the cache's sets, so they are first brought together.
  HWY_ALIGN float packed[sweep_terms * width];
  const bool packs = p.b_row >= far_apart && p.m >= 8 * most;
  for (size_t i = 0; packs && i < terms; ++i) {
    UNROLL for (size_t v = 0; v < Vectors; ++v)
        store(load(b + i * p.b_row + v * b_vector), packed + i * width + v * lanes);
  }

  const bool goes_on = How != Access::scattered && (begin > 0 || p.add);
  Sweep sweep{.a = How == Access::gathered ? p.a : p.a + begin * p.a_step,
              .a_rows = p.a_rows,
              .a_terms = How == Access::gathered ? p.a_terms + begin : nullptr,
              .b = packs ? packed : b,
              .b_end = packs ? packed + terms * width : b + terms * p.b_row,
              .c = p.c + column,
              .c_rows = p.c_rows,
              .gate = p.gate ? p.gate + column : nullptr,
              .bias = goes_on  ? nullptr
                      : p.bias ? p.bias + column
                               : zeros,
              .a_row = p.a_row,
              .a_step = p.a_step,
              .b_row = packs ? width : p.b_row,
              .b_vector = packs ? lanes : b_vector,
              .c_row = p.c_row,
              .finish = begin + terms == p.k ? p.finish : Finish::none};
  size_t left = p.m;
  // Two tiles of 4 are faster than one of 6 and one of 2.
  for (; left >= most && left != most + 2; left -= most) multiply_tile<How, most, Vectors>(sweep);
  for (; left >= 4; left -= 4) multiply_tile<How, 4, Vectors>(sweep);
  if (left == 3) multiply_tile<How, 3, Vectors>(sweep);
  if (left == 2) multiply_tile<How, 2, Vectors>(sweep);
  if (left == 1) multiply_tile<How, 1, Vectors>(sweep);
}

template <Access How>
HWY_INLINE void multiply_panels(const Product& p, size_t first_column) {
  for (size_t begin = 0; begin < p.k; begin += sweep_terms) {
    size_t column = first_column;
    for (; column + tile_vectors * lanes <= p.n; column += tile_vectors * lanes)
      multiply_panel<How, tile_vectors>(p, column, begin);
    if constexpr (lanes == max_lanes) {
      if (p.n - column == 3 * lanes) multiply_panel<How, 3>(p, column, begin);
      if (p.n - column == 2 * lanes) multiply_panel<How, 2>(p, column, begin);
      if (p.n - column == lanes) multiply_panel<How, 1>(p, column, begin);
    }
  }
}

void finish(Finish kind, const float* from, const float* gate, size_t count, float* to) {
  if (kind == Finish::relu) {
    for (size_t i = 0; i < count; i += lanes) store(relu(load(from + i)), to + i);
  } else if (kind == Finish::tanh) {
    for (size_t i = 0; i < count; i += lanes) store(fast_tanh(load(from + i)), to + i);
  } else if (kind == Finish::relu_gradient) {
    for (size_t i = 0; i < count; i += lanes) store(relu_gradient(load(from + i), load(gate + i)), to + i);
  } else if (kind == Finish::tanh_gradient) {
    for (size_t i = 0; i < count; i += lanes)
      store(load(from + i) * hn::NegMulAdd(load(gate + i), load(gate + i), splat(1)), to + i);
  } else if (from != to) {
    std::copy_n(from, count, to);
  }
}

void multiply(const Product& p) {
  const size_t done = p.m < least_sparse ? 0 : multiply_sparse(p);
  if (p.c_rows) return multiply_panels<Access::scattered>(p, done);
  p.a_rows ? multiply_panels<Access::gathered>(p, done) : multiply_panels<Access::strided>(p, done);
  // tanh needs more registers than a tile leaves free.
  if (p.finish != Finish::tanh && p.finish != Finish::tanh_gradient) return;
  if (p.c_row == p.n) return HWY_NAMESPACE::finish(p.finish, p.c, p.gate, p.m * p.n, p.c);
  for (size_t at = 0; at < p.m * p.c_row; at += p.c_row)
    HWY_NAMESPACE::finish(p.finish, p.c + at, p.gate ? p.gate + at : nullptr, p.n, p.c + at);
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

/// Calls `work(column, vectors)` for strips that cover `width` columns. Their sums stay in registers.
template <class Work>
HWY_INLINE void in_strips(size_t width, const Work& work) {
  size_t column = 0;
  for (; column + 4 * lanes <= width; column += 4 * lanes) work(column, std::integral_constant<size_t, 4>());
  for (; column < width; column += lanes) work(column, std::integral_constant<size_t, 1>());
}

void sum_rows(const float* rows, size_t count, size_t width, size_t stride, float* out) {
  in_strips(width, [&](size_t column, auto strip) HWY_ATTR {
    constexpr size_t vectors = decltype(strip)::value;
    Vec sums[vectors];
    UNROLL for (size_t v = 0; v < vectors; ++v) sums[v] = splat(0);
    for (size_t r = 0; r < count; ++r) {
      UNROLL for (size_t v = 0; v < vectors; ++v) sums[v] += load(rows + r * stride + column + v * lanes);
    }
    UNROLL for (size_t v = 0; v < vectors; ++v)
        store(load(out + column + v * lanes) + sums[v], out + column + v * lanes);
  });
}

void sum_products(const float* rows, const float* others, size_t count, size_t width, size_t stride,
                  float* out) {
  in_strips(width, [&](size_t column, auto strip) HWY_ATTR {
    constexpr size_t vectors = decltype(strip)::value;
    Vec sums[vectors];
    UNROLL for (size_t v = 0; v < vectors; ++v) sums[v] = load(out + column + v * lanes);
    for (size_t r = 0, at = column; r < count; ++r, at += stride) {
      UNROLL for (size_t v = 0; v < vectors; ++v) sums[v] =
          hn::MulAdd(load(rows + at + v * lanes), load(others + at + v * lanes), sums[v]);
    }
    UNROLL for (size_t v = 0; v < vectors; ++v) store(sums[v], out + column + v * lanes);
  });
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
  for (size_t r = 0; r < block_rows; r += lanes) {
    // The processor does not foresee a walk down long rows, so the next ones are fetched from end to end.
    const float* next = from + (r + lanes) * from_stride;
    for (size_t c = 0; c < block_columns; c += lanes) {
      for (size_t i = 0; columns >= far_apart && i < lanes * lanes; i += max_lanes)
        __builtin_prefetch(next + c * lanes + i, 0, 2);
      transpose_square(from + r * from_stride + c, from_stride, to + c * to_stride + r, to_stride);
    }
  }
  for (size_t c = block_columns; c < columns; ++c) {
    for (size_t r = 0; r < block_rows; ++r) to[c * to_stride + r] = from[r * from_stride + c];
  }
  for (size_t r = block_rows; r < rows; ++r) {
    for (size_t c = 0; c < columns; ++c) to[c * to_stride + r] = from[r * from_stride + c];
  }
}

}  // namespace troupe::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::kernels {

HWY_EXPORT(multiply);
HWY_EXPORT(finish);
HWY_EXPORT(dot_rows);
HWY_EXPORT(sum_rows);
HWY_EXPORT(sum_products);
HWY_EXPORT(transpose);

void multiply(const Product& product) {
  HWY_DYNAMIC_DISPATCH(multiply)(product);
}

void finish(Finish kind, const float* from, const float* gate, size_t count, float* to) {
  HWY_DYNAMIC_DISPATCH(finish)(kind, from, gate, count, to);
}

void dot_rows(const float* rows, size_t count, size_t width, const float* weights, float bias, float* out) {
  HWY_DYNAMIC_DISPATCH(dot_rows)(rows, count, width, weights, bias, out);
}

void sum_rows(const float* rows, size_t count, size_t width, size_t stride, float* out) {
  HWY_DYNAMIC_DISPATCH(sum_rows)(rows, count, width, stride, out);
}

void sum_products(const float* rows, const float* others, size_t count, size_t width, size_t stride,
                  float* out) {
  HWY_DYNAMIC_DISPATCH(sum_products)(rows, others, count, width, stride, out);
}

void transpose(const float* from, size_t from_stride, size_t rows, size_t columns, float* to,
               size_t to_stride) {
  HWY_DYNAMIC_DISPATCH(transpose)(from, from_stride, rows, columns, to, to_stride);
}

}  // namespace troupe::kernels
#endif
