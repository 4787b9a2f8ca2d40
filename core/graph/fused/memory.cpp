#include "core/graph/fused/memory.hpp"

namespace troupe::graph {

using kernels::max_lanes;
using kernels::padded;

void Memory::lay_out(const Record& record, const Timetable& timetable, size_t rows, size_t tile) {
  // Batches differ a little from one to the next, which should not mean a new layout each time.
  const auto roomy = [](size_t held, size_t wanted) {
    return wanted <= held ? held : padded(std::max(wanted, held + held / 4));
  };
  rows_ = roomy(rows_, rows);
  tile_ = roomy(tile_, tile);

  slots_.assign(record.size(), {});
  std::vector<size_t> offsets(record.size());
  size_t total = 0;
  for (Id id = 0; id < record.size(); ++id) {
    const Node& node = record[id];
    if (!timetable.needed[id] || node.op == Op::pixels) continue;
    Slot& slot = slots_[id];
    if (node.op == Op::slice || node.op == Op::stop_gradient) {
      slot = slots_[node.inputs[0]];
      offsets[id] = offsets[node.inputs[0]] + node.index * slot.view.by_unit;
    } else {
      slot.uniform = node.uniform;
      slot.whole = timetable.whole[id] && !node.uniform;
      const size_t length = slot.whole ? rows_ : tile_;
      // The spare vector takes what kernels write past a column, and keeps columns in different cache sets.
      slot.view = node.in_rows ? fused::View{nullptr, padded(node.width), 1}
                               : fused::View{nullptr, 1, (node.uniform ? 0 : length) + max_lanes};
      offsets[id] = total;
      total += node.in_rows ? length * slot.view.by_row : node.width * slot.view.by_unit;
    }
    slot.narrow = node.width == 1;
  }
  floats_ = kernels::Matrix(1, total + max_lanes);
  for (Id id = 0; id < record.size(); ++id) slots_[id].view.data = floats_[0] + offsets[id];
}

kernels::Lanes Memory::lanes(Id id, size_t column) const {
  const Slot& slot = slots_[id];
  return {.data = slot.view.from(0, column).data,
          .by_column = slot.narrow ? 0 : slot.view.by_unit,
          .first_mask = slot.whole ? SIZE_MAX : 0,
          .row_mask = slot.uniform ? 0 : SIZE_MAX};
}

}  // namespace troupe::graph
