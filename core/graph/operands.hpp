#pragma once

// What the functions on values share.

#include "core/graph/record.hpp"

namespace troupe::graph {

/// Throws unless there is a value among them, and all the values are of one record.
Record& record_of(std::span<const Operand> operands);
Value value_of(Record& record, const Operand& operand);
/// Adds the node with these as its inputs. None may be a mean.
Value operation(Node node, const std::vector<Operand>& operands);
Value swap_last_axes(const Value& x);
/// From the start.
size_t axis_of(const Value& x, int axis);

}  // namespace troupe::graph
