// The policy-gradient loss on libtorch. This is its definition; the fused one is tested against it.

#include "algorithms/policy_gradient/loss.hpp"
#include "algorithms/torch/torch_parameters.hpp"
#include "core/kernels/losses.hpp"

namespace troupe {
namespace {

/// Each is [rows].
struct Likelihood {
  at::Tensor log_prob;
  at::Tensor entropy;
};

Likelihood gaussian(const at::Tensor& mean, const at::Tensor& log_std, const at::Tensor& actions) {
  const at::Tensor z = (actions - mean) * (-log_std).exp();
  const at::Tensor normaliser = (log_std + kernels::half_log_two_pi).expand_as(z);
  return {-(0.5 * z.square() + normaliser).sum(1), (normaliser + 0.5).sum(1)};
}

Likelihood categorical(const at::Tensor& logits, std::span<const size_t> choices, const at::Tensor& actions) {
  std::vector<at::Tensor> log_probs;
  std::vector<at::Tensor> entropies;
  for (const at::Tensor& group :
       logits.split_with_sizes(std::vector<int64_t>(choices.begin(), choices.end()), 1)) {
    const at::Tensor normalised = group.log_softmax(1);
    log_probs.push_back(normalised.gather(1, actions.narrow(1, std::ssize(log_probs), 1).to(at::kLong)));
    entropies.push_back(-(normalised.exp() * normalised).sum(1, /*keepdim=*/true));
  }
  return {at::cat(log_probs, 1).sum(1), at::cat(entropies, 1).sum(1)};
}

class TorchLoss final : public PolicyGradientLoss {
 public:
  explicit TorchLoss(const LearnerContext& context)
      : PolicyGradientLoss(context.spec), trunk_(context.spec.model.trunk()), parameters_(context, layout_) {}

  Parameters& parameters() override { return parameters_; }

  void evaluate(const PolicyMinibatch& minibatch, float* values, float* log_probs) override {
    const at::AutoGradMode with_gradients(minibatch.evaluated_once);
    Forward pass = forward(minibatch, minibatch.evaluated_once || log_probs);
    const auto fetch = [&](float* to, const at::Tensor& from) {
      borrow({to, minibatch.rows}).copy_(from.detach());
    };
    fetch(values, pass.value);
    if (log_probs) fetch(log_probs, pass.likelihood.log_prob);
    kept_ = minibatch.evaluated_once ? std::move(pass) : Forward();
  }

  void gradients(const PolicyMinibatch& minibatch, const PolicyLossWeights& weights) override {
    if (minibatch.rows == 0) return parameters_.skip();
    const at::AutoGradMode with_gradients(true);
    const at::Tensor numbers = parameters_.upload(borrow_transposed(minibatch.numbers));
    const at::Tensor advantage = numbers.select(1, PolicyMinibatch::advantage);
    const auto mean = [&](const at::Tensor& per_row) { return per_row.sum() * weights.scale; };

    const Forward pass = minibatch.evaluated_once ? std::exchange(kept_, {}) : forward(minibatch, true);
    const auto& [log_prob, entropy] = pass.likelihood;
    const at::Tensor log_ratio = log_prob - numbers.select(1, PolicyMinibatch::old_log_prob);
    const at::Tensor ratio = log_ratio.clamp_max(80).exp();

    const bool clips = weights.clip > 0;
    const at::Tensor gain =
        clips ? at::minimum(ratio * advantage, ratio.clamp(1 - weights.clip, 1 + weights.clip) * advantage)
              : log_prob * advantage;
    std::vector<at::Tensor> metrics{-mean(gain), mean(entropy)};
    at::Tensor loss = metrics[0] - weights.entropy * metrics[1];
    if (parts_.has_value()) {
      const at::Tensor error = pass.value - numbers.select(1, PolicyMinibatch::value_target);
      const at::Tensor value_loss = mean(error.square());
      loss = loss + weights.value * value_loss;
      const at::Tensor change = ratio.detach() - 1;
      const at::Tensor clipped = (change.abs() > (clips ? weights.clip : INFINITY)).to(at::kFloat);
      metrics.insert(metrics.end(), {value_loss, mean(change - log_ratio.detach()), mean(clipped)});
    }
    parameters_.backward(loss, metrics, {pass.trunk, pass.outputs, weights.scale});
  }

 private:
  struct Forward {
    TorchModel::Trunk trunk;
    at::Tensor outputs;  ///< The policy network's.
    Likelihood likelihood;
    at::Tensor value;
  };

  Forward forward(const PolicyMinibatch& minibatch, bool with_policy) const {
    const TorchModel& model = parameters_.model();
    Forward pass{.trunk = run_trunk(minibatch), .outputs = {}, .likelihood = {}, .value = {}};
    if (with_policy || !parts_.critic) pass.outputs = model.mlp(parts_.policy, pass.trunk.features);
    if (with_policy) pass.likelihood = likelihood(pass.outputs, minibatch);
    if (parts_.has_value())
      pass.value =
          (parts_.critic ? model.mlp(*parts_.critic, pass.trunk.features) : pass.outputs).select(1, -1);
    return pass;
  }

  TorchModel::Trunk run_trunk(const PolicyMinibatch& minibatch) const {
    const at::Tensor inputs =
        parameters_.upload(borrow(minibatch.inputs.data(), minibatch.rows, trunk_.inputs));
    if (trunk_.lstm == 0) return parameters_.model().trunk(inputs);
    const at::Tensor states =
        borrow(minibatch.states.view<float>().data(), minibatch.states.rows(), trunk_.state_size());
    return parameters_.model().trunk(inputs, parameters_.upload(states), minibatch.sequences_by_step);
  }

  Likelihood likelihood(const at::Tensor& outputs, const PolicyMinibatch& minibatch) const {
    const at::Tensor actions = parameters_.upload(borrow_transposed(minibatch.actions));
    at::Tensor scores = outputs.narrow(1, 0, static_cast<int64_t>(parts_.distribution_outputs));
    if (parts_.log_std) return gaussian(scores, parameters_.model().tensor(parts_.log_std->name), actions);
    if (minibatch.mask_bias.rows() > 0)
      scores = scores + parameters_.upload(borrow_transposed(minibatch.mask_bias));
    return categorical(scores, parts_.action.choices(), actions);
  }

  const TrunkSpec& trunk_;
  TorchParameters parameters_;
  Forward kept_;  ///< From `evaluate`, for the next `gradients`.
};

}  // namespace

std::unique_ptr<PolicyGradientLoss> make_torch_policy_loss(const LearnerContext& context) {
  return std::make_unique<TorchLoss>(context);
}

}  // namespace troupe
