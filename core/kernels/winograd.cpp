#include "core/kernels/winograd.hpp"

#include <numbers>
#include <utility>

#include "core/kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/winograd.cpp"
#include <hwy/foreach_target.h>

#include "core/kernels/math_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::kernels::HWY_NAMESPACE {
namespace winograd {

// Along one axis the points are 0, a, -a, b, -b and infinity. With b = 1 / a no power of them is large, so
// rounding errors stay a few times those of a direct sum.
constexpr float a = std::numbers::sqrt2_v<float> / 2, b = std::numbers::sqrt2_v<float>;
constexpr float a2 = 0.5F, b2 = 2;
/// One over the product of a point's distances from the others.
constexpr float over_a = 1 / (2 * a2 * (a2 - b2)), over_b = 1 / (2 * b2 * (b2 - a2));
constexpr size_t side = 6, tile = Winograd::tile;

template <size_t Size>
struct Line {
  Vec at[Size];
};

HWY_INLINE Vec plus(Vec x, float factor, Vec y) {
  return hn::MulAdd(splat(factor), y, x);
}

struct Inputs {
  static HWY_INLINE Line<side> of(const Line<side>& line) {
    const auto& d = line.at;
    const Vec even_a = plus(d[4], -b2, d[2]), odd_a = plus(d[3], -b2, d[1]);
    const Vec even_b = plus(d[4], -a2, d[2]), odd_b = plus(d[3], -a2, d[1]);
    return {{plus(d[0] + d[4], -a2 - b2, d[2]), plus(even_a, a, odd_a), plus(even_a, -a, odd_a),
             plus(even_b, b, odd_b), plus(even_b, -b, odd_b), plus(d[1] + d[5], -a2 - b2, d[3])}};
  }
};

struct Outputs {
  static HWY_INLINE Line<tile> of(const Line<side>& line) {
    const auto& m = line.at;
    const Vec even_a = m[1] + m[2], odd_a = m[1] - m[2], even_b = m[3] + m[4], odd_b = m[3] - m[4];
    return {{m[0] + even_a + even_b, plus(splat(a) * odd_a, b, odd_b), plus(splat(a2) * even_a, b2, even_b),
             plus(plus(m[5], a * a2, odd_a), b * b2, odd_b)}};
  }
};

/// The transpose of `Outputs`.
struct OutputGradient {
  static HWY_INLINE Line<side> of(const Line<tile>& line) {
    const auto& y = line.at;
    const Vec even_a = plus(y[0], a2, y[2]), odd_a = plus(y[1], a2, y[3]);
    const Vec even_b = plus(y[0], b2, y[2]), odd_b = plus(y[1], b2, y[3]);
    return {{y[0], plus(even_a, a, odd_a), plus(even_a, -a, odd_a), plus(even_b, b, odd_b),
             plus(even_b, -b, odd_b), y[3]}};
  }
};

struct Weights {
  static HWY_INLINE Line<side> of(const Line<3>& line) {
    const auto& g = line.at;
    const Vec even_a = splat(over_a) * plus(g[0], a2, g[2]), even_b = splat(over_b) * plus(g[0], b2, g[2]);
    return {{g[0], plus(even_a, over_a * a, g[1]), plus(even_a, -over_a * a, g[1]),
             plus(even_b, over_b * b, g[1]), plus(even_b, -over_b * b, g[1]), g[2]}};
  }
};

/// The transpose of `Weights`.
struct WeightGradient {
  static HWY_INLINE Line<3> of(const Line<side>& line) {
    const auto& u = line.at;
    const Vec even_a = u[1] + u[2], even_b = u[3] + u[4];
    return {{plus(plus(u[0], over_a, even_a), over_b, even_b),
             plus(splat(over_a * a) * (u[1] - u[2]), over_b * b, u[3] - u[4]),
             plus(plus(u[5], over_a * a2, even_a), over_b * b2, even_b)}};
  }
};

/// Transforms the square that `read(i, j)` gives, along j and then along i, and gives the result to
/// `write(j, i, value)`. Each is called with its second index running fastest.
template <class Transform, size_t From, size_t To, class Read, class Write>
HWY_INLINE void transform(const Read& read, const Write& write) {
  Line<From> crossed[To];
  UNROLL for (size_t i = 0; i < From; ++i) {
    Line<From> line;
    UNROLL for (size_t j = 0; j < From; ++j) line.at[j] = read(i, j);
    const Line<To> made = Transform::of(line);
    UNROLL for (size_t j = 0; j < To; ++j) crossed[j].at[i] = made.at[j];
  }
  UNROLL for (size_t j = 0; j < To; ++j) {
    const Line<To> made = Transform::of(crossed[j]);
    UNROLL for (size_t i = 0; i < To; ++i) write(j, i, made.at[i]);
  }
}

/// Each call gives the next of some places that lie `stride` apart.
template <class T>
struct Walk {
  T* at;
  size_t stride;

