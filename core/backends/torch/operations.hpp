#pragma once

// Each operation in libtorch. A value is a tensor of [rows, shape...], or of just its shape if it is uniform,
// and autograd finds the gradient.

#include <functional>

#include <ATen/ATen.h>

#include "core/graph/record.hpp"

namespace troupe::graph {

/// Gives the nodes that refer to something outside the record.
using Outside = std::function<at::Tensor(Id)>;

/// `values` has those of the node's inputs.
at::Tensor evaluate(const Record& record, Id id, std::span<const at::Tensor> values, int64_t rows,
                    const Outside& outside);

/// An ATen call, as deploy/python/troupe/encoders/foreign.py describes it.
class ForeignCall {
 public:
  explicit ForeignCall(const std::string& description);

  /// Each input has its rows and its first axis as one, and so has the result.
  at::Tensor operator()(std::span<const at::Tensor> inputs, int64_t rows) const;

 private:
  struct Parsed;
  std::shared_ptr<const Parsed> parsed_;
};

inline int64_t signed_size(size_t size) {
  return static_cast<int64_t>(size);
}

inline std::vector<int64_t> signed_shape(std::span<const size_t> shape) {
  return {shape.begin(), shape.end()};
}

}  // namespace troupe::graph
