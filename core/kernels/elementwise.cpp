#include "core/kernels/elementwise.hpp"

#include <cmath>
#include <numbers>

#include "core/kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/elementwise.cpp"
#include <hwy/foreach_target.h>

#include "core/kernels/math_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::kernels::HWY_NAMESPACE {

/// Highway's own is defined only for numbers that are positive and finite.
HWY_INLINE Vec logarithm(Vec x) {
  const Vec zero = splat(0);
  const Vec odd = hn::IfThenElse(x == zero, splat(-INFINITY), hn::IfThenElse(x < zero, splat(NAN), x));
  return hn::IfThenElse(hn::And(x > zero, x < splat(INFINITY)), hn::Log(Tag(), x), odd);
}

/// A NaN must reach the learner's check.
HWY_INLINE Vec keeping_nan(Vec x, Vec result) {
  return hn::IfThenElse(hn::IsNaN(x), x, result);
}

template <Arithmetic What>
HWY_INLINE Vec compute(Vec a, Vec b, Vec c) {
  using enum Arithmetic;
  if constexpr (What == exp) return keeping_nan(a, exponential(a));
  if constexpr (What == log) return logarithm(a);
  if constexpr (What == tanh) return fast_tanh(a);
  if constexpr (What == sqrt) return hn::Sqrt(a);
  if constexpr (What == add || What == sum) return a + b;
  if constexpr (What == subtract) return a - b;
  if constexpr (What == multiply) return a * b;
  if constexpr (What == divide) return a / b;
  if constexpr (What == less) return hn::IfThenElseZero(a < b, splat(1));
  if constexpr (What == equal) return hn::IfThenElseZero(a == b, splat(1));
  if constexpr (What == where) return hn::IfThenElse(a == splat(0), c, b);
  if constexpr (What == highest) return keeping_nan(a, at_least(a, b));
  return a;
}

template <Arithmetic What>
HWY_INLINE void map(const Instruction& in, size_t first_row, size_t rows) {
  const size_t a_mask = in.a.row_mask;
  const size_t b_mask = in.b.row_mask;
  const size_t c_mask = in.c.row_mask;
  for (size_t column = 0; column < in.columns; ++column) {
    const float* a = in.a.column(column, first_row);
    const float* b = in.b.column(column, first_row);
    const float* c = in.c.column(column, first_row);
    float* out = in.out.column(column, first_row);
    for (size_t i = 0; i < rows; i += lanes) {
      const Vec x = load(a + (i & a_mask));
      const Vec y = What >= Arithmetic::add ? load(b + (i & b_mask)) : x;
      store(compute<What>(x, y, What == Arithmetic::where ? load(c + (i & c_mask)) : x), out + i);
    }
  }
}

template <Arithmetic What>
HWY_INLINE void reduce(const Instruction& in, size_t first_row, size_t rows) {
  const float* a = in.a.column(0, first_row);
  float* out = in.out.column(0, first_row);
  const size_t by_column = in.a.by_column;
  const size_t columns = in.columns;
  for (size_t i = 0; i < rows; i += lanes) {
    Vec result = load(a + i);
    Vec best = splat(0);
    for (size_t column = 1; column < columns; ++column) {
      const Vec next = load(a + column * by_column + i);
      if constexpr (What == Arithmetic::argmax)
        best = hn::IfThenElse(next > result, splat(static_cast<float>(column)), best);
      result = compute < What == Arithmetic::sum ? What : Arithmetic::highest > (result, next, next);
    }
    store(What == Arithmetic::argmax ? best : result, out + i);
  }
}

/// For one vector of rows. Each term waits for the last, so several columns go through together.
template <Arithmetic What, size_t Columns>
HWY_INLINE void sum_pairs_of(const Instruction& in, size_t first_row, size_t i, size_t column) {
  const auto at = [&](const Lanes& x, size_t own) { return x.column(own, first_row) + (i & x.row_mask); };
  const Vec zero = splat(0);
  Vec x[Columns], limit[Columns], total[Columns];
  UNROLL for (size_t c = 0; c < Columns; ++c) {
    x[c] = load(at(in.a, column + c));
    limit[c] = load(at(in.b, column + c));
    total[c] = zero;
  }
  for (size_t j = 0; j < in.terms; ++j) {
    const Vec other = load(at(in.c, j)), weight = load(at(in.d, j));
    UNROLL for (size_t c = 0; c < Columns; ++c) {
      const Vec excess = x[c] - other;
      // A NaN fails both comparisons, and so stays.
      const Vec held = hn::IfThenZeroElse(excess < zero, hn::IfThenElse(limit[c] < excess, limit[c], excess));
      const Vec term = What == Arithmetic::ramp_sum ? held : held * hn::NegMulAdd(splat(0.5F), held, excess);
      total[c] = hn::MulAdd(weight, term, total[c]);
    }
  }
  UNROLL for (size_t c = 0; c < Columns; ++c) store(total[c], in.out.column(column + c, first_row) + i);
}

