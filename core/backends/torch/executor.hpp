#pragma once

#include <array>

#include <c10/core/StreamGuard.h>
#include <troupe/model.hpp>

#include "core/backends/executor.hpp"
#include "core/backends/torch/operations.hpp"

namespace troupe::graph {

/// Parameters as libtorch tensors on a device. Only reading waits for the device.
class TorchExecutor final : public Executor {
 public:
  explicit TorchExecutor(const ExecutorSpec& spec);

  size_t size(Buffer buffer) const override { return static_cast<size_t>(tensor(buffer).numel()); }
  bool on_device() const override { return !stream_.device().is_cpu(); }
  void request(Buffer buffer, size_t count) const override;
  void read(Buffer buffer, std::span<float> into) const override;
  void read_outcome(std::span<float> into) const override;
  void write(Buffer buffer, std::span<const float> values) override;
  void step_groups(std::span<const GroupStep> groups) override;
  void move_targets(std::span<const Range> ranges, float share) override;

  std::unique_ptr<Program> compile(const Record& record, const Encoder& encoder) override;
  void lend(std::span<const float> weights) override;

  // The rest is for its programs.

  /// Throws unless it has the weights as far as `end`.
  const TorchModel& model(At at, size_t end = 0) const;
  const ModelSpec& spec() const { return spec_; }
  const at::Tensor& tensor(Buffer buffer) const { return buffers_[static_cast<size_t>(buffer)]; }
  /// All work on the device is done under this. An actor may change threads between calls.
  c10::StreamGuard on_stream() const { return c10::StreamGuard(stream_); }
  /// Host data on the device, by way of pinned memory and without waiting.
  at::Tensor upload(const at::Tensor& host) const;
  /// The other way. It may be read after `wait`.
  at::Tensor download(const at::Tensor& tensor) const;
  void wait() const { stream_.synchronize(); }
  at::TensorOptions floats() const { return at::device(stream_.device()); }

 private:
  at::Tensor part(Buffer buffer, Range range) const;
  at::Tensor rows_of(Buffer buffer, const Table& table) const;
  void step_rows(const Table& table, const at::Tensor& scale, const kernels::AdamFactors& adam);

  const ModelSpec& spec_;
  c10::Stream stream_;
  std::array<at::Tensor, buffer_count> buffers_;
  mutable std::array<at::Tensor, buffer_count> requested_;
  size_t held_;                       ///< How many of the weights have been given.
  std::array<TorchModel, 3> models_;  ///< By `At`.
};

std::unique_ptr<Program> make_torch_program(TorchExecutor& executor, const Record& record,
                                            const Encoder& encoder);

std::shared_ptr<CustomModel> load_script_encoder(std::span<const std::byte> code);

}  // namespace troupe::graph
