#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "core/backends/parameter_store.hpp"

namespace troupe::fused {

/// The rows of a sparse table that may have a gradient. That of every other row is 0, so an update costs the
/// same however many there are.
class TouchedRows {
 public:
  explicit TouchedRows(const ParameterStore::Table& table)
      : table(table), moved_at(table.rows), is_listed_(table.rows) {}

  void add(size_t row) {
    if (!is_listed_[row]) rows_.push_back(row);
    is_listed_[row] = true;
  }

  /// These three take the model's flat gradient. This zeroes the table's.
  void clear(std::span<float> gradient) {
    for (const size_t row : rows_) {
      std::ranges::fill(gradient.subspan(table.row(row).begin, table.width), 0);
      is_listed_[row] = false;
    }
    rows_.clear();
  }

  /// For one that was written from outside.
  void find(std::span<const float> gradient) {
    for (size_t row = 0; row < table.rows; ++row) {
      if (moves(gradient, row)) add(row);
    }
  }

  bool moves(std::span<const float> gradient, size_t row) const {
    return std::ranges::any_of(gradient.subspan(table.row(row).begin, table.width),
                               [](float x) { return x != 0; });
  }

  std::span<const size_t> in_order() {
    std::ranges::sort(rows_);
    return rows_;
  }

  ParameterStore::Table table;
  std::vector<int64_t> moved_at;  ///< By row, the version of the weights in which it last changed.

 private:
  std::vector<size_t> rows_;
  std::vector<bool> is_listed_;
};

/// Those of the table that starts there.
inline TouchedRows& touched_at(std::span<TouchedRows> tables, size_t begin) {
  return *std::ranges::find(tables, begin, [](const TouchedRows& one) { return one.table.begin; });
}

}  // namespace troupe::fused
