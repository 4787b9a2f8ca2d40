#pragma once

#include "core/backends/cpu/layers/layer.hpp"

namespace troupe::fused {

/// Writes the state after each row's step, from an LSTM's pass: the hidden state, and then the cell's.
void copy_lstm_state(LayerPass& pass, size_t units, View to);

}  // namespace troupe::fused
