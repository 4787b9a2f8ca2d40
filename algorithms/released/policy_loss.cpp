// `PolicyGradientLoss` on an executor.

#include "algorithms/common/graph_learner.hpp"
#include "algorithms/released/released.hpp"
#include "core/graph/executor.hpp"

namespace troupe {
namespace {

using graph::Op;
using graph::Record;

class ExecutorLoss final : public PolicyGradientLoss, private Parameters {
 public:
  ExecutorLoss(const LearnerContext& context, Backend backend)
      : PolicyGradientLoss(context.spec),
        spec_(context.spec),
        whole_{0, spec_.model.size()},
        executor_(graph::make_executor({.model = spec_.model,
                                        .backend = backend,
                                        .results = layout_.result_count(),
                                        .device = context.device,
                                        .threads = context.threads,
                                        .tandem = context.tandem})),
        evaluation_(executor_->compile(record_evaluation(), context.encoder)),
        loss_(executor_->compile(record_loss(), context.encoder)) {}

  Parameters& parameters() override { return *this; }

  void evaluate(const PolicyMinibatch& minibatch, float* values, float* log_probs) override {
    run(*evaluation_, minibatch);
    unwanted_.resize(minibatch.rows);
    evaluation_->read(std::array{values, log_probs ? log_probs : unwanted_.data()});
  }

  void gradients(const PolicyMinibatch& minibatch, const PolicyLossWeights& weights) override {
    weights_ = weights;
    run(*loss_, minibatch);
  }

 private:
  Value encoded(Record& record) const {
    return record.input({column::observation, Encoder(spec_.agent.observation).width(), Op::vectors});
  }

  Record record_evaluation() const {
    Record record(spec_.model, spec_.agent, Record::Phase::preparing);
    Graph g(record);
    g.define("value", parts_.has_value() ? state_value(g, encoded(record)) : g.constant(0));
    g.define("likelihood", action_distribution(g, encoded(record)).log_prob(g.action()));
    return record;
  }

  Record record_loss() const {
    Record record(spec_.model, spec_.agent, Record::Phase::loss);
    Graph g(record);
    const auto given = [&](const float& weight) {
      return g.scheduled([&weight](const Clock&) { return weight; });
    };
    const ProductDistribution policy = action_distribution(g, encoded(record));
    const Value numbers = g.column("numbers", PolicyMinibatch::number_count);
    const Value advantage = slice(numbers, PolicyMinibatch::advantage);
    const Value log_prob = policy.log_prob(g.action());
    const Value log_ratio = log_prob - slice(numbers, PolicyMinibatch::old_log_prob);
    const Value ratio = exp(log_ratio);
    const Value clip = given(weights_.clip);
    const Value clipped = min(ratio * advantage, clamp(ratio, 1 - clip, 1 + clip) * advantage);
    const Value policy_loss = -mean(where(clip, clipped, log_prob * advantage));
    g.minimise(policy_loss - given(weights_.entropy) * mean(policy.entropy()));
    g.report("policy_loss", policy_loss);
    g.report("entropy", policy.entropy());
    if (parts_.has_value()) {
      const Value value_loss =
          mean(square(state_value(g, encoded(record)) - slice(numbers, PolicyMinibatch::value_target)));
      g.minimise(given(weights_.value) * value_loss);
      g.report("value_loss", value_loss);
      g.report("kl", ratio - 1 - log_ratio);
      g.report("clip_fraction", where(clip, abs(ratio - 1) > clip, 0));
    }
    report_model(record);
    return record;
  }

  void run(graph::Program& program, const PolicyMinibatch& minibatch) {
    const size_t rows = minibatch.rows;
    columns_.resize(std::max(columns_.size(), program.inputs.size()));
    for (size_t i = 0; i < program.inputs.size() && rows > 0; ++i) {
      const auto& [name, width, op, image] = program.inputs[i];
      if (op != Op::column) {
        program.bind(i, op == Op::state
                            ? graph::Source{minibatch.states.row(0), DType::f32, minibatch.states.rows()}
                            : graph::Source{minibatch.inputs.data(), DType::f32, rows});
        continue;
      }
      const bool is_mask = name == column::mask;
      const kernels::Matrix& from = is_mask                  ? minibatch.mask_bias
                                    : name == column::action ? minibatch.actions
                                                             : minibatch.numbers;
      columns_[i].resize(rows * width);
      for (size_t at = 0; at < rows * width; ++at) {
        const float value = from[at % width][at / width];
        columns_[i][at] = is_mask ? static_cast<float>(value == 0) : value;
      }
      program.bind(i, {columns_[i].data(), DType::f32, rows});
    }
    program.run({.rows = rows, .sequences_by_step = minibatch.sequences_by_step, .weight = weights_.scale});
  }

  bool on_device() const override { return executor_->on_device(); }
  void request(Buffer buffer, size_t count) const override { executor_->request(buffer, count); }
  size_t size(Buffer buffer) const override { return executor_->size(buffer); }
  void read(Buffer buffer, std::span<float> into) const override { executor_->read(buffer, into); }
  void read_outcome(std::span<float> into) const override { executor_->read_outcome(into); }
  void write(Buffer buffer, std::span<const float> values) override { executor_->write(buffer, values); }
  void step(const kernels::AdamFactors& adam, float max_norm) override {
    executor_->step_groups(std::array{GroupStep{{&whole_, 1}, adam, max_norm}});
  }
  void blend_targets(float /*share*/) override { fail("the policy-gradient loss has no target networks"); }

  const PolicySpec& spec_;
  Range whole_;
  PolicyLossWeights weights_;
  std::unique_ptr<graph::Executor> executor_;
  std::unique_ptr<graph::Program> evaluation_;
  std::unique_ptr<graph::Program> loss_;
  std::vector<std::vector<float>> columns_;
  std::vector<float> unwanted_;
};

}  // namespace

PolicyGradientLoss::PolicyGradientLoss(const PolicySpec& spec) : parts_(spec) {
  std::vector<std::string> names{"policy_loss", "entropy", "value_loss", "kl", "clip_fraction"};
  if (!parts_.has_value()) names.resize(2);
  layout_ = LossLayout(spec.model, std::move(names));
}

std::unique_ptr<PolicyGradientLoss> make_torch_policy_loss(const LearnerContext& context) {
  return std::make_unique<ExecutorLoss>(context, Backend::torch);
}

std::unique_ptr<PolicyGradientLoss> make_fused_policy_loss(const LearnerContext& context) {
  return std::make_unique<ExecutorLoss>(context, Backend::fused);
}

std::unique_ptr<PolicyGradientLoss> make_policy_loss(const LearnerContext& context) {
  return std::make_unique<ExecutorLoss>(context, context.spec.backend);
}

}  // namespace troupe
