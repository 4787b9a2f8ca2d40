#pragma once

#include "core/backends/cpu/networks/view.hpp"
#include "core/backends/cpu/schedule.hpp"
#include "core/kernels/elementwise.hpp"

namespace troupe::graph {

/// Some rows of one tile.
struct Rows {
  size_t first = 0;  ///< In the batch.
  size_t count = 0;
  size_t in_tile = 0;
  size_t copy = 0;  ///< Tiles that run at once each have a copy of the memory that is for one tile.
};

/// Where each node of a record keeps its numbers.
class Memory {
 public:
  bool has_room(size_t rows, size_t tile, size_t copies) const {
    return rows <= rows_ && tile <= tile_ && copies <= copies_;
  }
  /// Lays everything out anew, for batches and tiles of up to this many rows.
  void lay_out(const LaidOut& graph, const Timetable& timetable, size_t rows, size_t tile, size_t copies);

  /// For arithmetic, from this column on.
  kernels::Lanes lanes(Id id, size_t column = 0) const;
  kernels::Start start(const Rows& rows) const {
    return {rows.first, rows.copy * tile_floats_ + rows.in_tile};
  }

  fused::View view(Id id, const Rows& rows = {}) const {
    const Slot& slot = slots_[id];
    if (slot.whole || slot.uniform) return slot.view.from(slot.whole ? rows.first : 0);
    return {slot.view.row(rows.in_tile) + rows.copy * tile_floats_, slot.view.by_row, slot.view.by_unit};
  }
  float* column(Id id, size_t index, const Rows& rows = {}) const {
    return view(id, rows).from(0, index).data;
  }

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
  size_t copies_ = 0;
  size_t tile_floats_ = 0;
};

}  // namespace troupe::graph
