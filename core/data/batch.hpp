#pragma once

#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "core/data/array.hpp"

namespace troupe {

struct Column {
  std::string name;
  Array array;

  auto fields() { return std::tie(name, array); }
  bool operator==(const Column&) const = default;
};

/// Named arrays. Trajectories, minibatches, weights and saved state all travel as one.
class Batch {
 public:
  /// The reference lasts until the next `add`. Throws if the name is taken.
  Array& add(std::string name, Array array);

  /// Adds an uninitialised array and returns its elements, which stay where they are.
  template <class T>
  std::span<T> add(std::string name, Shape shape) {
    return add(std::move(name), Array(dtype_of<T>(), std::move(shape))).template edit<T>();
  }

  /// Adds all of `other` under `prefix/`.
  void add_section(std::string_view prefix, const Batch& other);
  /// What lies under `prefix/`, without the prefix.
  Batch section(std::string_view prefix) const;

  /// Null if there is no such array.
  const Array* find(std::string_view name) const;
  /// Throws if there is no such array.
  const Array& operator[](std::string_view name) const;

  template <class T>
  std::span<const T> view(std::string_view name) const {
    return (*this)[name].view<T>();
  }

  bool empty() const { return columns_.empty(); }
  /// The rows of the first array.
  size_t rows() const { return empty() ? 0 : columns_.front().array.rows(); }
  std::span<const Column> columns() const { return columns_; }
  std::span<Column> columns() { return columns_; }

  /// An uninitialised batch with these columns.
  Batch with_rows(size_t rows) const;
  /// A copy of these rows of every column.
  Batch select(std::span<const uint32_t> rows) const;

  auto fields() { return std::tie(columns_); }
  bool operator==(const Batch&) const = default;

 private:
  std::vector<Column> columns_;
};

/// Copies rows between two batches with the same columns in the same order.
void copy_rows(const Batch& from, size_t from_row, Batch& to, size_t to_row, size_t count);

/// The rows of batches with the same columns, one after another. Empty batches are passed over.
Batch concatenate(std::span<const Batch> batches);

}  // namespace troupe
