#pragma once

#include <any>
#include <memory>
#include <span>

#include "core/backends/devices.hpp"
#include "core/backends/noise.hpp"
#include "core/backends/parameter_store.hpp"
#include "core/graph/record.hpp"
#include "core/kernels/matrix.hpp"
#include "core/model/encoder.hpp"
#include "core/model/model_spec.hpp"

namespace troupe {
class ThreadPool;
}

namespace troupe::graph {

/// The rows of one of a program's inputs, one after another in host memory.
struct Source {
  const void* data = nullptr;
  DType type = DType::f32;
  size_t rows = 0;
  /// Where an executor keeps the rows on its device. Programs that are given the same place upload them once
  /// between them, and while it is full they need no `data`.
  std::any* resident = nullptr;
};

/// The batch's column for this input. Throws, naming it, if that is missing or has another width.
Source source_in(const Batch& batch, const Record::Input& input, const Space& observation);

/// What changes from one run of a program to the next.
struct Feed {
  size_t rows = 0;
  const uint32_t* picked = nullptr;  ///< Which rows of the sources; null for the first ones.
  /// For a recurrent model, as in `fused::Pass`. If it is empty, each row is a sequence.
  std::span<const size_t> sequences_by_step = {};
  Clock clock = {};
  float weight = 0;                        ///< Of one row in a mean, so that the learners' sums add up to it.
  const kernels::Matrix* noise = nullptr;  ///< [columns, rows].
  /// In its place: each row draws from `Rng(key + row)`, by its number in the sources. So it gets the same
  /// noise whichever learner has it, and a device can make it.
  std::optional<uint64_t> noise_key = {};
  size_t first_error = 0;  ///< Where these rows start in the whole minibatch.
  /// Weights that take no step in this update. Their gradient may be left as it was.
  std::span<const ParameterStore::Range> resting = {};

  /// That of row `i`, under a `noise_key`.
  Rng stream(size_t i) const { return Rng(noise_key.value_or(0) + (picked ? picked[i] : i)); }
};

/// A `Record` that is ready to run.
class Program {
 public:
  explicit Program(const Record& record) : inputs(record.inputs), noise(record) {}
  virtual ~Program() = default;

  /// Gives it the record's input `index`. The memory must stay as it is until that is bound again.
  virtual void bind(size_t index, const Source& source) = 0;
  /// If there is a loss, this replaces the executor's gradient and results. It does not wait for the device.
  virtual void run(const Feed& feed) = 0;
  /// Copies each of the last run's outputs to the host as [rows, width], with one wait.
  virtual void read(std::span<float* const> outputs) = 0;
  /// One of those outputs as an input for the executor's other programs, without waiting. If the run picked
  /// its rows, `others` has those that it left out. It lasts until it is asked for again.
  virtual Source output(size_t index, const Source* others = nullptr) = 0;

  const std::vector<Record::Input> inputs;
  Noise noise;

 protected:
  /// For one that takes its noise from the host.
  const kernels::Matrix* noise_for(const Feed& feed);
};

struct ExecutorSpec {
  const ModelSpec& model;
  Backend backend = Backend::fused;
  /// With 0 it only acts, and has no buffers. Otherwise the reports, the errors and the gradient's norm.
  size_t results = 0;
  bool has_targets = false;
  std::string device = "cpu";
  size_t threads = 1;                          ///< For libtorch.
  std::shared_ptr<ThreadPool> pool = nullptr;  ///< For the kernels.
  CudaSettings cuda = {};
};

/// The frames of a replay table, on a device.
class FrameStore {
 public:
  virtual ~FrameStore() = default;

  /// Takes a draw's `Draw::frames`.
  virtual void take(const Batch& frames) = 0;
  /// That draw's observations, or those that they led to.
  virtual Source observations(bool next) = 0;
};

/// Holds one model's parameters, and runs graphs on them.
class Executor : public ParameterStore {
 public:
  /// The executor and the encoder must outlive the program.
  virtual std::unique_ptr<Program> compile(const Record& record, const Encoder& encoder) = 0;
  /// For one that only acts: the start of the model's weights, which must last until the next call.
  virtual void lend(std::span<const float> weights) = 0;
  /// Null unless its device has room for them. The executor must outlive it.
  virtual std::unique_ptr<FrameStore> make_frame_store(size_t /*frames*/, size_t /*bytes*/) {
    return nullptr;
  }
};

std::unique_ptr<Executor> make_executor(const ExecutorSpec& spec);

}  // namespace troupe::graph
