#pragma once

#include "core/graph/gradient.hpp"
#include "core/model/model_spec.hpp"

namespace troupe::graph {

/// A record and its derivatives, with a layout for each node. Networks keep a row's numbers together, and
/// arithmetic a column's. Wherever the two meet there is an `Op::reshape`, which copies from one to the
/// other.
struct LaidOut {
  LaidOut(Record source, const ModelSpec& model);

  /// The nodes that a gradient is taken from.
  std::vector<Id> sinks() const;
  /// It has its input's memory.
  bool is_alias(Id id) const { return record[id].op == Op::slice || record[id].op == Op::stop_gradient; }
  /// `kernels::execute` computes it.
  bool is_instruction(Id id) const {
    return !in_rows[id] && record[id].op >= Op::exp && record[id].op <= Op::spread && !is_alias(id);
  }

  Record record;
  Derivatives derivatives;
  std::vector<bool> in_rows;

 private:
  Id add(const Node& node, bool rows);
  Id in_layout(Id id, bool rows);
  Id place(Node node, const ModelSpec& model);
};

}  // namespace troupe::graph
