#include "core/kernels/pooling.hpp"

#include <cmath>
#include <utility>

#include "core/kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/pooling.cpp"
#include <hwy/foreach_target.h>

#include "core/kernels/math_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::kernels::HWY_NAMESPACE {

/// Calls `visit(at, each_pixel)` for each vector of the outputs. `each_pixel(work)` calls `work(in, name)`
/// for the vectors of the inputs in its window, where `name` tells them apart.
template <class Visit>
HWY_INLINE void for_each_window(const Pooling p, size_t images, const Visit& visit) {
  const auto span = [](const Pooling::Axis& axis, size_t i) {
    const size_t start = i * axis.stride;
    return std::pair(HWY_MAX(start, axis.before) - axis.before,
                     HWY_MIN(start + axis.kernel - axis.before, axis.inputs));
  };
  const size_t by_y = p.across.inputs * p.channels;
  for (size_t image = 0, at = 0; image < images; ++image) {
    for (size_t i = 0; i < p.down.outputs; ++i) {
      const auto rows = span(p.down, i);
      for (size_t j = 0; j < p.across.outputs; ++j) {
        const auto columns = span(p.across, j);
        for (size_t channel = 0; channel < p.channels; channel += lanes, at += lanes) {
          visit(at, [&](const auto& work) HWY_ATTR {
            Vec name = splat(0);
            for (size_t y = rows.first; y < rows.second; ++y) {
              const size_t start = (image * p.down.inputs + y) * by_y + channel;
              for (size_t x = columns.first; x < columns.second; ++x, name += splat(1))
                work(start + x * p.channels, name);
            }
          });
        }
      }
    }
  }
}

HWY_INLINE Vec share_of_window(const Pooling& p) {
  return splat(1 / static_cast<float>(p.down.kernel * p.across.kernel));
}

void pool(const Pooling& p, size_t images, const float* inputs, float* outputs, float* chosen) {
  if (!chosen) {
    return for_each_window(p, images, [&](size_t at, const auto& each_pixel) HWY_ATTR {
      Vec sum = splat(0);
      each_pixel([&](size_t in, Vec) HWY_ATTR { sum += load(inputs + in); });
      store(sum * share_of_window(p), outputs + at);
    });
  }
  for_each_window(p, images, [&](size_t at, const auto& each_pixel) HWY_ATTR {
    Vec top = splat(-INFINITY), best = splat(0);
    each_pixel([&](size_t in, Vec name) HWY_ATTR {
      const Vec x = load(inputs + in);
      const auto wins = hn::Or(x > top, hn::IsNaN(x));
      top = hn::IfThenElse(wins, x, top);
      best = hn::IfThenElse(wins, name, best);
    });
    store(top, outputs + at);
    store(best, chosen + at);
  });
}

void pool_backward(const Pooling& p, size_t images, const float* above, const float* chosen, float* below) {
  std::fill_n(below, images * p.down.inputs * p.across.inputs * p.channels, 0);
  const Vec share = chosen ? splat(1) : share_of_window(p);
  for_each_window(p, images, [&](size_t at, const auto& each_pixel) HWY_ATTR {
    const Vec gradient = load(above + at) * share, best = chosen ? load(chosen + at) : share;
    each_pixel([&](size_t in, Vec name) HWY_ATTR {
      store(load(below + in) + (chosen ? hn::IfThenElseZero(name == best, gradient) : gradient), below + in);
    });
  });
}

}  // namespace troupe::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::kernels {

HWY_EXPORT(pool);
HWY_EXPORT(pool_backward);

void pool(const Pooling& pooling, size_t images, const float* inputs, float* outputs, float* chosen) {
  HWY_DYNAMIC_DISPATCH(pool)(pooling, images, inputs, outputs, chosen);
}

void pool_backward(const Pooling& pooling, size_t images, const float* above, const float* chosen,
                   float* below) {
  HWY_DYNAMIC_DISPATCH(pool_backward)(pooling, images, above, chosen, below);
}

}  // namespace troupe::kernels
#endif
