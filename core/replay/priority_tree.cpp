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

void PriorityTree::set(size_t slot, float priority) {
  leaves_[slot] = priority;
  size_t parent = slot / fan_out;
  Node node;
  for (size_t i = parent * fan_out; i < (parent + 1) * fan_out; ++i) {
    node.sum += leaves_[i];
    node.lowest = std::min(node.lowest, leaves_[i] > 0 ? leaves_[i] : INFINITY);
    node.highest = std::max(node.highest, leaves_[i]);
  }
  levels_[0][parent] = node;
  for (size_t level = 1; level < levels_.size(); ++level) {
    parent /= fan_out;
    node = {};
    for (size_t i = parent * fan_out; i < (parent + 1) * fan_out; ++i) {
      const Node& child = levels_[level - 1][i];
      node.sum += child.sum;
      node.lowest = std::min(node.lowest, child.lowest);
      node.highest = std::max(node.highest, child.highest);
    }
    levels_[level][parent] = node;
  }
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
