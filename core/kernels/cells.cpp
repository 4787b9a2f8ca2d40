#include "core/kernels/cells.hpp"

#include <cmath>
#include <type_traits>

#include "core/kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/cells.cpp"
#include <hwy/foreach_target.h>

#include "core/kernels/math_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::kernels::HWY_NAMESPACE {

HWY_INLINE Vec sigmoid(Vec x) {
  return hn::MulAdd(fast_tanh(x * splat(0.5F)), splat(0.5F), splat(0.5F));
}

void lstm_forward(const LstmStep& s, float* hidden) {
  const size_t width = s.width;
  for (size_t row = 0; row < s.rows; ++row) {
    for (size_t i = 0, at = row * width; i < width; i += lanes, at += lanes) {
      float* gates = s.gates + 4 * row * width + i;
      const Vec input = sigmoid(load(gates));
      const Vec forget = sigmoid(load(gates + width));
      const Vec candidate = fast_tanh(load(gates + 2 * width));
      const Vec output = sigmoid(load(gates + 3 * width));
      store(input, gates);
      store(forget, gates + width);
      store(candidate, gates + 2 * width);
      store(output, gates + 3 * width);
      const Vec cell = hn::MulAdd(input, candidate, forget * load(s.cell_before + at));
      store(cell, s.cell + at);
      store(output * fast_tanh(cell), hidden + at);
    }
  }
}

void lstm_backward(const LstmStep& s, const float* above, const float* later, float* cell_gradient) {
  const size_t width = s.width;
  const Vec one = splat(1);
  for (size_t row = 0; row < s.rows; ++row) {
    for (size_t i = 0, at = row * width; i < width; i += lanes, at += lanes) {
      float* gates = s.gates + 4 * row * width + i;
      const Vec input = load(gates);
      const Vec forget = load(gates + width);
      const Vec candidate = load(gates + 2 * width);
      const Vec output = load(gates + 3 * width);
      const Vec shown = fast_tanh(load(s.cell + at));
      const Vec at_hidden = load(above + at) + load(later + at);
      const Vec at_cell =
          hn::MulAdd(at_hidden * output, hn::NegMulAdd(shown, shown, one), load(cell_gradient + at));
      store(at_cell * candidate * input * (one - input), gates);
      store(at_cell * load(s.cell_before + at) * forget * (one - forget), gates + width);
      store(at_cell * input * hn::NegMulAdd(candidate, candidate, one), gates + 2 * width);
      store(at_hidden * shown * output * (one - output), gates + 3 * width);
      store(at_cell * forget, cell_gradient + at);
    }
  }
}

void gru_forward(const GruStep& s, const float* driven, float* hidden) {
  const size_t width = s.width;
  for (size_t row = 0; row < s.rows; ++row) {
    for (size_t i = 0, at = row * width; i < width; i += lanes, at += lanes) {
      float* gates = s.gates + 4 * row * width + i;
      const float* given = driven + 3 * row * width + i;
      const Vec reset = sigmoid(load(gates) + load(given));
      const Vec update = sigmoid(load(gates + width) + load(given + width));
      const Vec candidate = fast_tanh(hn::MulAdd(reset, load(gates + 2 * width), load(given + 2 * width)));
      store(reset, gates);
      store(update, gates + width);
      store(candidate, gates + 3 * width);
      store(hn::MulAdd(update, load(s.hidden_before + at) - candidate, candidate), hidden + at);
    }
  }
}

void gru_backward(const GruStep& s, const float* above, float* later) {
  const size_t width = s.width;
  const Vec one = splat(1);
  for (size_t row = 0; row < s.rows; ++row) {
    for (size_t i = 0, at = row * width; i < width; i += lanes, at += lanes) {
      float* gates = s.gates + 4 * row * width + i;
      const Vec reset = load(gates), update = load(gates + width), candidate = load(gates + 3 * width);
      const Vec at_hidden = load(above + at) + load(later + at);
      const Vec at_candidate = at_hidden * (one - update) * hn::NegMulAdd(candidate, candidate, one);
      store(at_candidate * load(gates + 2 * width) * reset * (one - reset), gates);
      store(at_hidden * (load(s.hidden_before + at) - candidate) * update * (one - update), gates + width);
      store(at_candidate * reset, gates + 2 * width);
      store(at_candidate, gates + 3 * width);
      store(at_hidden * update, later + at);
    }
  }
}

/// Each step of one row waits for the last, so several rows go through together.
template <class Work>
HWY_INLINE void in_groups_of_rows(size_t rows, const Work& work) {
  constexpr size_t group = 4;
  size_t row = 0;
  for (; row + group <= rows; row += group) work(row, std::integral_constant<size_t, group>());
  for (; row < rows; ++row) work(row, std::integral_constant<size_t, 1>());
}

