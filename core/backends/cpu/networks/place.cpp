#include "core/backends/cpu/networks/place.hpp"

#include <cstring>

#include "core/graph/shapes.hpp"

namespace troupe::fused {
namespace {

Place in_order(size_t storage, size_t offset, const Shape& shape, size_t line) {
  Place place{storage, offset, shape, Shape(shape.size(), 1)};
  for (size_t axis = shape.size() - 1, stride = line; axis-- > 0; stride *= shape[axis])
    place.strides[axis] = stride;
  return place;
}

}  // namespace

Place Place::tidy(size_t storage, const Shape& shape) {
  return in_order(storage, 0, shape, padded(shape.back()));
}

Place Place::packed(size_t storage, size_t offset, const Shape& shape) {
  return in_order(storage, offset, shape, shape.back());
}

size_t Place::lines() const {
  return graph::size_of(shape) / width();
}

bool Place::has_strides_of(const Place& other) const {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1 && strides[axis] != other.strides[axis]) return false;
  }
  return true;
}

Place Place::sliced(size_t axis, size_t first, size_t size) const {
  Place place = *this;
  place.offset += first * strides[axis];
  place.shape[axis] = size;
  place.is_cut = true;
  return place;
}

Place Place::transposed(const Shape& order) const {
  Place place = *this;
  for (size_t i = 0; i < order.size(); ++i) {
    place.shape[i] = shape[order[i]];
    place.strides[i] = strides[order[i]];
  }
  return place;
}

Place Place::broadcast(const Shape& to) const {
  Place place{storage, offset, to, Shape(to.size(), 0), is_cut};
  for (size_t i = 0; i < shape.size(); ++i)
    place.strides[to.size() - shape.size() + i] = shape[i] > 1 ? strides[i] : 0;
  return place;
}

std::optional<Place> Place::reshaped(const Shape& to) const {
  Place place{storage, offset, to, Shape(to.size(), 1), is_cut};
  // From the last axis, each new one takes a factor of a run of numbers that lie evenly.
  size_t axis = shape.size(), left = 1, stride = 1;
  for (size_t i = to.size(); i-- > 0;) {
    while (left % to[i] != 0) {
      if (shape[--axis] == 1) continue;
      if (left == 1) stride = strides[axis];
      if (strides[axis] != stride * left) return std::nullopt;
      left *= shape[axis];
    }
    place.strides[i] = stride;
    stride *= to[i];
    left /= to[i];
  }
  return place;
}

std::vector<uint32_t> Place::starts(size_t inner) const {
  std::vector<uint32_t> starts{0};
  for (size_t axis = shape.size() - inner; axis-- > 0;) {
    const size_t count = starts.size();
    for (size_t i = count; i < count * shape[axis]; ++i)
      starts.push_back(static_cast<uint32_t>(starts[i - count] + strides[axis]));
  }
  return starts;
}

Move::Move(const Place& from, const Place& to) {
  for (size_t i = 0; i < from.shape.size(); ++i) {
    if (from.shape[i] > 1) outer_.push_back({from.shape[i], from.strides[i], to.strides[i]});
  }
  std::ranges::sort(outer_, std::greater(), &Axis::to);
  for (size_t i = outer_.size(); i-- > 1;) {
    const Axis own = outer_[i];
    if (outer_[i - 1].from != own.from * own.size || outer_[i - 1].to != own.to * own.size) continue;
    outer_[i - 1] = {outer_[i - 1].size * own.size, own.from, own.to};
    outer_.erase(outer_.begin() + static_cast<ptrdiff_t>(i));
  }
  if (outer_.empty()) return;
  inner_ = outer_.back();
  outer_.pop_back();
  const auto together = std::ranges::find(outer_, 1, &Axis::from);
  if (inner_.to != 1 || inner_.from <= 1 || together == outer_.end()) return;
  source_ = *together;
  outer_.erase(together);
}

void Move::run(View from, View to, size_t rows, bool add) const {
  // For a few numbers in each row, a call would cost more than the copy.
  if (outer_.empty() && source_.size == 1 && inner_.size <= kernels::max_lanes / 2 && !add) {
    for (size_t i = 0; i < inner_.size; ++i) {
      const float* source = from.data + i * inner_.from;
      float* target = to.data + i * inner_.to;
      for (size_t row = 0; row < rows; ++row) target[row * to.by_row] = source[row * from.by_row];
    }
    return;
  }
  if (outer_.empty() && inner_.from == 1 && inner_.to == 1 && inner_.size == kernels::max_lanes && !add) {
    for (size_t row = 0; row < rows; ++row)
      std::memcpy(to.row(row), from.row(row), kernels::max_lanes * sizeof(float));
    return;
  }
  for (size_t row = 0; row < rows; ++row) run_from(0, from.row(row), to.row(row), add);
}

void Move::run_from(size_t depth, const float* from, float* to, bool add) const {
  constexpr size_t vector = kernels::max_lanes;
  if (depth + 1 == outer_.size() && inner_.from == 1 && inner_.to == 1 && inner_.size % vector == 0 && !add) {
    // Lines are often one vector or two, for which a call would cost more than the copy.
    const Axis lines = outer_[depth];
    for (size_t line = 0, width = inner_.size; line < lines.size;
         ++line, from += lines.from, to += lines.to) {
      for (size_t i = 0; i < width; i += vector) std::memcpy(to + i, from + i, vector * sizeof(float));
    }
  } else if (depth < outer_.size()) {
    for (size_t i = 0; i < outer_[depth].size; ++i)
      run_from(depth + 1, from + i * outer_[depth].from, to + i * outer_[depth].to, add);
  } else if (inner_.from == 1 && inner_.to == 1) {
    deliver(from, inner_.size, to, add);
  } else if (source_.size > 1 && !add) {
    kernels::transpose(from, inner_.from, inner_.size, source_.size, to, source_.to);
  } else {
    for (size_t j = 0; j < source_.size; ++j) {
      for (size_t i = 0; i < inner_.size; ++i) {
        float& own = to[j * source_.to + i * inner_.to];
        own = add ? own + from[j + i * inner_.from] : from[j + i * inner_.from];
      }
    }
  }
}

}  // namespace troupe::fused
