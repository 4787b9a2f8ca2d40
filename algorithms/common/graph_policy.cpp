#include "algorithms/common/graph_policy.hpp"

#include "core/data/trajectory.hpp"
#include "core/graph/executor.hpp"
#include "core/graph/noise.hpp"

namespace troupe {
namespace {

using graph::Op;
using graph::Record;

/// A recorded graph that reads `Decisions`.
class ActingProgram {
 public:
  ActingProgram(graph::Executor& executor, const Record& record, const Encoder& encoder)
      : inputs_(record.inputs), noise_(record), program_(executor.compile(record, encoder)) {
    for (const Record::Input& input : inputs_) {
      const bool is_mask = input.name == column::mask && input.width == record.agent.mask_size();
      if (input.op == Op::column ? is_mask : input.name != column::next_observation) continue;
      fail("a policy sees only the observation and the mask, and not the column {}", in_quotes(input.name));
    }
  }

  void run(const Decisions& decisions, size_t rows, const Clock& clock, std::span<float* const> outputs) {
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const Op op = inputs_[i].op;
      program_->bind(i, op == Op::column  ? graph::Source{decisions.masks.data(), DType::u8, rows}
                        : op == Op::state ? graph::Source{decisions.states.data(), DType::f32, rows}
                                          : graph::Source{decisions.observations.data(), DType::u8, rows});
    }
    const auto stream = [&](size_t row) -> Rng& { return *decisions.streams[row]; };
    program_->run({.rows = rows, .clock = clock, .noise = noise_.draw(rows, stream)});
    program_->read(outputs);
  }

 private:
  std::vector<Record::Input> inputs_;
  graph::Noise noise_;
  std::unique_ptr<graph::Program> program_;
};

class GraphPolicy final : public Policy {
 public:
  GraphPolicy(const PolicyContext& context, Acting functions)
      : Policy(context, Observations::raw),
        acting_(std::move(functions)),
        executor_(graph::make_executor({.model = spec().model, .backend = spec().backend})),
        agents_{spec().agent, spec().agent} {
    agents_[0].masked = false;
    agents_[1].masked = true;
    acting(spec().agent.masked);
  }

  std::vector<std::string> extra_columns() const override { return extras_; }
  void log(Metrics& metrics) const override { acting_.log(clock(), metrics); }

 private:
  /// A caller may give a mask to a policy that was trained without.
  ActingProgram& acting(bool masked) {
    std::optional<ActingProgram>& program = act_[masked ? 1 : 0];
    if (!program) program.emplace(*executor_, record_acting(agents_[masked ? 1 : 0]), encoder());
    return *program;
  }

  /// Its outputs are the action, any extra columns as one, and any next state.
  Record record_acting(const AgentSpec& agent) {
    const ModelSpec& model = spec().model;
    Record record(model, agent, Record::Phase::acting);
    Graph g(record);
    const Value action = acting_.act(g);
    if (action.width() != spec().agent.action.size())
      fail("act gave an action of width {} for {}", action.width(), spec().agent.action.describe());

    std::vector<Value> extras;
    extras_.clear();
    for (const auto& [name, id] : std::exchange(record.outputs, {})) {
      if (record[id].width != 1)
        fail("the column {} of act has width {}, not 1", in_quotes(name), record[id].width);
      extras_.push_back(name);
      extras.emplace_back(record, id);
    }
    record.defined.clear();
    g.define(column::action, action);
    if (!extras.empty()) g.define("extras", concatenate(extras));
    if (model.trunk().lstm > 0) {
      const graph::Id call = g.features(g.observation()).id();
      const Value state =
          record.add({.op = Op::next_state, .width = model.trunk().state_size(), .inputs = {call}});
      record.outputs.push_back({column::state, state.id()});
    }
    return record;
  }

  void load_parameters(std::span<const float> parameters) override { executor_->lend(parameters); }

  void choose(const float* /*inputs*/, Decisions& decisions) override {
    std::array<float*, 3> outputs{decisions.actions.data()};
    size_t count = 1;
    if (!extras_.empty()) outputs[count++] = decisions.extras.data();
    if (!decisions.next_states.empty()) outputs[count++] = decisions.next_states.data();
    acting(!decisions.masks.empty()).run(decisions, decisions.rows, clock(), std::span(outputs).first(count));
  }

  Batch explain_inputs(const float* /*inputs*/, Decisions& decisions) override {
    if (!explain_) {
      Record record(spec().model, spec().agent, Record::Phase::acting);
      Graph g(record);
      acting_.explain(g);
      for (const auto& [name, id] : record.outputs) explained_.emplace_back(name, record[id].width);
      explain_.emplace(*executor_, record, encoder());
    }
    Batch explanation;
    if (explained_.empty()) return explanation;
    whole_parameters();
    std::vector<float*> outputs;
    outputs.reserve(explained_.size());
    for (const auto& [name, width] : explained_)
      outputs.push_back(explanation.add<float>(name, width == 1 ? Shape() : Shape{width}).data());
    explain_->run(decisions, 1, clock(), outputs);
    return explanation;
  }

  Acting acting_;
  std::vector<std::string> extras_;
  std::unique_ptr<graph::Executor> executor_;
  std::array<AgentSpec, 2> agents_;  ///< Without masks, and with.
  std::array<std::optional<ActingProgram>, 2> act_;
  std::optional<ActingProgram> explain_;
  std::vector<std::pair<std::string, size_t>> explained_;  ///< Names and widths.
};

}  // namespace

std::unique_ptr<Policy> make_graph_policy(const PolicyContext& context, Acting acting) {
  return std::make_unique<GraphPolicy>(context, std::move(acting));
}

}  // namespace troupe
