#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/kernels/vector_math.hpp"
#include "core/model/model_spec.hpp"

namespace troupe {

/// What a loss works out beside its gradient.
struct LossLayout {
  LossLayout() = default;
  /// The model's metrics follow the loss's own: `model/output_magnitude`, the mean size of the acting
  /// network's outputs, and then those of any custom model.
  LossLayout(const ModelSpec& model, std::vector<std::string> own, size_t errors = 0,
             bool has_targets = false)
      : own_metrics(own.size()), metrics(std::move(own)), errors(errors), has_targets(has_targets) {
    metrics.emplace_back("model/output_magnitude");
    for (const std::string& name : model.trunk().metrics) metrics.push_back("model/" + name);
  }

  size_t own_metrics = 0;
  /// Metrics, each a mean over the minibatch. A shard writes its part of the sum.
  std::vector<std::string> metrics;
  /// An error for each row of the whole minibatch follows them. A shard writes 0 for others' rows.
  size_t errors = 0;
  bool has_targets = false;

  /// The last result is the gradient's norm.
  size_t result_count() const { return metrics.size() + errors + 1; }
};

/// A model's flat buffers and its optimiser, wherever the backend keeps them. So an optimiser step,
/// a target update, a gradient sum and a broadcast are each one pass.
class Parameters {
 public:
  enum class Buffer : unsigned char { weights, gradient, first_moment, second_moment, targets, results };
  static constexpr size_t buffer_count = 6;

  virtual ~Parameters() = default;

  virtual size_t size(Buffer buffer) const = 0;
  /// Copies the buffer's start to the host, which waits for the device.
  virtual void read(Buffer buffer, std::span<float> into) const = 0;
  /// The gradient and then the results, with one wait.
  virtual void read_outcome(std::span<float> into) const = 0;
  /// `values` has the buffer's size.
  virtual void write(Buffer buffer, std::span<const float> values) = 0;

  /// Scales the gradient down to `max_norm` if it is longer, and takes an Adam step. The weights stay
  /// as they are if the gradient or any result is not finite.
  virtual void step(const kernels::AdamFactors& adam, float max_norm) = 0;

  /// `targets += share * (weights - targets)`; an exact copy if `share` is 1.
  virtual void blend_targets(float share) = 0;
};

/// An algorithm's loss on one backend, with the parameters that it differentiates.
class Loss {
 public:
  virtual ~Loss() = default;
  virtual Parameters& parameters() = 0;
  const LossLayout& layout() const { return layout_; }

 protected:
  LossLayout layout_;
};

}  // namespace troupe
