#include "core/kernels/elementwise.hpp"

#include <cmath>
#include <numbers>

#include "core/kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/elementwise.cpp"
#include <hwy/foreach_target.h>

#include "core/kernels/arithmetic_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::kernels::HWY_NAMESPACE {

template <Arithmetic What>
HWY_INLINE void map(const Instruction& in, Start first_row, size_t rows) {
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
HWY_INLINE void reduce(const Instruction& in, Start first_row, size_t rows) {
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
HWY_INLINE void sum_pairs_of(const Instruction& in, Start first_row, size_t i, size_t column) {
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
HWY_INLINE void sum_pairs(const Instruction& in, Start first_row, size_t rows) {
  constexpr size_t together = 3;
  for (size_t i = 0; i < rows; i += lanes) {
    size_t column = 0;
    for (; column + together <= in.columns; column += together)
      sum_pairs_of<What, together>(in, first_row, i, column);
    for (; column < in.columns; ++column) sum_pairs_of<What, 1>(in, first_row, i, column);
  }
}

void execute(const Instruction* instructions, size_t count, Start first_row, size_t rows) {
  using enum Arithmetic;
  for (const Instruction* in = instructions; in != instructions + count; ++in) {
    if (in->what <= where)
      with_constant(in->what, [&](auto what) HWY_ATTR { map<what()>(*in, first_row, rows); });
    if (in->what == ramp_sum) sum_pairs<ramp_sum>(*in, first_row, rows);
    if (in->what == huber_sum) sum_pairs<huber_sum>(*in, first_row, rows);
    if (in->what == sum) reduce<sum>(*in, first_row, rows);
    if (in->what == highest) reduce<highest>(*in, first_row, rows);
    if (in->what == argmax) reduce<argmax>(*in, first_row, rows);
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

void execute(std::span<const Instruction> instructions, Start first, size_t rows) {
  HWY_DYNAMIC_DISPATCH(execute)(instructions.data(), instructions.size(), first, rows);
}

void to_normal(const uint64_t* bits, size_t count, float* values) {
  HWY_DYNAMIC_DISPATCH(to_normal)(bits, count, values);
}

}  // namespace troupe::kernels
#endif