template <Arithmetic What>
HWY_INLINE void sum_pairs(const Instruction& in, size_t first_row, size_t rows) {
  constexpr size_t together = 3;
  for (size_t i = 0; i < rows; i += lanes) {
    size_t column = 0;
    for (; column + together <= in.columns; column += together)
      sum_pairs_of<What, together>(in, first_row, i, column);
    for (; column < in.columns; ++column) sum_pairs_of<What, 1>(in, first_row, i, column);
  }
}

void execute(const Instruction* instructions, size_t count, size_t first_row, size_t rows) {
  using enum Arithmetic;
  for (const Instruction* in = instructions; in != instructions + count; ++in) {
    // clang-format off
    switch (in->what) {
      case copy: map<copy>(*in, first_row, rows); break;
      case exp: map<exp>(*in, first_row, rows); break;
      case log: map<log>(*in, first_row, rows); break;
      case tanh: map<tanh>(*in, first_row, rows); break;
      case sqrt: map<sqrt>(*in, first_row, rows); break;
      case add: map<add>(*in, first_row, rows); break;
      case subtract: map<subtract>(*in, first_row, rows); break;
      case multiply: map<multiply>(*in, first_row, rows); break;
      case divide: map<divide>(*in, first_row, rows); break;
      case less: map<less>(*in, first_row, rows); break;
      case equal: map<equal>(*in, first_row, rows); break;
      case where: map<where>(*in, first_row, rows); break;
      case ramp_sum: sum_pairs<ramp_sum>(*in, first_row, rows); break;
      case huber_sum: sum_pairs<huber_sum>(*in, first_row, rows); break;
      case sum: reduce<sum>(*in, first_row, rows); break;
      case highest: reduce<highest>(*in, first_row, rows); break;
      case argmax: reduce<argmax>(*in, first_row, rows); break;
    }
    // clang-format on
  }
}

void to_normal(const uint64_t* bits, size_t count, float* values) {
  const hn::RebindToUnsigned<Tag> whole;
  const hn::RebindToSigned<Tag> integers;
  for (size_t i = 0; i < count; i += lanes) {
    // Each number's low word, and then its high one.
    const auto* words = reinterpret_cast<const uint32_t*>(bits + i);
#if HWY_TARGET == HWY_SCALAR
    const auto low = hn::Set(whole, static_cast<uint32_t>(bits[i]));
    const auto high = hn::Set(whole, static_cast<uint32_t>(bits[i] >> 32));
    static_cast<void>(words);
#else
    const auto low = hn::ConcatEven(whole, hn::LoadU(whole, words + lanes), hn::LoadU(whole, words));
    const auto high = hn::ConcatOdd(whole, hn::LoadU(whole, words + lanes), hn::LoadU(whole, words));
#endif
    const Vec step = splat(0x1p-24F);
    const Vec radius =
        hn::MulAdd(hn::ConvertTo(Tag(), hn::BitCast(integers, hn::ShiftRight<8>(high))), step, step);
    const Vec turn =
        hn::ConvertTo(Tag(), hn::BitCast(integers, hn::And(low, hn::Set(whole, 0xffffff)))) * step;
    const Vec length = hn::Sqrt(hn::Abs(splat(2) * hn::Log(Tag(), radius)));
    store(length * hn::Cos(Tag(), splat(2 * std::numbers::pi_v<float>) * turn), values + i);
  }
}

}  // namespace troupe::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::kernels {

HWY_EXPORT(execute);
HWY_EXPORT(to_normal);

void execute(std::span<const Instruction> instructions, size_t first, size_t rows) {
  HWY_DYNAMIC_DISPATCH(execute)(instructions.data(), instructions.size(), first, rows);
}

void to_normal(const uint64_t* bits, size_t count, float* values) {
  HWY_DYNAMIC_DISPATCH(to_normal)(bits, count, values);
}

}  // namespace troupe::kernels
#endif
