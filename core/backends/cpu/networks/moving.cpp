// Lowering the operations that only move numbers, and bringing values into the forms that steps take.

#include <cstring>

#include "core/backends/cpu/networks/lowering.hpp"
#include "core/graph/shapes.hpp"

namespace troupe::fused {

bool Lowering::is_tidy(const Place& place, bool uniform) const {
  const Storage& storage = storage_of(place);
  return !storage.is_loose && storage.home != Home::pixels && storage.is_uniform() == uniform &&
         storage.floats == place.floats() && place.offset == 0 && !place.is_cut &&
         place.has_strides_of(Place::tidy(0, place.shape));
}

Place Lowering::tidy(Id id) {
  if (is_tidy(places_[id], record_[id].uniform)) return places_[id];
  if (const auto found = tidied_.find(id); found != tidied_.end()) return found->second;
  const Place whole = fresh(id, record_[id].shape);
  gather({{places_[id], whole}}, whole);
  return tidied_[id] = whole;
}

Place Lowering::strided(Id id) {
  const Storage storage = storage_of(places_[id]);
  return storage.is_loose || storage.home == Home::pixels || storage.home == Home::weights ? tidy(id)
                                                                                           : places_[id];
}

Place Lowering::packed(Id id) {
  Place own = places_[id];
  if (own.has_strides_of(Place::packed(0, 0, own.shape))) return own;
  const Place whole = fresh(id, {record_[id].width});
  const Place result = Place::packed(whole.storage, 0, own.shape);
  gather({{own, result}}, whole);
  return result;
}

Place Lowering::tidy_or_loose(Id id) {
  const Place& own = places_[id];
  return storage_of(own).is_loose && storage_of(own).home == Home::output_gradient ? own : tidy(id);
}

void Lowering::gather(const std::vector<std::pair<Place, Place>>& pieces, const Place& whole) {
  struct Piece {
    Place from, to;
    std::optional<Move> move;
  };
  std::vector<Piece> own;
  Work work{{}, {whole}};
  const size_t stride = padded(whole.width());
  size_t padded_lines = stride > whole.width() ? whole.lines() : 0;
  for (auto [from, to] : pieces) {
    const Storage storage = storage_of(from);
    if (storage.home == Home::pixels) {
      const Place floats = Place::tidy(add_storage({.floats = storage.floats}), {network_.inputs()});
      emit({{from}, {floats}}, [=](const Frame& frame) {
        for (size_t row = 0; row < frame.rows; ++row)
          frame.read_pixels(row, {frame.view(floats).row(row), floats.width()});
      });
      from.storage = floats.storage;
    }
    work.reads.push_back(from);
    // A first piece brings its own padding, which the others then overwrite.
    if (own.empty() && from.shape.size() == 1 && whole.shape.size() == 1 && to.offset == 0 &&
        is_tidy(from, false)) {
      from = Place::tidy(from.storage, {padded(from.width())});
      to = Place::tidy(to.storage, from.shape);
      if (from.width() == stride) padded_lines = 0;
    }
    own.push_back({from, to, storage.is_loose ? std::nullopt : std::optional(Move(from, to))});
  }
  emit(work, [=](const Frame& frame) {
    constexpr size_t vector = kernels::max_lanes;
    float* end = frame.data(whole) + stride - vector;
    for (size_t left = padded_lines * frame.rows, step = stride; left > 0; --left, end += step)
      std::memset(end, 0, vector * sizeof(float));
    for (const auto& [from, to, move] : own) {
      move ? move->run(frame.view(from), frame.view(to), frame.rows)
           : copy(frame.view(from), frame.rows, from.width(), frame.view(to));
    }
  });
}

void Lowering::copy_out(Id id, const Storage& to) {
  Place from = strided(id);
  if (storage_of(from).is_uniform() || (from.width() > 1 && from.strides[0] != 1)) from = tidy(id);
  const Place out = Place::tidy(add_storage(to), from.shape);
  emit({{from}, {out}},
       [=](const Frame& frame) { copy(frame.view(from), frame.rows, from.width(), frame.view(out)); });
}

void Lowering::lower_constant(Id id) {
  const Place whole = fresh(id);
  emit({{}, {whole}}, [whole, values = record_[id].values](const Frame& frame) {
    for (size_t line = 0; line < whole.lines(); ++line)
      std::copy_n(&values[line * whole.width()], whole.width(),
                  frame.data(whole) + line * padded(whole.width()));
  });
}

void Lowering::lower_view(Id id) {
  const Node& node = record_[id];
  const Id input = node.inputs[0];
  const bool stays_vector = node.op == Op::slice || node.op == Op::stop_gradient;
  const Place from = storage_of(places_[input]).is_loose && !stays_vector ? tidy(input) : places_[input];
  places_[id] = node.op == Op::slice       ? from.sliced(node.axis(), node.index, node.shape[node.axis()])
                : node.op == Op::transpose ? from.transposed(node.sizes)
                                           : from.broadcast(node.shape);
}

void Lowering::lower_reshape(Id id) {
  const Node& node = record_[id];
  const Id input = node.inputs[0];
  const Place from = storage_of(places_[input]).is_loose ? tidy(input) : places_[input];
  if (const std::optional<Place> view = from.reshaped(node.shape)) {
    places_[id] = *view;
    return;
  }
  const std::optional<Place> direct = Place::tidy(0, node.shape).reshaped(from.shape);
  const Place whole = fresh(id, direct ? node.shape : Shape{node.width});
  Place to = direct.value_or(Place::packed(0, 0, from.shape));
  to.storage = whole.storage;
  gather({{from, to}}, whole);
  places_[id] = direct ? whole : Place::packed(whole.storage, 0, node.shape);
}

void Lowering::lower_concatenation(Id id) {
  const Node& node = record_[id];
  const Place whole = fresh(id);
  std::vector<std::pair<Place, Place>> pieces;
  size_t first = 0;
  for (const Id input : node.inputs) {
    const size_t size = record_[input].shape[node.axis()];
    pieces.emplace_back(places_[input], whole.sliced(node.axis(), std::exchange(first, first + size), size));
  }
  gather(pieces, whole);
}

}  // namespace troupe::fused
