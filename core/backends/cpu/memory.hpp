#pragma once

#include "core/backends/cpu/networks/view.hpp"
#include "core/backends/cpu/schedule.hpp"
#include "core/kernels/elementwise.hpp"

namespace troupe::graph {

/// Where each node of a record keeps its numbers.
class Memory {
 public:
  bool has_room(size_t rows, size_t tile) const { return rows <= rows_ && tile <= tile_; }
  /// Lays everything out anew, for batches and tiles of up to this many rows.
  void lay_out(const LaidOut& graph, const Timetable& timetable, size_t rows, size_t tile);

  /// For arithmetic, from this column on.
  kernels::Lanes lanes(Id id, size_t column = 0) const;
  /// The tile that begins at row `first`.
  fused::View view(Id id, size_t first = 0) const {
    return slots_[id].view.from(slots_[id].whole ? first : 0);
  }
  float* column(Id id, size_t index, size_t first = 0) const { return view(id, first).from(0, index).data; }

 private:
  struct Slot {
    fused::View view;
    bool whole = false;
    bool uniform = false;
    bool narrow = false;
  };

  std::vector<Slot> slots_;
  kernels::Matrix floats_;
  size_t rows_ = 0;
  size_t tile_ = 0;
};

}  // namespace troupe::graph