void normalise(const Normalisation& given, const float* inputs, float* outputs) {
  const Normalisation n = given;
  const size_t stride = padded(n.width), whole = n.width / lanes * lanes;
  const float share = 1 / static_cast<float>(n.width);
  in_groups_of_rows(n.rows, [&](size_t row, auto group) HWY_ATTR {
    constexpr size_t rows = decltype(group)::value;
    const auto read = [&](size_t r, size_t i) HWY_ATTR { return load(inputs + (row + r) * stride + i); };
    Vec mean[rows], scale[rows];
    const auto sum_into = [&](Vec* sums, const auto& add) HWY_ATTR {
      UNROLL for (size_t r = 0; r < rows; ++r) sums[r] = splat(0);
      for (size_t i = 0; i < whole; i += lanes) {
        UNROLL for (size_t r = 0; r < rows; ++r) sums[r] = add(sums[r], r, i, lanes);
      }
      for (size_t r = 0; r < rows && whole < n.width; ++r) sums[r] = add(sums[r], r, whole, n.width - whole);
    };
    const auto centred = [&](size_t r, size_t i) HWY_ATTR { return read(r, i) - mean[r]; };
    const auto some = [](size_t count, Vec v) HWY_ATTR { return count == lanes ? v : first(count, v); };
    sum_into(mean, [&](Vec sum, size_t r, size_t i, size_t count)
                       HWY_ATTR { return sum + some(count, read(r, i)); });
    UNROLL for (size_t r = 0; r < rows; ++r) mean[r] = splat(n.centred ? total(mean[r]) * share : 0);
    sum_into(scale, [&](Vec sum, size_t r, size_t i, size_t count) HWY_ATTR {
      const Vec x = some(count, centred(r, i));
      return hn::MulAdd(x, x, sum);
    });
    UNROLL for (size_t r = 0; r < rows; ++r) scale[r] =
        splat(n.scales[(row + r) * n.scale_stride] = 1 / std::sqrt(total(scale[r]) * share + n.epsilon));
    for (size_t i = 0; i < stride; i += lanes) {
      const Vec weight = load(n.weight + i), bias = load(n.bias + i);
      UNROLL for (size_t r = 0; r < rows; ++r) {
        const Vec standard =
            (i < whole ? centred(r, i) : first(n.width - HWY_MIN(i, n.width), centred(r, i))) * scale[r];
        const Vec result = hn::MulAdd(standard, weight, bias);
        if (n.standardised) store(standard, n.standardised + (row + r) * stride + i);
        store(n.rectifies ? relu(result) : result, outputs + (row + r) * stride + i);
      }
    }
  });
}

void normalise_backward(const Normalisation& given, const float* above, float* below) {
  const Normalisation n = given;
  const size_t stride = padded(n.width);
  const float share = 1 / static_cast<float>(n.width);
  in_groups_of_rows(n.rows, [&](size_t row, auto group) HWY_ATTR {
    constexpr size_t rows = decltype(group)::value;
    Vec mean[rows], along[rows];
    UNROLL for (size_t r = 0; r < rows; ++r) mean[r] = along[r] = splat(0);
    for (size_t i = 0; i < n.width; i += lanes) {
      UNROLL for (size_t r = 0; r < rows; ++r) {
        const size_t at = (row + r) * stride + i;
        const Vec weighted = load(above + at) * load(n.weight + i);
        mean[r] += weighted;
        along[r] = hn::MulAdd(weighted, load(n.standardised + at), along[r]);
      }
    }
    UNROLL for (size_t r = 0; r < rows; ++r) {
      mean[r] = splat(n.centred ? total(mean[r]) * share : 0);
      along[r] = splat(total(along[r]) * share);
    }
    for (size_t i = 0; i < stride; i += lanes) {
      UNROLL for (size_t r = 0; r < rows; ++r) {
        const size_t at = (row + r) * stride + i;
        const Vec centred = load(above + at) * load(n.weight + i) - mean[r];
        store(hn::NegMulAdd(load(n.standardised + at), along[r], centred) *
                  splat(n.scales[(row + r) * n.scale_stride]),
              below + at);
      }
    }
  });
}

}  // namespace troupe::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::kernels {

HWY_EXPORT(lstm_forward);
HWY_EXPORT(lstm_backward);
HWY_EXPORT(gru_forward);
HWY_EXPORT(gru_backward);
HWY_EXPORT(normalise);
HWY_EXPORT(normalise_backward);

void lstm_forward(const LstmStep& step, float* hidden) {
  HWY_DYNAMIC_DISPATCH(lstm_forward)(step, hidden);
}

void lstm_backward(const LstmStep& step, const float* above, const float* later, float* cell_gradient) {
  HWY_DYNAMIC_DISPATCH(lstm_backward)(step, above, later, cell_gradient);
}

void gru_forward(const GruStep& step, const float* driven, float* hidden) {
  HWY_DYNAMIC_DISPATCH(gru_forward)(step, driven, hidden);
}

void gru_backward(const GruStep& step, const float* above, float* later) {
  HWY_DYNAMIC_DISPATCH(gru_backward)(step, above, later);
}

void normalise(const Normalisation& n, const float* inputs, float* outputs) {
  HWY_DYNAMIC_DISPATCH(normalise)(n, inputs, outputs);
}

void normalise_backward(const Normalisation& n, const float* above, float* below) {
  HWY_DYNAMIC_DISPATCH(normalise_backward)(n, above, below);
}

}  // namespace troupe::kernels
#endif
