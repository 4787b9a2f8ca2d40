#pragma once

#include <functional>
#include <map>

#include "core/backends/cpu/executor.hpp"
#include "core/backends/cpu/memory.hpp"

namespace troupe::graph {

/// A record, with its derivatives, as a list of steps over planned memory. A batch goes through in tiles that
/// stay in the cache. Nothing is allocated once it has seen its largest batch.
class FusedProgram final : public Program {
 public:
  /// Programs with runners of their own may run at once, while the executor's weights and networks stay as
  /// they are.
  FusedProgram(FusedExecutor& executor, const Record& record, const Encoder& encoder, fused::Runner& runner);

  void bind(size_t index, const Source& source) override { sources_[index] = source; }
  void run(const Feed& feed) override;
  void read(std::span<float* const> outputs) override;
  Source output(size_t index, const Source* others) override;

 private:
  using Step = std::function<void(const Rows&)>;

  struct Level {
    std::span<const Id> calls;
    std::vector<Step> arithmetic;
    size_t work = 0;  ///< That of the arithmetic, for one row.
  };

  struct Stage {
    std::vector<Step> before;
    std::vector<Level> levels;
  };

  struct Tile {
    size_t index = 0;
    Rows rows;
    std::optional<size_t> thread;  ///< The one that runs it alone. Without, the pool's threads share it.
    float* gradient = nullptr;
    bool adds = false;  ///< Whether earlier tiles are in that.
  };

  struct alignas(64) TileSpace {
    std::vector<fused::Call> calls;
    kernels::Matrix spare_gradients;
  };

  /// A network's forward pass, and the backward pass that may follow it.
  struct Call {
    std::vector<fused::Pass> passes;  ///< One for each tile that is under way.
    fused::Use use;
    const fused::Plan* plan = nullptr;
    std::optional<Id> next_state;
    std::vector<Id> parts;  ///< The gradients that are wanted at its inputs.
    bool adds = false;      ///< Whether an earlier call has written the network's gradient.
    std::vector<ParameterStore::Range> served;  ///< The weights whose gradient needs the backward pass.
  };

  // program.cpp
  void copy_output(size_t index, float* to);
  void plan_calls();
  void find_served();
  /// Then every tile's forward pass may come before any backward pass.
  bool is_staged() const { return record_.loss && timetable_.stages.size() > 1; }
  bool rests(const Call& call) const;
  /// Sets its pass up. Nothing for one that can be left out.
  std::optional<fused::Call> call_for(Id id, const Tile& tile);

  // tiles.cpp
  void draw_noise();
  /// The threads that take whole tiles, or 1 if they had better share each.
  size_t tile_threads() const;
  size_t tiles_in_leaf() const;
  Tile tile_at(size_t index, std::optional<size_t> thread) const;
  void run_tile(const Stage& stage, const Tile& tile);
  void sum_gradients(const Stage& stage, size_t threads);
  void take_totals(const Tile& tile);
  void give_totals();

  // steps.cpp
  void make_steps();
  void add_steps(std::span<const Id> ids, std::vector<Step>& steps);
  void add_instructions(Id id, std::vector<kernels::Instruction>& instructions) const;
  Step uniform_step(Id id);
  Step row_step(Id id);
  Step batch_step(Id id);

  FusedExecutor& executor_;
  const Encoder& encoder_;
  const ModelSpec& model_;
  fused::Runner& runner_;
  LaidOut graph_;
  const Record& record_ = graph_.record;
  Timetable timetable_;
  Memory memory_;
  std::map<Id, Call> calls_;
  std::vector<FusedExecutor::Loaded*> networks_;
  std::vector<ParameterStore::Range> unwritten_;  ///< The parts of the gradient that no network writes.
  std::vector<Stage> stages_;
  std::vector<Source> sources_;
  std::vector<std::vector<float>> outputs_;
  std::vector<float> picked_output_;
  Feed feed_;
  bool mixes_rows_ = false;
  size_t row_work_ = 0;    ///< That of the calls.
  size_t row_floats_ = 0;  ///< What they keep.

  size_t tile_rows_ = 0, tiles_ = 0;
  std::vector<TileSpace> tile_spaces_;  ///< By thread.
  fused::TreeSum gradient_sum_;
  kernels::Matrix totals_;  ///< Each tile's sums of the tensors' gradients, and then of the reports.
};

}  // namespace troupe::graph
