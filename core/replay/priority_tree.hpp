#pragma once

#include <cstddef>
#include <vector>

namespace troupe {

/// Draws slots in proportion to their priorities. `set` and `find` cost O(log slots). A parent is
/// always summed afresh from its children, so rounding never builds up.
class PriorityTree {
 public:
  /// Every slot starts empty, with priority 0.
  explicit PriorityTree(size_t slots);

  void set(size_t slot, float priority) { fill(slot, slot + 1, priority); }
  /// Sets the slots from `begin` to before `end`, and visits each node above them once.
  void fill(size_t begin, size_t end, float priority);
  float operator[](size_t slot) const { return leaves_[slot]; }

  double total() const { return levels_.back()[0].sum; }
  /// Over the slots that are not empty.
  float lowest() const { return levels_.back()[0].lowest; }
  float highest() const { return levels_.back()[0].highest; }

  /// The slot at `mass` along the running sum. Never an empty one, as long as `total()` is above 0.
  size_t find(double mass) const;

 private:
  static constexpr size_t fan_out = 8;

  struct Node {
    double sum = 0;
    float lowest;
    float highest = 0;

    Node();
  };

  Node over_leaves(size_t parent) const;
  Node over_nodes(size_t level, size_t parent) const;

  std::vector<float> leaves_;
  std::vector<std::vector<Node>> levels_;  ///< From the leaves' parents up to the root.
};

}  // namespace troupe
