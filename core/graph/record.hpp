#pragma once

#include <functional>
#include <map>
#include <span>

#include <troupe/graph.hpp>

#include "core/data/flow.hpp"
#include "core/graph/operations.hpp"
#include "core/support/error.hpp"

namespace troupe::graph {

using Id = uint32_t;

struct Node {
  Op op = Op::constant;
  Shape shape = {};  ///< Of one row. `Record::add` works it out where the rest says what it is.
  std::vector<Id> inputs = {};
  size_t index = 0;
  At at = At::current;
  Shape sizes = {};
  std::vector<float> values = {};

  // `Record::add` works these out.
  size_t width = 1;
  bool uniform = false;   ///< The same for every row.
  bool of_batch = false;  ///< Uniform, and yet it depends on the rows.
  bool differentiable = false;

  size_t axis() const { return sizes[0]; }
  Activation activation() const { return static_cast<Activation>(index); }
  Window window() const;
  /// For a call: whether the network runs as it does in training.
  bool in_training() const { return !sizes.empty(); }
  bool across_batch() const { return op >= Op::scan && op <= Op::batch_mean; }
  auto operator<=>(const Node&) const = default;
};

/// As a node holds it.
Shape sizes_of(const Window& window);

/// A recorded graph: a policy's, a loss's, or that of a network which those call. Every node comes after its
/// inputs, and no two are the same.
class Record {
 public:
  enum class Phase : uint8_t { acting, preparing, loss, network };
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

  /// What an update subtracts from one of a network's buffers.
  struct Assignment {
    size_t tensor = 0;
    Id change = 0;
  };

  explicit Record(Phase phase) : phase(phase) {}

  /// Throws if its inputs or shapes do not suit its operation.
  Value add(Node node);
  Value input(const Input& input);
  Value constant(std::vector<float> row);
  /// The value in this shape, and with numbers of its own for every row.
  Value spread(const Value& x, const Shape& shape);
  bool is_constant(Id id, float number) const;
  bool has(Op op) const;

  const Node& operator[](Id id) const { return nodes_[id]; }
  Id size() const { return static_cast<Id>(nodes_.size()); }
  std::span<const Node> nodes() const { return nodes_; }
  /// The same record with no nodes, and so with results that are yet to be renumbered.
  Record without_nodes() const;
  /// Which nodes the results below depend on, or these further ones.
  std::vector<bool> needed(std::span<const Id> further = {}) const;
  /// Which nodes just these depend on.
  std::vector<bool> ancestors(std::span<const Id> ids) const;

  Phase phase;
  std::vector<Input> inputs;
  std::vector<std::function<double(const Clock&)>> schedules;
  /// By the name of the input that holds each row's number.
  std::map<std::string, std::function<double(const Clock&, WorkerRank)>> by_worker;
  std::vector<Noise> noise;  ///< Of each column.
  std::map<std::string, Id> defined;
  /// The context of each call in training mode, so that a repeated call drops the same units.
  std::map<Node, Id> contexts;
  /// With this, the rows where it is 0 have no part in any mean.
  std::optional<Id> counted;
  /// With this, the features of the observation are read from a column and not worked out.
  bool features_given = false;
  /// Stands for a critic's inputs where only the policy's are at hand. Nothing that needs it is defined.
  std::optional<Id> unobserved;
  static constexpr const char* features_column = "model/features";
  static constexpr size_t context_width = 3;

  // The results. A network's outputs are its result, and then any next state.
  std::vector<Named> outputs;
  std::vector<Named> reports;
  std::optional<Id> loss;  ///< Each row's, before `counted`.
  std::vector<Id> terms;   ///< What was given to `minimise`, whose sum that is.
  std::optional<Id> errors;
  std::vector<Assignment> assignments;

 private:
  std::vector<Node> nodes_;
  std::map<Node, Id> ids_;
};

/// Adds the output `next_state` to a policy's record, if its model is recurrent.
void define_next_state(Graph& g, Record& record);

}  // namespace troupe::graph
