#pragma once

#include "core/graph/record.hpp"

namespace troupe::graph {

size_t size_of(std::span<const size_t> shape);
/// Such as `[3, 4]`.
std::string shape_text(const Shape& shape);
/// The shape that both broadcast to. Throws if there is none.
Shape common_shape(const Shape& a, const Shape& b);

/// That of the node's result. It throws unless the node is one that every back end can run, so a record that
/// comes from a file needs no other check of its arithmetic.
Shape checked_shape(const Record& record, const Node& node);

}  // namespace troupe::graph
