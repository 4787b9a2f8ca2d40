#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace troupe::graph {

/// What a node does. Exported policies hold these by name.
enum class Op : uint8_t {
  // The same for every row.
  constant,
  scheduled,  ///< `index` is that of the schedule.
  weight,     ///< The weight of one row in a mean.
  parameter,  ///< `index` is that of the tensor: among the model's, or in a network among its own.
  // From the program's input `index`.
  column,
  observation,  ///< Encoded.
  pixels,       ///< An image as it is stored.
  state,        ///< A recurrent model's, of which only each sequence's first row is read.
  noise,        ///< The noise's columns from `index` on.
  // What a network is called with.
  argument,         ///< Its input `index`.
  context,          ///< In training: two uniform numbers that seed `random`, and whether the row is counted.
  output_gradient,  ///< In a backward pass.
  // Element by element.
  exp,
  log,
  sqrt,
  sin,
  floor,
  activate,  ///< `index` is the `Activation`.
  add,
  subtract,
  multiply,
  divide,
  less,
  equal,
  where,
  activate_to_input,  ///< Takes the gradient, and the activation's output or, for GELU and SiLU, its input.
  // By pairs of columns.
  ramp_sum,  ///< Takes the values, their limits, the others and their weights.
  huber_sum,
  // Along the axis `sizes[0]`.
  sum,
  highest,
  argmax,
  slice,  ///< From `index` on.
  concatenate,
  // These only move numbers.
  spread,  ///< Broadcasts a value, and gives every row its own.
  stop_gradient,
  broadcast,
  reshape,
  transpose,  ///< `sizes` is the order.
  // A call.
  network,        ///< `index` is that of the network. In training mode it has a context as its last input.
  next_state,     ///< Of the call, or within a network the cell, that is its input.
  custom_metric,  ///< Of a call; `index` says which.
  // Across the batch.
  scan,
  next_row,
  batch_mean,
  total,  ///< The sum over the rows, and over any axes before the node's shape.
  // The parts of networks. Those with a window have it in `sizes`.
  linear,       ///< Takes the inputs, the weight and the bias.
  convolution,  ///< Likewise.
  normalise,    ///< Likewise. It is centred unless `index` is 0, and `values` has epsilon.
  max_pool,
  average_pool,
  softmax,
  matmul,
  embedding,  ///< Takes the table and the indices.
  /// Over the rows as sequences. Takes what the inputs give each gate, the state and the recurrent weight.
  lstm,
  gru,      ///< Likewise, and then the recurrent bias.
  random,   ///< Uniform numbers from the context, which differ for each `index`.
  custom,   ///< The network's `CustomModel`.
  foreign,  ///< The network's ATen call `index`.
  // Made by `differentiate`. The first two are for a call, and the others take a gradient first.
  backward,       ///< Takes a call and the gradient at its outputs.
  backward_part,  ///< What that finds at the call's input `index`.
  // With the weight, or for the weight with the inputs.
  linear_to_input,
  linear_to_weight,
  convolution_to_input,
  convolution_to_weight,
  embedding_to_table,
  // With the node that they differentiate.
  normalise_to_input,
  normalise_to_weight,
  pool_to_input,
  softmax_to_input,
  cell_to_gates,  ///< [4, units]: an LSTM's gates; a GRU's recurrent sums, and then its candidate's input.
  hidden_before,  ///< Takes only a cell, and gives the hidden state that each step began with.
};

struct OpTraits {
  enum class Place : uint8_t { anywhere, outside_networks, in_networks };

  std::string_view name;
  int inputs = 0;  ///< Or -1 for any number.
  Place place = Place::anywhere;
  bool is_derived = false;  ///< Whether only `differentiate` makes it.
};

OpTraits traits_of(Op op);
std::optional<Op> op_named(std::string_view name);

inline bool is_elementwise(Op op) {
  return op >= Op::exp && op <= Op::activate_to_input;
}

/// Whether a gradient at its result goes on to this input.
bool passes_gradient(Op op, size_t input);

}  // namespace troupe::graph
