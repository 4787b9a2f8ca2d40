#pragma once

#include "core/backends/cpu/networks/network.hpp"

namespace troupe::fused {

/// The right-hand side of products: `terms` rows of `columns`, in panels one vector wide, so that a kernel
/// reads each panel from end to end. The padding is 0.
class Panels {
 public:
  Panels() = default;
  Panels(size_t terms, size_t columns)
      : terms_(terms),
        columns_(padded(columns)),
        values_(columns_ / kernels::max_lanes, terms * kernels::max_lanes) {}

  bool empty() const { return terms_ == 0; }
  size_t columns() const { return columns_; }
  float& at(size_t term, size_t column) {
    return values_[column / kernels::max_lanes][term * kernels::max_lanes + column % kernels::max_lanes];
  }

  /// Multiplies by a part of the columns from `first`, a multiple of a vector. The product's own `b`, `n` and
  /// `k` are left out.
  void multiply(kernels::Product product, size_t first = 0, Part part = {}) const {
    // Only wide strips can leave out zeros.
    const size_t grain =
        columns_ - first >= part.count * kernels::far_apart ? kernels::far_apart / 2 : kernels::max_lanes;
    const Part::Range own = part.of(columns_ - first, grain);
    first += own.first;
    product.c += first;
    if (product.bias) product.bias += first;
    if (product.gate) product.gate += first;
    product.n = own.size;
    product.k = terms_;
    product.b = values_[first / kernels::max_lanes];
    product.b_row = kernels::max_lanes;
    product.b_panel = values_.stride();
    kernels::multiply(product);
  }

 private:
  size_t terms_ = 0;
  size_t columns_ = 0;
  Matrix values_;
};

/// A matrix of weights [groups * units, inputs], and the three products that it takes part in. Each group of
/// outputs is padded to whole vectors, as a cell's gates need.
class Dense final : public Packed {
 public:
  static constexpr size_t kind = 0;

  Dense(size_t inputs, size_t units, size_t groups = 1) : inputs_(inputs), units_(units), groups_(groups) {}

  /// It holds the weights only as these have asked.
  void allow_forward();
  void allow_to_inputs();
  void load(const float* weights, Part part) override;
  size_t parts() const override { return padded(units_) / kernels::max_lanes; }
  size_t load_work() const override { return 2 * groups_ * units_ * inputs_ * work_of_moving; }
  size_t stride() const { return groups_ * padded(units_); }

  /// `bias` may be null; without one, the products are added to the outputs.
  void forward(View inputs, size_t rows, const float* bias, kernels::Finish finish, View outputs,
               Part part = {}) const;
  /// `gate` is the inputs themselves. Those before `first_wanted` may be left out.
  void to_inputs(View above, size_t rows, kernels::Finish finish, View gate, size_t first_wanted, View below,
                 bool add = false, Part part = {}) const;
  /// For one group.
  void to_weights(View inputs, View above, size_t rows, Part part, Scratch& scratch, float* gradient,
                  bool add) const;

 private:
  size_t inputs_;
  size_t units_;
  size_t groups_;
  Panels by_input_;
  Panels by_output_;
};

}  // namespace troupe::fused
