#include "core/learner/graph_policy.hpp"

#include <troupe/layers.hpp>

#include "core/backends/executor.hpp"
#include "core/data/trajectory.hpp"

namespace troupe {
namespace {

using graph::Op;
using graph::Record;

/// Runs a record on `Decisions`.
class ActingProgram {
 public:
  ActingProgram(graph::Executor& executor, const Record& record, const AgentSpec& agent,
                const Encoder& encoder, bool is_given_actions = false)
      : observed_(agent.observation.stored_dtype()), program_(executor.compile(record, encoder)) {
    for (const Record::Input& input : program_->inputs) {
      const auto number = record.by_worker.find(input.name);
      by_worker_.push_back({number == record.by_worker.end() ? nullptr : number->second, {}});
      const bool is_mask = input.name == column::mask && input.width == agent.mask_size();
      if (input.op == Op::column
              ? is_mask || (is_given_actions && input.name == column::action) || by_worker_.back().number
              : input.name != column::next_observation)
        continue;
      fail("a policy sees only the observation and the mask, and not the column {}", in_quotes(input.name));
    }
  }

  void run(const Decisions& decisions, size_t rows, const Clock& clock, WorkerRank own,
           std::span<float* const> outputs) {
    for (size_t i = 0; i < by_worker_.size(); ++i) {
      const Op op = program_->inputs[i].op;
      program_->bind(i, by_worker_[i].number ? by_worker_[i].look_up(decisions, rows, clock, own)
                        : program_->inputs[i].name == column::action
                            ? graph::Source{decisions.actions.data(), DType::f32, rows}
                        : op == Op::column ? graph::Source{decisions.masks.data(), DType::u8, rows}
                        : op == Op::state  ? graph::Source{decisions.states.data(), DType::f32, rows}
                                           : graph::Source{decisions.observations.data(), observed_, rows});
    }
    const auto stream = [&](size_t row) -> Rng& { return *decisions.streams[row]; };
    program_->run({.rows = rows, .clock = clock, .noise = program_->noise.draw(rows, stream)});
    program_->read(outputs);
  }

 private:
  struct ByWorker {
    std::function<double(const Clock&, WorkerRank)> number;
    std::vector<float> values;

    graph::Source look_up(const Decisions& decisions, size_t rows, const Clock& clock, WorkerRank own) {
      values.resize(decisions.streams.size());
      const auto worker = [&](size_t row) {
        return decisions.workers.empty() ? own.index : decisions.workers[row];
      };
      for (size_t row = 0; row < rows; ++row) {
        const auto [index, count] = exploration_rank(worker(row), own.count);
        values[row] = row > 0 && worker(row) == worker(row - 1)
                          ? values[row - 1]
                          : static_cast<float>(number(clock, {index, count}));
      }
      return {values.data(), DType::f32, rows};
    }
  };

  DType observed_;
  std::unique_ptr<graph::Program> program_;
  std::vector<ByWorker> by_worker_;  ///< By input; without a function for those that are something else.
};

/// It holds no model until it is given weights, which under central inference a worker's never is.
class GraphPolicy final : public Policy {
 public:
  GraphPolicy(const PolicyContext& context, Acting functions)
      : Policy(context, Observations::raw),
        acting_(std::move(functions)),
        rank_{context.worker, context.workers},
        device_(context.device),
        pool_(context.pool),
        agents_{spec().agent, spec().agent} {
    agents_[0].masked = false;
    agents_[1].masked = true;
    record_acting(spec().agent);
  }

  std::vector<std::string> extra_columns() const override { return extras_; }
  void log(Metrics& metrics) const override { acting_.log(rank_, clock(), metrics); }

 private:
  graph::Executor& executor() {
    if (!executor_) {
      executor_ = graph::make_executor({.model = spec().model,
                                        .backend = spec().backend_on(device_),
                                        .device = device_,
                                        .pool = pool_,
                                        .cuda = spec().cuda});
    }
    return *executor_;
  }

  /// A caller may give a mask to a policy that was trained without.
  ActingProgram& acting(bool masked) {
    std::optional<ActingProgram>& program = act_[masked ? 1 : 0];
    const AgentSpec& agent = agents_[masked ? 1 : 0];
    if (!program)
      program.emplace(executor(), record_acting(agent), agent, encoder(), acting_.is_given_actions);
    return *program;
  }

  /// Its outputs are the action, any extra columns as one, and any next state.
  Record record_acting(const AgentSpec& agent) {
    const ModelSpec& model = spec().model;
    Record record(Record::Phase::acting);
    Graph g(record, model, agent);
    const Value action = acting_.act(g, explores());
    if (action.width() != spec().agent.action.size())
      fail("act gave an action of width {} for {}", action.width(), spec().agent.action.describe());

    std::vector<Value> extras;
    extras_.clear();
    for (const auto& [name, id] : std::exchange(record.outputs, {})) {
      extras_.insert(extras_.end(), record[id].width, name);
      extras.push_back(flatten(Value(record, id)));
    }
    record.defined.clear();
    g.define(column::action, action);
    if (!extras.empty()) g.define("extras", concatenate(extras));
    define_next_state(g, record);
    return record;
  }

  void load_parameters(std::span<const float> parameters) override {
    acting(spec().agent.masked);
    executor().lend(parameters);
  }

  void choose(const float* /*inputs*/, Decisions& decisions) override {
    std::array<float*, 3> outputs{decisions.actions.data()};
    size_t count = 1;
    if (!extras_.empty()) outputs[count++] = decisions.extras.data();
    if (!decisions.next_states.empty()) outputs[count++] = decisions.next_states.data();
    acting(!decisions.masks.empty())
        .run(decisions, decisions.rows, clock(), rank_, std::span(outputs).first(count));
    if (!acting_.is_given_actions) check_choices(decisions);
  }

  /// The environment would be given another than is learnt from.
  void check_choices(const Decisions& decisions) const {
    const std::span<const size_t> choices = spec().agent.action.choices();
    for (size_t i = 0, flags = 0; i < choices.size(); flags += choices[i++]) {
      for (size_t row = 0; choices[i] > 0 && row < decisions.rows; ++row) {
        const float chosen = decisions.actions[row * choices.size() + i];
        if (chosen < 0 || chosen >= static_cast<float>(choices[i]) || chosen > std::floor(chosen))
          fail("act gave {}, where the choices are the whole numbers from 0 to {}", chosen, choices[i] - 1);
        const uint8_t* mask = decisions.mask(row);
        if (mask && !std::isnan(chosen) && mask[flags + static_cast<size_t>(chosen)] == 0)
          fail("act gave the choice {}, which the mask forbids", chosen);
      }
    }
  }

  Batch explain_inputs(const float* /*inputs*/, Decisions& decisions) override {
    if (!explain_) {
      Record record(Record::Phase::acting);
      Graph g(record, spec().model, spec().agent);
      acting_.explain(g);
      for (const auto& [name, id] : record.outputs) explained_.emplace_back(name, record[id].width);
      explain_.emplace(executor(), record, spec().agent, encoder());
    }
    Batch explanation;
    if (explained_.empty()) return explanation;
    whole_parameters();
    std::vector<float*> outputs;
    outputs.reserve(explained_.size());
    for (const auto& [name, width] : explained_)
      outputs.push_back(explanation.add<float>(name, width == 1 ? Shape() : Shape{width}).data());
    explain_->run(decisions, 1, clock(), rank_, outputs);
    return explanation;
  }

  Acting acting_;
  WorkerRank rank_;
  std::string device_;
  std::shared_ptr<ThreadPool> pool_;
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
