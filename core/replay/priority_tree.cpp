#include "core/replay/priority_tree.hpp"

#include <algorithm>
#include <cmath>

namespace troupe {

PriorityTree::Node::Node() : lowest(INFINITY) {}

PriorityTree::PriorityTree(size_t slots) {
  const auto parents = [](size_t children) { return (children + fan_out - 1) / fan_out; };
  size_t count = parents(slots);
  leaves_.resize(count * fan_out);
  for (; count > 1; count = parents(count)) levels_.emplace_back(parents(count) * fan_out);
  levels_.emplace_back(1);
}

void PriorityTree::fill(size_t begin, size_t end, float priority) {
  if (begin == end) return;
  std::fill_n(&leaves_[begin], end - begin, priority);
  size_t first = begin;
  size_t last = end - 1;
  for (size_t level = 0; level < levels_.size(); ++level) {
    first /= fan_out;
    last /= fan_out;
    for (size_t parent = first; parent <= last; ++parent)
      levels_[level][parent] = level == 0 ? over_leaves(parent) : over_nodes(level - 1, parent);
  }
}

PriorityTree::Node PriorityTree::over_leaves(size_t parent) const {
  Node node;
  for (size_t i = parent * fan_out; i < (parent + 1) * fan_out; ++i) {
    node.sum += leaves_[i];
    node.lowest = std::min(node.lowest, leaves_[i] > 0 ? leaves_[i] : INFINITY);
    node.highest = std::max(node.highest, leaves_[i]);
  }
  return node;
}

PriorityTree::Node PriorityTree::over_nodes(size_t level, size_t parent) const {
  Node node;
  for (size_t i = parent * fan_out; i < (parent + 1) * fan_out; ++i) {
    const Node& child = levels_[level][i];
    node.sum += child.sum;
    node.lowest = std::min(node.lowest, child.lowest);
    node.highest = std::max(node.highest, child.highest);
  }
  return node;
}

size_t PriorityTree::find(double mass) const {
  // Where rounding leaves some mass over, the last child that holds anything is taken.
  const auto descend = [&mass](size_t parent, auto sum_of) {
    size_t chosen = parent * fan_out;
    for (size_t i = chosen; i < (parent + 1) * fan_out; ++i) {
      const double sum = sum_of(i);
      if (sum == 0) continue;
      if (mass < sum) return i;
      mass -= sum;
      chosen = i;
    }
    mass = INFINITY;
    return chosen;
  };
  size_t index = 0;
  for (size_t level = levels_.size() - 1; level-- > 0;) {
    index = descend(index, [&](size_t i) { return levels_[level][i].sum; });
  }
  return descend(index, [&](size_t i) { return leaves_[i]; });
}

}  // namespace troupe
