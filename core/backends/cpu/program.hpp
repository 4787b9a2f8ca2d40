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
  /// Programs with workspaces of their own may run at once, while the executor's weights and networks stay as
  /// they are.
  FusedProgram(FusedExecutor& executor, const Record& record, const Encoder& encoder,
               std::span<fused::Workspace, 2> workspaces);

  void bind(size_t index, const Source& source) override { sources_[index] = source; }
  void run(const Feed& feed) override;
  void read(std::span<float* const> outputs) override;
  Source output(size_t index, const Source* others) override;

 private:
  /// Works on `rows` rows from `first`.
  using Step = std::function<void(size_t first, size_t rows)>;

  struct Stage {
    std::vector<Step> before;
    std::vector<Step> each_tile;
  };

  /// A network's forward pass, and the backward pass that may follow it.
  struct Call {
    std::vector<fused::Pass> passes;  ///< One, or in a staged loss one for each tile.
    fused::Use use;
    const fused::Plan* plan = nullptr;
    std::optional<Id> next_state;
    std::vector<Id> parts;  ///< The gradients that are wanted at its inputs.
    bool adds = false;      ///< Whether an earlier call has written the network's gradient.
    std::vector<ParameterStore::Range> served;  ///< The weights whose gradient needs the backward pass.
  };

  void copy_output(size_t index, float* to);
  void plan_calls();
  void find_served();
  /// Then every tile's forward pass may come before any backward pass.
  bool is_staged() const { return record_.loss && timetable_.stages.size() > 1; }
  bool rests(const Call& call) const;
  void make_steps();
  void add_steps(std::span<const Id> ids, std::vector<Step>& steps);
  void add_instructions(Id id, std::vector<kernels::Instruction>& instructions) const;
  Step uniform_step(Id id);
  Step row_step(Id id);
  Step batch_step(Id id);
  Step call_step(const Timetable::Level& level);
  void call(Id id, size_t first, size_t rows, size_t side, Tandem* tandem);
  void take_results(size_t first, size_t rows);

  FusedExecutor& executor_;
  const Encoder& encoder_;
  const ModelSpec& model_;
  std::span<fused::Workspace, 2> workspaces_;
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
};

}  // namespace troupe::graph