  HWY_INLINE T* next() { return std::exchange(at, opaque(at + stride)); }
};

/// Some tiles that follow each other, and room for their values at the points: [points, tiles, width].
struct Run {
  size_t first, tiles;
  float* points;
  size_t width, by_point;
};

/// Calls `visit(image, top, left, points)` for each tile.
template <class Visit>
HWY_INLINE void for_each_tile(const Winograd& shape, const Run run, const Visit& visit) {
  const size_t height = shape.down.outputs, width = shape.across.outputs, across = shape.across.tiles();
  size_t image = run.first / shape.tiles(), top = run.first % shape.tiles() / across * tile;
  size_t left = run.first % across * tile;
  for (size_t i = 0; i < run.tiles; ++i) {
    visit(image, top, left, run.points + i * run.width);
    left += tile;
    if (left < width) continue;
    left = 0;
    top += tile;
    if (top < height) continue;
    top = 0;
    ++image;
  }
}

/// Images whose squares are transformed. Outside them all is 0.
struct Source {
  const float* images;
  size_t height, width;
  ptrdiff_t above, before;
  const float* zeros;  ///< For one row of a square.
};

template <class Transform, size_t Size>
HWY_NOINLINE void to_points(const Winograd& shape, const Source source, const Run run) {
  for_each_tile(shape, run, [&](size_t image, size_t top, size_t left, float* points) HWY_ATTR {
    // What lies before the image wraps round to beyond it.
    const size_t first_x = left - static_cast<size_t>(source.before);
    const float* rows[Size];
    size_t columns[Size];
    UNROLL for (size_t i = 0; i < Size; ++i) {
      const size_t y = top + i - static_cast<size_t>(source.above);
      rows[i] = y < source.height ? source.images + (image * source.height + y) * source.width * run.width
                                  : source.zeros;
      columns[i] = first_x + i < source.width ? (first_x + i) * run.width : SIZE_MAX;
    }
    for (size_t channel = 0; channel < run.width; channel += lanes) {
      Walk<float> to{points + channel, run.by_point};
      transform<Transform, Size, side>(
          [&](size_t x, size_t y)
              HWY_ATTR { return columns[x] == SIZE_MAX ? splat(0) : load(rows[y] + columns[x] + channel); },
          [&](size_t, size_t, Vec value) HWY_ATTR { store(value, to.next()); });
    }
  });
}

template <Finish Kind>
HWY_NOINLINE void from_points(const Winograd& shape, const Run run, const float* bias, const float* gate,
                              float* outputs) {
  const size_t height = shape.down.outputs, width = shape.across.outputs;
  for_each_tile(shape, run, [&](size_t image, size_t top, size_t left, const float* points) HWY_ATTR {
    const size_t corner = ((image * height + top) * width + left) * run.width;
    for (size_t channel = 0; channel < run.width; channel += lanes) {
      const Vec shift = bias ? load(bias + channel) : splat(0);
      Walk<const float> from{points + channel, run.by_point};
      transform<Outputs, side, tile>([&](size_t, size_t) HWY_ATTR { return load(from.next()); },
                                     [&](size_t x, size_t y, Vec value) HWY_ATTR {
                                       if (top + y >= height || left + x >= width) return;
                                       const size_t at = corner + (y * width + x) * run.width + channel;
                                       value += shift;
                                       if constexpr (Kind == Finish::relu) value = relu(value);
                                       if constexpr (Kind == Finish::relu_gradient)
                                         value = relu_gradient(value, load(gate + at));
                                       store(value, outputs + at);
                                     });
    }
  });
}

/// Calls `work(inputs, outputs, zeros)` for runs of tiles, with the inputs at their points.
template <class Work>
HWY_INLINE void in_runs(const Winograd& shape, size_t images, const float* inputs, Matrix& scratch,
                        const Work& work) {
  // Enough to pay for reading the weights, and few enough to stay in the second cache.
  constexpr size_t most = 30;
  const size_t all = images * shape.tiles(), depth = padded(shape.depth), channels = padded(shape.channels);
  // The gaps keep the points in different cache sets.
  Run in{0, 0, nullptr, depth, most * depth + max_lanes},
      out{0, 0, nullptr, channels, most * channels + max_lanes};
  const size_t row = HWY_MAX(shape.across.inputs * depth, shape.across.outputs * channels);
  scratch.resize(1, Winograd::points * (in.by_point + out.by_point) + row);
  in.points = scratch[0];
  out.points = in.points + Winograd::points * in.by_point;
  float* zeros = out.points + Winograd::points * out.by_point;
  std::fill_n(zeros, row, 0);
  const Source source{inputs, shape.down.inputs, shape.across.inputs, shape.down.before, shape.across.before,
                      zeros};
  for (size_t runs = (all + most - 1) / most; runs > 0; --runs, out.first = in.first += in.tiles) {
    in.tiles = out.tiles = (all - in.first) / runs;
    to_points<Inputs, side>(shape, source, in);
    work(in, out, zeros);
  }
}

}  // namespace winograd

