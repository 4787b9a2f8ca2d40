// Lowering recurrent cells, over packed sequences. Threads share out the sequences.

#include "core/kernels/cells.hpp"

#include "core/backends/cpu/networks/dense.hpp"
#include "core/backends/cpu/networks/lowering.hpp"

namespace troupe::fused {
namespace {

/// A GRU has only the first two.
enum Reserve : uint8_t { hidden_before, gates, cell_before, cell };

std::span<const size_t> steps_of(const Frame& frame) {
  return frame.pass.sequences_by_step.empty() ? std::span(&frame.rows, 1) : frame.pass.sequences_by_step;
}

/// Its padding becomes 0.
void copy_state(View from, size_t rows, size_t units, View to) {
  for (size_t row = 0; row < rows && units < padded(units); ++row)
    std::fill(to.row(row) + units, to.row(row) + padded(units), 0);
  copy(from, rows, units, to);
}

}  // namespace

void Lowering::lower_cell(Id id) {
  const Node& node = record_[id];
  const bool is_gru = node.op == Op::gru;
  const size_t units = node.width, groups = is_gru ? 3 : 4;
  const Place driven = tidy(node.inputs[0]), state = places_[node.inputs[1]], out = fresh(id);
  const Place bias = is_gru ? tidy(node.inputs[3]) : driven;
  const auto recurrent = pack<Dense>(node.inputs[2], {units, units, groups}, units, units, groups);
  recurrent->allow_forward();
  // An LSTM's gates take the place of their sums, where nothing else reads those.
  const Node& sums = record_[node.inputs[0]];
  const bool in_place = !is_gru && follower(node.inputs[0]) && sums.op == Op::reshape &&
                        follower(sums.inputs[0]) && record_[sums.inputs[0]].op == Op::linear;
  std::vector<Place>& kept = reserves_[id] = {fresh(id, {units}), in_place ? driven : fresh(id, {4, units})};
  if (!is_gru) kept.insert(kept.end(), {fresh(id, {units}), fresh(id, {units})});
  Work work{{driven, state, bias}, kept, Step::Kind::sequences, groups * units * units};
  work.writes.push_back(out);
  emit(work, [=](const Frame& frame) {
    const std::span<const size_t> steps = steps_of(frame);
    const Part::Range own = frame.part.of(steps[0]);
    View hidden = frame.view(state).from(own.first), cells = hidden.from(0, is_gru ? 0 : units);
    for (size_t t = 0, row = own.first; t < steps.size() && own.first < steps[t]; row += steps[t++]) {
      const size_t rows = std::min(own.size, steps[t] - own.first);
      const auto at = [&](const Place& place) { return frame.view(place).from(row); };
      const View before = at(kept[hidden_before]), open = at(kept[gates]);
      t == 0 ? copy_state(hidden, rows, units, before) : copy(hidden, rows, padded(units), before);
      hidden = at(out);
      if (is_gru) {
        recurrent->forward(before, rows, frame.data(bias), kernels::Finish::none, open);
        kernels::gru_forward({rows, padded(units), open.data, before.data}, at(driven).data, hidden.data);
        continue;
      }
      const View earlier = at(kept[cell_before]);
      t == 0 ? copy_state(cells, rows, units, earlier) : copy(cells, rows, padded(units), earlier);
      cells = at(kept[cell]);
      if (!in_place) copy(at(driven), rows, open.by_row, open);
      recurrent->forward(before, rows, nullptr, kernels::Finish::none, open);
      kernels::lstm_forward({rows, padded(units), open.data, earlier.data, cells.data}, hidden.data);
    }
  });
}

/// Back through time, leaving the gradient at the gates' sums in their place.
void Lowering::lower_cell_to_gates(Id id) {
  const Node& forward = record_[record_[id].inputs[1]];
  const bool is_gru = forward.op == Op::gru;
  const size_t units = forward.width, groups = is_gru ? 3 : 4;
  const Place above = tidy(record_[id].inputs[0]);
  const std::vector<Place> kept = reserves_.at(record_[id].inputs[1]);
  const auto recurrent = pack<Dense>(forward.inputs[2], {units, units, groups}, units, units, groups);
  recurrent->allow_to_inputs();
  places_[id] = kept[gates];
  Work work{kept, {kept[gates]}, Step::Kind::sequences, groups * units * units};
  work.reads.push_back(above);
  emit(work, [=](const Frame& frame) {
    const std::span<const size_t> steps = steps_of(frame);
    const Part::Range own = frame.part.of(steps[0]);
    Matrix &at_hidden = frame.scratch().product, &at_cell = frame.scratch().staged;
    for (Matrix* carried : {&at_hidden, &at_cell}) {
      carried->resize(own.size, units);
      carried->fill(0);
    }
    const View later = View::of_rows(at_hidden);
    for (size_t t = steps.size(), row = frame.rows + own.first; t-- > 0;) {
      row -= steps[t];
      if (own.first >= steps[t]) continue;
      const size_t rows = std::min(own.size, steps[t] - own.first);
      const auto at = [&](const Place& place) { return frame.view(place).row(row); };
      if (is_gru) {
        kernels::gru_backward({rows, padded(units), at(kept[gates]), at(kept[hidden_before])}, at(above),
                              later.data);
      } else {
        kernels::lstm_backward({rows, padded(units), at(kept[gates]), at(kept[cell_before]), at(kept[cell])},
                               at(above), later.data, at_cell[0]);
      }
      if (t == 0) break;
      recurrent->to_inputs(frame.view(kept[gates]).from(row), rows, kernels::Finish::none, later, 0, later,
                           is_gru);
    }
  });
}

void Lowering::lower_next_state(Id id) {
  const Id own = record_[id].inputs[0];
  if (record_[own].op == Op::gru) {
    places_[id] = places_[own];
    return;
  }
  const Place whole = fresh(id);
  const size_t units = record_[own].width;
  gather(
      {{places_[own], whole.sliced(0, 0, units)}, {reserves_.at(own)[cell], whole.sliced(0, units, units)}},
      whole);
}

}  // namespace troupe::fused
