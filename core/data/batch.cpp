#include "core/data/batch.hpp"

#include <cstring>

#include "core/support/error.hpp"
#include "core/support/text.hpp"

namespace troupe {

Array& Batch::add(std::string name, Array array) {
  if (find(name)) fail("a batch already has an array {}", in_quotes(name));
  return columns_.emplace_back(Column{std::move(name), std::move(array)}).array;
}

void Batch::add_section(std::string_view prefix, const Batch& other) {
  for (const auto& [name, array] : other.columns_) add(fmt::format("{}/{}", prefix, name), array);
}

Batch Batch::section(std::string_view prefix) const {
  const std::string start = fmt::format("{}/", prefix);
  Batch section;
  for (const auto& [name, array] : columns_) {
    if (name.starts_with(start)) section.columns_.push_back({name.substr(start.size()), array});
  }
  return section;
}

const Array* Batch::find(std::string_view name) const {
  const auto found = std::ranges::find(columns_, name, &Column::name);
  return found == columns_.end() ? nullptr : &found->array;
}

const Array& Batch::operator[](std::string_view name) const {
  const Array* array = find(name);
  if (!array) fail("the array {} is missing", in_quotes(name));
  return *array;
}

Batch Batch::with_rows(size_t rows) const {
  Batch batch;
  batch.columns_.reserve(columns_.size());
  for (const auto& [name, array] : columns_) batch.columns_.push_back({name, array.with_rows(rows)});
  return batch;
}

Batch Batch::select(std::span<const uint32_t> rows) const {
  Batch batch;
  for (const auto& [name, array] : columns_) batch.columns_.push_back({name, array.select(rows)});
  return batch;
}

void copy_rows(const Batch& from, size_t from_row, Batch& to, size_t to_row, size_t count) {
  if (from.columns().size() != to.columns().size()) fail("two batches have different columns");
  for (size_t c = 0; c < from.columns().size(); ++c) {
    const auto& [name, source] = from.columns()[c];
    Array& target = to.columns()[c].array;
    const size_t size = source.row_bytes();
    if (size != target.row_bytes() || from_row + count > source.rows() || to_row + count > target.rows()) {
      fail("rows of {} do not fit the batch that they are copied to", in_quotes(name));
    }
    std::memmove(target.edit_bytes().data() + to_row * size, source.row(from_row), count * size);
  }
}

Batch concatenate(std::span<const Batch> batches) {
  size_t rows = 0;
  const Batch* last = nullptr;
  for (const Batch& batch : batches) {
    rows += batch.rows();
    if (batch.rows() > 0) last = &batch;
  }
  if (!last) return {};
  if (last->rows() == rows) return *last;
  Batch all = last->with_rows(rows);
  size_t row = 0;
  for (const Batch& batch : batches) {
    if (batch.rows() > 0) copy_rows(batch, 0, all, row, batch.rows());
    row += batch.rows();
  }
  return all;
}

}  // namespace troupe
