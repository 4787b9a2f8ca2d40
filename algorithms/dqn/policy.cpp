#include "algorithms/dqn/policy.hpp"

#include "algorithms/common/network.hpp"
#include "algorithms/dqn/loss.hpp"
#include "core/kernels/choices.hpp"

namespace troupe {
namespace {

class EpsilonGreedyPolicy final : public Policy {
 public:
  EpsilonGreedyPolicy(const PolicyContext& context, std::function<double(const Clock&)> epsilon)
      : Policy(context),
        epsilon_(std::move(epsilon)),
        networks_(spec()),
        q_(make_network(spec(), networks_.q.name)) {}

  void log(Metrics& metrics) const override {
    metrics.mean("epsilon", epsilon_(clock()));
    metrics.max("epsilon_max", epsilon_(clock()));
  }

 private:
  void load_parameters(std::span<const float> parameters) override {
    q_->load(parameters);
    value_.reset();
  }

  void choose(const float* inputs, Decisions& decisions) override {
    q_->forward(inputs, decisions, outputs_);
    const double epsilon = epsilon_(clock());
    for (size_t row = 0; row < decisions.rows; ++row) {
      const Scores scores{
          .outputs = outputs_, .row = row, .count = outputs_.rows(), .mask = decisions.mask(row)};
      const bool at_random = explores() && decisions.streams[row]->uniform() < epsilon;
      decisions.actions[row] =
          static_cast<float>(at_random ? scores.any(*decisions.streams[row]) : scores.best());
    }
  }

  Batch explain_inputs(const float* inputs, Decisions& decisions) override {
    q_->forward(inputs, decisions, outputs_);
    float shift = 0;
    if (networks_.value) {
      if (!value_) {
        value_ = make_network(spec(), networks_.value->name);
        value_->load(whole_parameters());
      }
      Matrix value;
      value_->forward(inputs, decisions, value);
      shift = value[0][0] - mean_output(outputs_, 0);
    }
    Batch explanation;
    const auto q = explanation.add<float>("q", {outputs_.rows()});
    for (size_t j = 0; j < q.size(); ++j) q[j] = outputs_[j][0] + shift;
    return explanation;
  }

  std::function<double(const Clock&)> epsilon_;
  QNetworks networks_;
  std::unique_ptr<Network> q_, value_;
  Matrix outputs_;
};

}  // namespace

std::unique_ptr<Policy> make_epsilon_greedy_policy(const PolicyContext& context,
                                                   std::function<double(const Clock&)> epsilon) {
  return std::make_unique<EpsilonGreedyPolicy>(context, std::move(epsilon));
}

}  // namespace troupe
