#pragma once

#include <functional>
#include <map>
#include <span>

#include <troupe/env.hpp>
#include <troupe/graph.hpp>

#include "core/data/flow.hpp"
#include "core/model/model_spec.hpp"

namespace troupe::graph {

using Id = uint32_t;

enum class Op : uint8_t {
  // The same for every row.
  constant,
  scheduled,  ///< `index` is that of the schedule.
  weight,     ///< The weight of one row in a mean.
  parameter,  ///< `index` is that of the tensor.
  // From the program's input `index`.
  column,
  observation,  ///< Encoded.
  pixels,       ///< An image as it is stored.
  state,        ///< A recurrent model's, of which only each sequence's first row is read.
  noise,        ///< The noise's columns from `index` on.
  // Element by element, by pairs of columns, and then across a row. They are in the order of
  // `kernels::Arithmetic`.
  exp,
  log,
  tanh,
  sqrt,
  add,
  subtract,
  multiply,
  divide,
  less,
  equal,
  where,
  ramp_sum,  ///< Takes the values, their limits, the others and their weights.
  huber_sum,
  sum,
  highest,
  argmax,
  // These only move numbers.
  slice,  ///< From column `index`.
  concatenate,
  spread,  ///< Writes out a value that is one column, or the same for every row.
  stop_gradient,
  to_rows,
  to_columns,
  network,        ///< `index` is that of the network.
  next_state,     ///< Of the network call that is its input.
  custom_metric,  ///< Likewise; `index` says which.
  // Across the batch.
  scan,
  next_row,
  batch_mean,
  // Made by `differentiate`.
  backward,       ///< Takes a network call and the gradient at its outputs.
  backward_part,  ///< What that finds at the call's input `index`.
  add_rows,
};

struct Node {
  Op op = Op::constant;
  size_t width = 1;
  std::vector<Id> inputs = {};
  size_t index = 0;
  At at = At::current;
  std::vector<float> values = {};

  // `Record::add` works these out.
  bool uniform = false;  ///< The same for every row.
  /// Networks keep a row's numbers together, and arithmetic a column's. Only the fused executor cares.
  bool in_rows = false;
  bool differentiable = false;

  /// The fused executor gives it its input's memory.
  bool is_alias() const { return op == Op::slice || op == Op::stop_gradient; }
  /// It computes this with `kernels::execute`.
  bool is_instruction() const {
    return (op >= Op::exp && op <= Op::argmax) || op == Op::spread || op == Op::concatenate;
  }
  bool across_batch() const { return op >= Op::scan && op <= Op::batch_mean; }
  auto operator<=>(const Node&) const = default;
};

/// A recorded graph. Every node comes after its inputs, and no two are the same.
class Record {
 public:
  enum class Phase : uint8_t { acting, preparing, loss };
  enum class Noise : uint8_t { normal, uniform, pink };

  struct Input {
    std::string name;
    size_t width = 0;
    Op op = Op::column;
    size_t image = 0;  ///< For pixels, which of the observation's images, if it has any as leaves.

    auto operator<=>(const Input&) const = default;
  };

  struct Named {
    std::string name;
    Id id = 0;
  };

  /// Both must outlive it.
  Record(const ModelSpec& model, const AgentSpec& agent, Phase phase)
      : model(model), agent(agent), phase(phase) {}

  Value add(Node node);
  Value input(const Input& input);
  Value constant(std::vector<float> row);
  /// The value in columns, `width` wide and with memory for every row.
  Value spread(const Value& x, size_t width);
  Value in_rows(const Value& x);
  Value in_columns(const Value& x);
  bool is_constant(Id id, float number) const;

  const Node& operator[](Id id) const { return nodes_[id]; }
  Id size() const { return static_cast<Id>(nodes_.size()); }
  /// The first call to a network at its current weights.
  std::optional<Id> first_call(std::string_view network) const;
  /// Which nodes the results below depend on, or these further ones.
  std::vector<bool> needed(std::span<const Id> further = {}) const;

  const ModelSpec& model;
  const AgentSpec& agent;
  Phase phase;
  std::vector<Input> inputs;
  std::vector<std::function<double(const Clock&)>> schedules;
  /// By the name of the input that holds each row's number.
  std::map<std::string, std::function<double(const Clock&, WorkerRank)>> by_worker;
  std::vector<Noise> noise;  ///< Of each column.
  std::map<std::string, Id> defined;
  /// With this, the rows where it is 0 have no part in any mean.
  std::optional<Id> counted;
  /// With this, the features of the observation are read from a column and not worked out.
  bool features_given = false;
  static constexpr const char* features_column = "model/features";

  // The results.
  std::vector<Named> outputs;
  std::vector<Named> reports;
  std::optional<Id> loss;  ///< Each row's, before `counted`.
  std::optional<Id> errors;

 private:
  std::vector<Node> nodes_;
  std::map<Node, Id> ids_;
};

}  // namespace troupe::graph
