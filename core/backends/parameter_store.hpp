#pragma once

#include <cstdint>
#include <span>

#include "core/kernels/vector_math.hpp"

namespace troupe {

/// A model's flat buffers and its optimiser, wherever the executor keeps them. So an optimiser step, a target
/// update, a gradient sum and a broadcast are each one pass.
class ParameterStore {
 public:
  enum class Buffer : unsigned char { weights, gradient, first_moment, second_moment, targets, results };
  static constexpr size_t buffer_count = 6;
  static constexpr size_t most_kept = 16;

  /// Some of every buffer that is laid out like the weights.
  struct Range {
    size_t begin = 0;
    size_t end = 0;
  };

  /// A matrix among the weights.
  struct Table {
    size_t begin = 0;
    size_t rows = 0;
    size_t width = 0;

    Range range() const { return {begin, begin + rows * width}; }
    Range row(size_t index) const { return {begin + index * width, begin + (index + 1) * width}; }
  };

  /// One group's part in an update.
  struct GroupStep {
    std::span<const Range> ranges;
    kernels::AdamFactors adam;
    float max_norm = 0;
    /// These weights are first multiplied by `1 - decay` (Loshchilov and Hutter 2019).
    std::span<const Range> decayed = {};
    float decay = 0;
    /// Buffers, from which their part of the gradient is subtracted as it is.
    std::span<const Range> assigned = {};
    std::span<const Table> unit = {};    ///< Among the ranges: see `RowRule`.
    std::span<const Table> sparse = {};  ///< Beside them.
  };

  virtual ~ParameterStore() = default;

  /// Whether reading waits for a device.
  virtual bool on_device() const { return false; }
  virtual size_t size(Buffer buffer) const = 0;
  /// Starts the copy that the buffer's next `read` takes, without waiting. One wait then serves all the
  /// copies that were requested from a device.
  virtual void request(Buffer /*buffer*/, size_t /*count*/) const {}
  /// Copies the buffer's start to the host, which waits for the device.
  virtual void read(Buffer buffer, std::span<float> into) const = 0;
  /// The same for the weights, into a copy that this filled when it returned `version`, or else any with 0.
  /// It may leave the rows of sparse tables that have not moved since.
  virtual int64_t refresh_copy(std::span<float> copy, int64_t /*version*/) const {
    read(Buffer::weights, copy);
    return 0;
  }
  /// The gradient and then the results, with one wait.
  virtual void read_outcome(std::span<float> into) const = 0;
  /// Sets a copy of the results aside without waiting, if it can. It holds up to `most_kept`.
  virtual bool keep_results() { return false; }
  /// Takes the oldest of those. One wait serves them all.
  virtual void read_kept(std::span<float> /*into*/) {}
  /// `values` has the buffer's size.
  virtual void write(Buffer buffer, std::span<const float> values) = 0;

  /// Scales each group's gradient down to its `max_norm` if it is longer, and takes an Adam step. The last
  /// result becomes the norm over them all. The weights stay as they are if any result is not finite.
  virtual void step_groups(std::span<const GroupStep> groups) = 0;
  /// `targets += share * (weights - targets)` (Polyak averaging); an exact copy if `share` is 1.
  virtual void move_targets(std::span<const Range> ranges, float share) = 0;
};

}  // namespace troupe
