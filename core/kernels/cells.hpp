#pragma once

// What recurrent cells and a layer norm do to one row at a time. Rows are padded to whole vectors.

#include <cstddef>

namespace troupe::kernels {

/// One step of some sequences. Each row of `gates` has four parts of `width`, in libtorch's order: input,
/// forget, candidate, output. Every other row is `width` long.
struct LstmStep {
  size_t rows = 0;
  size_t width = 0;
  float* gates = nullptr;
  const float* cell_before = nullptr;
  float* cell = nullptr;
};

/// Turns the gates' sums into the gates, and writes the cell and the hidden state.
void lstm_forward(const LstmStep& step, float* hidden);

/// Turns the gates into the gradient at their sums. The gradient at the hidden state is that from `above`
/// plus that from the `later` step. `cell_gradient` comes from the later step, and is left for the earlier.
void lstm_backward(const LstmStep& step, const float* above, const float* later, float* cell_gradient);

/// The same for a GRU, whose gates are reset, update and candidate. A row of `gates` has a fourth part too.
struct GruStep {
  size_t rows = 0;
  size_t width = 0;
  float* gates = nullptr;
  const float* hidden_before = nullptr;
};

/// `gates` has the recurrent sums, and `driven` three parts with those of the inputs. It leaves the first two
/// gates, the candidate's recurrent sum and the candidate.
void gru_forward(const GruStep& step, const float* driven, float* hidden);

/// Leaves the gradient at the three recurrent sums, and at the candidate's whole sum. `later` comes from the
/// later step, and becomes the part of the earlier one's that bypasses the gates.
void gru_backward(const GruStep& step, const float* above, float* later);

/// Layer or RMS normalisation. The padding of `weight` and `bias` is 0.
struct Normalisation {
  size_t rows = 0;
  size_t width = 0;
  const float* weight = nullptr;
  const float* bias = nullptr;
  float* standardised = nullptr;  ///< May be null if there is no backward pass.
  float* scales = nullptr;        ///< One over each row's standard deviation.
  bool rectifies = false;         ///< Whether the outputs go through ReLU.
  bool centred = true;
  float epsilon = 0;
  size_t scale_stride = 1;
};

void normalise(const Normalisation& n, const float* inputs, float* outputs);
void normalise_backward(const Normalisation& n, const float* above, float* below);

}  // namespace troupe::kernels
