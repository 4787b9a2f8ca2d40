// The layers that work on each row's vector alone.

#include "core/backends/cpu/layers/dense.hpp"
#include "core/kernels/cells.hpp"
#include "core/kernels/vector_math.hpp"

namespace troupe::fused {
namespace {

/// With fewer outputs than this, a dot product for each beats padding them to a whole vector.
constexpr size_t narrow_outputs = 7;

/// A network's head writes its outputs column by column, which is how a graph's arithmetic is vectorised.
class Linear final : public Layer {
 public:
  explicit Linear(const Placement& place)
      : spec_(place.layer()),
        head_(place.last() && place.network.is_head()),
        narrow_(head_ && spec_.outputs < narrow_outputs),
        weights_at_(place.offset(0)),
        bias_at_(place.offset(1)),
        dense_(spec_.inputs, spec_.outputs, 1, {!narrow_, place.descends}),
        rows_(narrow_ ? spec_.outputs : 0, spec_.inputs),
        bias_(1, spec_.outputs) {}

  void load(const float* parameters) override {
    dense_.load(parameters + weights_at_);
    for (size_t j = 0; j < rows_.rows(); ++j)
      std::copy_n(parameters + weights_at_ + j * spec_.inputs, spec_.inputs, rows_[j]);
    std::copy_n(parameters + bias_at_, spec_.outputs, bias_[0]);
  }

  size_t output_stride() const override { return dense_.stride(); }

  void forward(LayerPass& pass, Part part, Scratch& scratch) const override {
    const auto [first, rows] = part.of(pass.rows, kernels::max_lanes);
    const View inputs = pass.inputs.from(first);
    const View outputs = pass.outputs.from(first);
    if (narrow_) {
      for (size_t j = 0; j < spec_.outputs; ++j)
        kernels::dot_rows(inputs.data, rows, inputs.by_row, rows_[j], bias_[0][j], outputs.from(0, j).data);
    } else if (head_) {
      scratch.product.resize(rows, spec_.outputs);
      dense_.forward(inputs, rows, bias_[0], kernels::Finish::none, View::of_rows(scratch.product));
      copy(View::of_rows(scratch.product), rows, spec_.outputs, outputs);
    } else {
      dense_.forward(inputs, rows, bias_[0], finish_of(spec_.activation), outputs);
    }
  }

  void to_inputs(LayerPass& pass, const Descent& descent, Part part, Scratch& /*scratch*/) const override {
    const auto [first, rows] = part.of(pass.rows, kernels::max_lanes);
    dense_.to_inputs(descent.above.from(first), rows, descent.finish, pass.inputs.from(first),
                     descent.first_wanted, descent.below.from(first));
  }

  void to_weights(LayerPass& pass, const Descent& descent, Part part, Scratch& scratch) const override {
    dense_.to_weights(pass.inputs, descent.above, pass.rows, part, scratch, descent.gradient + weights_at_,
                      descent.add);
    if (part.index == 0)
      dense_.to_bias(descent.above, pass.rows, scratch, descent.gradient + bias_at_, descent.add);
  }

 private:
  const LayerSpec& spec_;
  bool head_;
  bool narrow_;
  size_t weights_at_;
  size_t bias_at_;
  Dense dense_;
  Matrix rows_;
  Matrix bias_;
};

class LayerNorm final : public Layer {
 public:
  explicit LayerNorm(const Placement& place)
      : spec_(place.layer()), offset_(place.offset(0)), affine_(2, spec_.outputs) {}

  void load(const float* parameters) override {
    for (size_t i = 0; i < 2; ++i)
      std::copy_n(parameters + offset_ + i * spec_.outputs, spec_.outputs, affine_[i]);
  }

  size_t output_stride() const override { return affine_.stride(); }

  void make_room(LayerPass& pass) const override {
    if (pass.is_kept) pass.kept[standardised].resize(pass.rows, spec_.outputs);
    pass.kept[scales].resize(1, pass.rows);
  }

  void forward(LayerPass& pass, Part part, Scratch& /*scratch*/) const override {
    const Part::Range rows = part.of(pass.rows, kernels::max_lanes);
    float* outputs = pass.outputs.row(rows.first);
    kernels::normalise(of(pass, rows), pass.inputs.row(rows.first), outputs);
    if (spec_.activation != Activation::tanh) return;
    kernels::finish(kernels::Finish::tanh, outputs, nullptr, rows.size * output_stride(), outputs);
  }

