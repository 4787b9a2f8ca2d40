// An LSTM (Hochreiter and Schmidhuber 1997) over packed sequences. Threads share out the sequences.

#include "core/backends/cpu/layers/lstm.hpp"

#include "core/backends/cpu/layers/dense.hpp"
#include "core/kernels/cells.hpp"

namespace troupe::fused {
namespace {

/// The last two hold a row for each sequence.
enum Kept : unsigned char { gates, cell, hidden_before, cell_before, hidden_gradient, cell_gradient };

class Lstm final : public Layer {
 public:
  explicit Lstm(const Placement& place)
      : units_(place.layer().outputs),
        offsets_{place.offset(0), place.offset(1), place.offset(2)},
        driven_(place.layer().inputs, units_, 4, {true, place.descends}),
        recurrent_(units_, units_, 4, {true, place.descends}),
        bias_(4, units_) {}

  void load(const float* parameters) override {
    driven_.load(parameters + offsets_[0]);
    recurrent_.load(parameters + offsets_[1]);
    for (size_t gate = 0; gate < 4; ++gate)
      std::copy_n(parameters + offsets_[2] + gate * units_, units_, bias_[gate]);
  }

  size_t output_stride() const override { return padded(units_); }

  void make_room(LayerPass& pass) const override {
    pass.kept[gates].resize(pass.rows, driven_.stride());
    for (const Kept kind : {cell, hidden_before, cell_before}) pass.kept[kind].resize(pass.rows, units_);
    for (const Kept kind : {hidden_gradient, cell_gradient})
      pass.kept[kind].resize(steps_of(pass)[0], units_);
  }

  void forward(LayerPass& pass, Part part, Scratch& /*scratch*/) const override {
    const std::span<const size_t> steps = steps_of(pass);
    const Part::Range own = part.of(steps[0]);
    const auto view = [&](Kept kind) { return View::of_rows(pass.kept[kind]); };
    View hidden = pass.further.from(own.first);
    View cells = hidden.from(0, units_);
    for (size_t t = 0, row = own.first; t < steps.size() && own.first < steps[t]; row += steps[t++]) {
      const size_t rows = std::min(own.size, steps[t] - own.first);
      const size_t width = t == 0 ? units_ : padded(units_);
      copy(hidden, rows, width, view(hidden_before).from(row));
      copy(cells, rows, width, view(cell_before).from(row));
      driven_.forward(pass.inputs.from(row), rows, bias_[0], kernels::Finish::none, view(gates).from(row));
      recurrent_.forward(view(hidden_before).from(row), rows, nullptr, kernels::Finish::none,
                         view(gates).from(row));
      hidden = pass.outputs.from(row);
      cells = view(cell).from(row);
      kernels::lstm_forward(step(pass, row, rows), hidden.data);
    }
  }

  /// Back through time, leaving the gradient at the gates' sums in their place.
  void begin_backward(LayerPass& pass, const Descent& descent, Part part) const override {
    const std::span<const size_t> steps = steps_of(pass);
    const Part::Range own = part.of(steps[0]);
    const View later = View::of_rows(pass.kept[hidden_gradient]).from(own.first);
    float* at_cell = pass.kept[cell_gradient][own.first];
    for (float* carried : {later.data, at_cell}) std::fill_n(carried, own.size * padded(units_), 0);
    for (size_t t = steps.size(), row = pass.rows + own.first; t-- > 0;) {
      row -= steps[t];
      if (own.first >= steps[t]) continue;
      const size_t rows = std::min(own.size, steps[t] - own.first);
      kernels::lstm_backward(step(pass, row, rows), descent.above.row(row), later.data, at_cell);
      if (t > 0)
        recurrent_.to_inputs(View::of_rows(pass.kept[gates]).from(row), rows, kernels::Finish::none, later, 0,
                             later);
    }
  }

  void to_inputs(LayerPass& pass, const Descent& descent, Part part, Scratch& /*scratch*/) const override {
    const auto [first, rows] = part.of(pass.rows);
    driven_.to_inputs(View::of_rows(pass.kept[gates]).from(first), rows, descent.finish,
                      pass.inputs.from(first), descent.first_wanted, descent.below.from(first));
  }

  void to_weights(LayerPass& pass, const Descent& descent, Part part, Scratch& scratch) const override {
    const View above = View::of_rows(pass.kept[gates]);
    driven_.to_weights(pass.inputs, above, pass.rows, part, scratch, descent.gradient + offsets_[0],
                       descent.add);
    recurrent_.to_weights(View::of_rows(pass.kept[hidden_before]), above, pass.rows, part, scratch,
                          descent.gradient + offsets_[1], descent.add);
    if (part.index == 0)
      driven_.to_bias(above, pass.rows, scratch, descent.gradient + offsets_[2], descent.add);
  }

 private:
  static std::span<const size_t> steps_of(const LayerPass& pass) {
    return pass.sequences_by_step.empty() ? std::span(&pass.rows, 1) : pass.sequences_by_step;
  }

  kernels::LstmStep step(LayerPass& pass, size_t row, size_t rows) const {
    return {rows, padded(units_), pass.kept[gates][row], pass.kept[cell_before][row], pass.kept[cell][row]};
  }

  size_t units_;
  std::array<size_t, 3> offsets_;
  Dense driven_;
  Dense recurrent_;
  Matrix bias_;
};

}  // namespace

std::unique_ptr<Layer> make_lstm(const Placement& place) {
  return std::make_unique<Lstm>(place);
}

void copy_lstm_state(LayerPass& pass, size_t units, View to) {
  copy(pass.outputs, pass.rows, units, to);
  copy(View::of_rows(pass.kept[cell]), pass.rows, units, to.from(0, units));
}

}  // namespace troupe::fused
