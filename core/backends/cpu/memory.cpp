#include "core/backends/cpu/memory.hpp"

#include <map>

namespace troupe::graph {

using kernels::max_lanes;
using kernels::padded;

namespace {

/// For each node, the one whose memory it has. Arithmetic takes over that of a result that only earlier
/// arithmetic has read, which keeps a long loss in the cache.
std::vector<Id> owners(const LaidOut& graph, const Timetable& timetable) {
  const Record& record = graph.record;
  std::vector<Id> source(record.size()), owner(record.size());
  std::vector<size_t> readers(record.size());
  std::vector<bool> passes(record.size());
  for (Id id = 0; id < record.size(); ++id) {
    const Node& node = record[id];
    owner[id] = id;
    source[id] = graph.is_alias(id) ? source[node.inputs[0]] : id;
    passes[id] = graph.is_instruction(id) && !timetable.whole[id];
    if (timetable.taken[id]) passes[source[id]] = false;
    if (!timetable.needed[id] || graph.is_alias(id)) continue;
    for (const Id input : node.inputs) {
      ++readers[source[input]];
      if (!graph.is_instruction(id)) passes[source[input]] = false;
    }
  }
  for (const Timetable::Stage& stage : timetable.stages) {
    std::map<size_t, std::vector<Id>> spare;  // By width.
    for (const Timetable::Level& level : stage.levels) {
      for (const Id id : level.arithmetic) {
        if (!graph.is_instruction(id)) continue;
        if (std::vector<Id>& fitting = spare[record[id].width]; passes[id] && !fitting.empty()) {
          owner[id] = fitting.back();
          fitting.pop_back();
        }
        for (const Id input : record[id].inputs) {
          const Id read = source[input];
          if (--readers[read] == 0 && passes[read]) spare[record[read].width].push_back(owner[read]);
        }
      }
    }
  }
  return owner;
}

}  // namespace

void Memory::lay_out(const LaidOut& graph, const Timetable& timetable, size_t rows, size_t tile,
                     size_t copies) {
  const Record& record = graph.record;
  // Batches differ a little from one to the next, which should not mean a new layout each time.
  const auto roomy = [](size_t held, size_t wanted) {
    return wanted <= held ? held : padded(std::max(wanted, held + held / 4));
  };
  rows_ = roomy(rows_, rows);
  tile_ = roomy(tile_, tile);
  copies_ = std::max(copies_, copies);

  slots_.assign(record.size(), {});
  const std::vector<Id> owner = owners(graph, timetable);
  std::vector<std::optional<size_t>> places(record.size());
  std::vector<size_t> offsets(record.size());
  size_t batch_floats = 0;
  tile_floats_ = 0;
  for (Id id = 0; id < record.size(); ++id) {
    const Node& node = record[id];
    if (!timetable.needed[id] || node.op == Op::pixels) continue;
    Slot& slot = slots_[id];
    if (graph.is_alias(id)) {
      slot = slots_[node.inputs[0]];
      offsets[id] = offsets[node.inputs[0]] + node.index * slot.view.by_unit;
    } else {
      slot.uniform = node.uniform;
      slot.whole = timetable.whole[id] && !node.uniform;
      const size_t length = slot.whole ? rows_ : tile_;
      // The spare vector takes what kernels write past a column, and keeps columns in different cache sets.
      slot.view = graph.in_rows[id] ? fused::View{nullptr, padded(node.width), 1}
                                    : fused::View{nullptr, 1, (node.uniform ? 0 : length) + max_lanes};
      std::optional<size_t>& place = places[owner[id]];
      const size_t size = graph.in_rows[id] ? length * slot.view.by_row : node.width * slot.view.by_unit;
      size_t& total = slot.whole || slot.uniform ? batch_floats : tile_floats_;
      if (!place) place = std::exchange(total, total + size);
      offsets[id] = *place;
    }
    slot.narrow = node.width == 1;
  }
  batch_floats += max_lanes;
  tile_floats_ += max_lanes;
  floats_ = kernels::Matrix(1, batch_floats + copies_ * tile_floats_);
  for (Id id = 0; id < record.size(); ++id) {
    Slot& slot = slots_[id];
    slot.view.data = floats_[0] + (slot.whole || slot.uniform ? 0 : batch_floats) + offsets[id];
  }
}

kernels::Lanes Memory::lanes(Id id, size_t column) const {
  const Slot& slot = slots_[id];
  return {.data = slot.view.from(0, column).data,
          .by_column = slot.narrow ? 0 : slot.view.by_unit,
          .batch_mask = slot.whole ? SIZE_MAX : 0,
          .tile_mask = slot.whole || slot.uniform ? 0 : SIZE_MAX,
          .row_mask = slot.uniform ? 0 : SIZE_MAX};
}

}  // namespace troupe::graph
