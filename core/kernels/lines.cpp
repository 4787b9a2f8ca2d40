#include "core/kernels/lines.hpp"

#include "core/kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/lines.cpp"
#include <hwy/foreach_target.h>

#include "core/kernels/arithmetic_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::kernels::HWY_NAMESPACE {

/// Stores `vector(i)` along a line, with zeros from `width` on.
template <class Make>
HWY_INLINE void write_line(size_t width, float* out, const Make& vector) {
  size_t i = 0;
  for (; i + lanes <= width; i += lanes) store(vector(i), out + i);
  if (i < width) store(first(width - i, vector(i)), out + i), i += lanes;
  for (; i < padded(width); i += lanes) store(splat(0), out + i);
}

template <Arithmetic What>
HWY_NOINLINE void map_each(const std::array<Lines, 3> operands, size_t rows, size_t lines, size_t width,
                           float* out) {
  constexpr size_t count = What == Arithmetic::where ? 3 : What >= Arithmetic::add ? 2 : 1;
  HWY_ALIGN float numbers[count][lanes];
  size_t masks[count];
  UNROLL for (size_t k = 0; k < count; ++k) masks[k] = operands[k].is_number ? 0 : SIZE_MAX;
  for (size_t row = 0; row < rows; ++row) {
    for (size_t line = 0; line < lines; ++line, out += padded(width)) {
      const float* from[count];
      UNROLL for (size_t k = 0; k < count; ++k) {
        from[k] = operands[k].data + row * operands[k].by_row + operands[k].starts[line];
        if (masks[k] == 0) store(splat(*from[k]), numbers[k]), from[k] = numbers[k];
      }
      write_line(width, out, [&](size_t i) HWY_ATTR {
        const auto operand = [&](size_t k)
                                 HWY_ATTR { return load(from[k % count] + (i & masks[k % count])); };
        return compute<What>(operand(0), operand(1), operand(2));
      });
    }
  }
}

void map_lines(Arithmetic what, const std::array<Lines, 3>& operands, size_t rows, size_t lines, size_t width,
               float* out) {
  with_constant(what, [&](auto own) HWY_ATTR { map_each<own()>(operands, rows, lines, width, out); });
}

/// Over a line whose padding may hold anything.
template <class Make>
HWY_INLINE float sum_of(size_t width, const Make& vector) {
  Vec sums = splat(0);
  size_t i = 0;
  for (; i + lanes <= width; i += lanes) sums += vector(i);
  return total(i < width ? sums + first(width - i, vector(i)) : sums);
}

void reduce_lines(Arithmetic what, const float* from, size_t lines, size_t width, float* out) {
  for (size_t line = 0; line < lines; ++line, from += padded(width), out += max_lanes) {
    size_t best = 0;
    for (size_t i = 1; what != Arithmetic::sum && i < width; ++i)
      best = from[i] > from[best] || std::isnan(from[i]) ? i : best;
    const float result = what == Arithmetic::sum
                             ? sum_of(width, [&](size_t i) HWY_ATTR { return load(from + i); })
                         : what == Arithmetic::highest ? from[best]
                                                       : static_cast<float>(best);
    write_line(1, out, [&](size_t) HWY_ATTR { return splat(result); });
  }
}

void reduce_across(Arithmetic what, const float* from, size_t outer, size_t count, size_t inner, float* out) {
  for (size_t o = 0; o < outer; ++o, from += count * inner, out += inner) {
    for (size_t i = 0; i < inner; i += lanes) {
      Vec result = load(from + i), best = splat(0);
      for (size_t j = 1; what == Arithmetic::sum && j < count; ++j) result += load(from + j * inner + i);
      for (size_t j = 1; what != Arithmetic::sum && j < count; ++j) {
        const Vec next = load(from + j * inner + i);
        best = hn::IfThenElse(next > result, splat(static_cast<float>(j)), best);
        result = compute<Arithmetic::highest>(result, next, next);
      }
      store(what == Arithmetic::argmax ? best : result, out + i);
    }
  }
}

void softmax(const float* from, size_t lines, size_t width, float* out) {
  const size_t stride = padded(width);
  // In two sweeps, so that no line waits for its own sum.
  for (size_t at = 0; at < lines * stride; at += stride) {
    Vec top = splat(hwy::LowestValue<float>());
    for (size_t i = 0; i < width; i += lanes)
      top = hn::IfThenElse(hn::FirstN(Tag(), HWY_MIN(width - i, lanes)), hn::Max(load(from + at + i), top),
                           top);
    top = hn::MaxOfLanes(Tag(), top);
    write_line(width, out + at, [&](size_t i) HWY_ATTR { return decay(load(from + at + i) - top); });
  }
  for (float* line = out; line < out + lines * stride; line += stride) {
    const float sum = sum_of(stride, [&](size_t i) HWY_ATTR { return load(line + i); });
    const Vec share = splat(sum == 0 ? 0 : 1 / sum);
    for (size_t i = 0; i < width; i += lanes) store(load(line + i) * share, line + i);
  }
}

void softmax_backward(const float* above, const float* outputs, size_t lines, size_t width, float* below) {
  for (size_t at = 0; at < lines * padded(width); at += padded(width)) {
    const Vec along = splat(
        sum_of(width, [&](size_t i) HWY_ATTR { return load(above + at + i) * load(outputs + at + i); }));
    write_line(width, below + at,
               [&](size_t i) HWY_ATTR { return load(outputs + at + i) * (load(above + at + i) - along); });
  }
}

void fill_uniform(uint32_t seed, size_t lines, size_t width, float* out) {
  for (size_t line = 0; line < lines; ++line, out += padded(width)) {
    for (size_t i = 0; i < width; ++i, seed += golden_step)
      out[i] = static_cast<float>(static_cast<int32_t>(mix_bits(seed) >> 8)) * 0x1p-24F;
    std::fill(out + width, out + padded(width), 0);
  }
}

}  // namespace troupe::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::kernels {

HWY_EXPORT(map_lines);
HWY_EXPORT(reduce_lines);
HWY_EXPORT(reduce_across);
HWY_EXPORT(softmax);
HWY_EXPORT(softmax_backward);
HWY_EXPORT(fill_uniform);

void map_lines(Arithmetic what, const std::array<Lines, 3>& operands, size_t rows, size_t lines, size_t width,
               float* out) {
  HWY_DYNAMIC_DISPATCH(map_lines)(what, operands, rows, lines, width, out);
}

void reduce_lines(Arithmetic what, const float* from, size_t lines, size_t width, float* out) {
  HWY_DYNAMIC_DISPATCH(reduce_lines)(what, from, lines, width, out);
}

void reduce_across(Arithmetic what, const float* from, size_t outer, size_t count, size_t inner, float* out) {
  HWY_DYNAMIC_DISPATCH(reduce_across)(what, from, outer, count, inner, out);
}

void softmax(const float* from, size_t lines, size_t width, float* out) {
  HWY_DYNAMIC_DISPATCH(softmax)(from, lines, width, out);
}

void softmax_backward(const float* above, const float* outputs, size_t lines, size_t width, float* below) {
  HWY_DYNAMIC_DISPATCH(softmax_backward)(above, outputs, lines, width, below);
}

void fill_uniform(uint32_t seed, size_t lines, size_t width, float* out) {
  HWY_DYNAMIC_DISPATCH(fill_uniform)(seed, lines, width, out);
}

}  // namespace troupe::kernels
#endif