  void to_inputs(LayerPass& pass, const Descent& descent, Part part, Scratch& /*scratch*/) const override {
    const Part::Range rows = part.of(pass.rows, kernels::max_lanes);
    float* below = descent.below.row(rows.first);
    kernels::normalise_backward(of(pass, rows), descent.above.row(rows.first), below);
    kernels::finish(descent.finish, below, pass.inputs.row(rows.first), rows.size * output_stride(), below);
  }

  void to_weights(LayerPass& pass, const Descent& descent, Part part, Scratch& scratch) const override {
    const auto [first, units] = part.of(spec_.outputs, kernels::max_lanes);
    Matrix& sums = scratch.bias;
    sums.resize(2, units);
    sums.fill(0);
    const float* above = descent.above.data + first;
    kernels::sum_products(above, pass.kept[standardised][0] + first, pass.rows, padded(units),
                          output_stride(), sums[0]);
    kernels::sum_rows(above, pass.rows, padded(units), output_stride(), sums[1]);
    for (size_t i = 0; i < 2; ++i)
      deliver(sums[i], units, descent.gradient + offset_ + i * spec_.outputs + first, descent.add);
  }

 private:
  enum Kept : unsigned char { standardised, scales };

  kernels::Normalisation of(LayerPass& pass, Part::Range rows) const {
    return {rows.size,
            spec_.outputs,
            affine_[0],
            affine_[1],
            pass.is_kept ? pass.kept[standardised][rows.first] : nullptr,
            pass.kept[scales][0] + rows.first,
            spec_.activation == Activation::relu};
  }

  const LayerSpec& spec_;
  size_t offset_;
  Matrix affine_;  ///< The weight, then the bias.
};

/// The network takes the gradient of the further input straight from the layer above.
class Concatenation final : public Layer {
 public:
  explicit Concatenation(const Placement& place) : spec_(place.layer()) {}

  size_t output_stride() const override { return padded(spec_.outputs); }

  void forward(LayerPass& pass, Part part, Scratch& /*scratch*/) const override {
    const auto [first, rows] = part.of(pass.rows, kernels::max_lanes);
    copy(pass.inputs.from(first), rows, padded(spec_.inputs), pass.outputs.from(first));
    copy(pass.further.from(first), rows, spec_.outputs - spec_.inputs,
         pass.outputs.from(first, spec_.inputs));
  }

  void to_inputs(LayerPass& pass, const Descent& descent, Part part, Scratch& /*scratch*/) const override {
    const auto [first, rows] = part.of(pass.rows, kernels::max_lanes);
    for (size_t row = first; row < first + rows; ++row) {
      kernels::finish(descent.finish, descent.above.row(row), pass.inputs.row(row), padded(spec_.inputs),
                      descent.below.row(row));
    }
  }

 private:
  const LayerSpec& spec_;
};

}  // namespace

void copy(View from, size_t rows, size_t units, View to) {
  if (from.by_unit != 1 && to.by_unit == 1)
    return kernels::transpose(from.data, from.by_unit, units, rows, to.data, to.by_row);
  if (from.by_unit == 1 && to.by_unit != 1)
    return kernels::transpose(from.data, from.by_row, rows, units, to.data, to.by_unit);
  if (from.by_unit != 1) {
    for (size_t j = 0; j < units; ++j) std::copy_n(from.from(0, j).data, rows, to.from(0, j).data);
  } else if (from.by_row == units && to.by_row == units) {
    std::copy_n(from.data, rows * units, to.data);
  } else {
    for (size_t row = 0; row < rows; ++row) std::copy_n(from.row(row), units, to.row(row));
  }
}

void deliver(const float* from, size_t count, float* to, bool add) {
  add ? kernels::blend({to, count}, 1, {from, count}, 1) : static_cast<void>(std::copy_n(from, count, to));
}

std::unique_ptr<Layer> make_linear(const Placement& place) {
  return std::make_unique<Linear>(place);
}

std::unique_ptr<Layer> make_layer_norm(const Placement& place) {
  return std::make_unique<LayerNorm>(place);
}

std::unique_ptr<Layer> make_concatenation(const Placement& place) {
  return std::make_unique<Concatenation>(place);
}

}  // namespace troupe::fused
