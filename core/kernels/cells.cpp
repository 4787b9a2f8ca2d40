#include "core/kernels/cells.hpp"

#include <cmath>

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

void normalise(const Normalisation& n, const float* inputs, float* outputs) {
  const size_t stride = padded(n.width);
  const float share = 1 / static_cast<float>(n.width);
  for (size_t row = 0, at = 0; row < n.rows; ++row, at += stride) {
    Vec sum = splat(0);
    for (size_t i = 0; i < n.width; i += lanes) sum += first(n.width - i, load(inputs + at + i));
    const Vec mean = splat(total(sum) * share);
    Vec squares = splat(0);
    for (size_t i = 0; i < n.width; i += lanes) {
      const Vec centred = first(n.width - i, load(inputs + at + i) - mean);
      squares = hn::MulAdd(centred, centred, squares);
      store(centred, n.standardised + at + i);
    }
    const Vec scale = splat(n.scales[row] = 1 / std::sqrt(total(squares) * share + Normalisation::epsilon));
    for (size_t i = 0; i < n.width; i += lanes) {
      const Vec standard = load(n.standardised + at + i) * scale;
      store(standard, n.standardised + at + i);
      store(hn::MulAdd(standard, load(n.weight + i), load(n.bias + i)), outputs + at + i);
    }
  }
}

void normalise_backward(const Normalisation& n, const float* above, float* below) {
  const size_t stride = padded(n.width);
  const float share = 1 / static_cast<float>(n.width);
  for (size_t row = 0, at = 0; row < n.rows; ++row, at += stride) {
    Vec sum = splat(0);
    Vec aligned = splat(0);
    for (size_t i = 0; i < n.width; i += lanes) {
      const Vec weighted = load(above + at + i) * load(n.weight + i);
      sum += weighted;
      aligned = hn::MulAdd(weighted, load(n.standardised + at + i), aligned);
    }
    const Vec mean = splat(total(sum) * share);
    const Vec along = splat(total(aligned) * share);
    for (size_t i = 0; i < n.width; i += lanes) {
      const Vec centred = load(above + at + i) * load(n.weight + i) - mean;
      store(hn::NegMulAdd(load(n.standardised + at + i), along, centred) * splat(n.scales[row]),
            below + at + i);
    }
  }
}

}  // namespace troupe::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::kernels {

HWY_EXPORT(lstm_forward);
HWY_EXPORT(lstm_backward);
HWY_EXPORT(normalise);
HWY_EXPORT(normalise_backward);

void lstm_forward(const LstmStep& step, float* hidden) {
  HWY_DYNAMIC_DISPATCH(lstm_forward)(step, hidden);
}

void lstm_backward(const LstmStep& step, const float* above, const float* later, float* cell_gradient) {
  HWY_DYNAMIC_DISPATCH(lstm_backward)(step, above, later, cell_gradient);
}

void normalise(const Normalisation& n, const float* inputs, float* outputs) {
  HWY_DYNAMIC_DISPATCH(normalise)(n, inputs, outputs);
}

void normalise_backward(const Normalisation& n, const float* above, float* below) {
  HWY_DYNAMIC_DISPATCH(normalise_backward)(n, above, below);
}

}  // namespace troupe::kernels
#endif