void weights_at_points(const float* taps, size_t count, size_t stride, float* points) {
  using namespace winograd;
  for (size_t i = 0; i < count; i += lanes) {
    Walk<float> to{points + i, stride};
    transform<Weights, 3, side>([&](size_t x, size_t y)
                                    HWY_ATTR { return load(taps + (3 * y + x) * stride + i); },
                                [&](size_t, size_t, Vec value) HWY_ATTR { store(value, to.next()); });
  }
}

void gradient_at_taps(const float* points, size_t count, size_t stride, float* taps) {
  using namespace winograd;
  for (size_t i = 0; i < count; i += lanes) {
    Walk<const float> from{points + i, stride};
    transform<WeightGradient, side, 3>([&](size_t, size_t) HWY_ATTR { return load(from.next()); },
                                       [&](size_t x, size_t y, Vec value)
                                           HWY_ATTR { store(value, taps + (3 * y + x) * stride + i); });
  }
}

void convolve(const Winograd& shape, size_t images, const float* inputs, const float* weights,
              const float* bias, Finish finish, const float* gate, float* outputs, Matrix& scratch) {
  using namespace winograd;
  in_runs(shape, images, inputs, scratch, [&](const Run& in, const Run& out, const float*) HWY_ATTR {
    for (size_t point = 0; point < Winograd::points; ++point) {
      kernels::multiply({.m = in.tiles,
                         .n = out.width,
                         .k = shape.depth,
                         .a = in.points + point * in.by_point,
                         .a_row = in.width,
                         .a_step = 1,
                         .b = weights + point * shape.floats_by_point(),
                         .c = out.points + point * out.by_point});
    }
    (finish == Finish::relu            ? from_points<Finish::relu>
     : finish == Finish::relu_gradient ? from_points<Finish::relu_gradient>
                                       : from_points<Finish::none>)(shape, out, bias, gate, outputs);
  });
  if (finish != Finish::tanh && finish != Finish::tanh_gradient) return;
  kernels::finish(finish, outputs, gate,
                  images * shape.down.outputs * shape.across.outputs * padded(shape.channels), outputs);
}

void convolve_to_weights(const Winograd& shape, size_t images, const float* inputs, const float* above,
                         float* sums, Matrix& scratch) {
  using namespace winograd;
  in_runs(shape, images, inputs, scratch, [&](const Run& in, const Run& out, const float* zeros) HWY_ATTR {
    to_points<OutputGradient, tile>(shape, {above, shape.down.outputs, shape.across.outputs, 0, 0, zeros},
                                    out);
    for (size_t point = 0; point < Winograd::points; ++point) {
      kernels::multiply({.m = shape.depth,
                         .n = out.width,
                         .k = in.tiles,
                         .a = in.points + point * in.by_point,
                         .a_row = 1,
                         .a_step = in.width,
                         .b = out.points + point * out.by_point,
                         .c = sums + point * shape.floats_by_point(),
                         .add = true});
    }
  });
}

}  // namespace troupe::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::kernels {

HWY_EXPORT(weights_at_points);
HWY_EXPORT(gradient_at_taps);
HWY_EXPORT(convolve);
HWY_EXPORT(convolve_to_weights);

void weights_at_points(const float* taps, size_t count, size_t stride, float* points) {
  HWY_DYNAMIC_DISPATCH(weights_at_points)(taps, count, stride, points);
}

void gradient_at_taps(const float* points, size_t count, size_t stride, float* taps) {
  HWY_DYNAMIC_DISPATCH(gradient_at_taps)(points, count, stride, taps);
}

void convolve(const Winograd& shape, size_t images, const float* inputs, const float* weights,
              const float* bias, Finish finish, const float* gate, float* outputs, Matrix& scratch) {
  HWY_DYNAMIC_DISPATCH(convolve)(shape, images, inputs, weights, bias, finish, gate, outputs, scratch);
}

void convolve_to_weights(const Winograd& shape, size_t images, const float* inputs, const float* above,
                         float* sums, Matrix& scratch) {
  HWY_DYNAMIC_DISPATCH(convolve_to_weights)(shape, images, inputs, above, sums, scratch);
}

}  // namespace troupe::kernels
#endif
