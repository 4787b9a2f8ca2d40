// The policy-gradient loss on libtorch. This is its definition; the fused one is tested against it.

#include "algorithms/policy_gradient/actor_critic.hpp"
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
  explicit TorchLoss(const LearnerContext& context) : parts_(context.spec), parameters_(context, layout()) {}

  Parameters& parameters() override { return parameters_; }

  void values(const float* inputs, std::span<float> into) override {
    const at::Tensor x = parameters_.upload(borrow(inputs, into.size(), parts_.policy.inputs()));
    borrow(into).copy_(parameters_.fixed_model().mlp(parts_.value_network(), x).select(1, -1));
  }

  void gradients(const PolicyMinibatch& minibatch, const PolicyLossWeights& weights) override {
    const at::AutoGradMode with_gradients(true);
    const TorchModel& model = parameters_.model();
    const at::Tensor inputs =
        parameters_.upload(borrow(minibatch.inputs.data(), minibatch.rows, parts_.policy.inputs()));
    const at::Tensor numbers = parameters_.upload(borrow_transposed(minibatch.numbers));
    const at::Tensor advantage = numbers.select(1, PolicyMinibatch::advantage);
    const auto mean = [&](const at::Tensor& per_row) { return per_row.sum() * weights.scale; };

    const at::Tensor outputs = model.mlp(parts_.policy, inputs);
    const at::Tensor value = (parts_.critic ? model.mlp(*parts_.critic, inputs) : outputs).select(1, -1);
    const auto [log_prob, entropy] = likelihood(outputs, minibatch);
    const at::Tensor log_ratio = log_prob - numbers.select(1, PolicyMinibatch::old_log_prob);
    const at::Tensor ratio = log_ratio.clamp_max(80).exp();

    const bool clips = weights.clip > 0;
    const at::Tensor gain =
        clips ? at::minimum(ratio * advantage, ratio.clamp(1 - weights.clip, 1 + weights.clip) * advantage)
              : log_prob * advantage;
    const at::Tensor policy_loss = -mean(gain);
    const at::Tensor value_loss = mean((value - numbers.select(1, PolicyMinibatch::value_target)).square());
    const at::Tensor mean_entropy = mean(entropy);
    const at::Tensor loss = policy_loss + weights.value * value_loss - weights.entropy * mean_entropy;

    const at::Tensor change = ratio.detach() - 1;
    const at::Tensor clipped = (change.abs() > (clips ? weights.clip : INFINITY)).to(at::kFloat);
    parameters_.backward(
        loss, {policy_loss, value_loss, mean_entropy, mean(change - log_ratio.detach()), mean(clipped)});
  }

 private:
  Likelihood likelihood(const at::Tensor& outputs, const PolicyMinibatch& minibatch) const {
    const at::Tensor actions = parameters_.upload(borrow_transposed(minibatch.actions));
    at::Tensor scores = outputs.narrow(1, 0, static_cast<int64_t>(parts_.distribution_outputs));
    if (parts_.log_std) return gaussian(scores, parameters_.model().tensor(parts_.log_std->name), actions);
    if (minibatch.mask_bias.rows() > 0)
      scores = scores + parameters_.upload(borrow_transposed(minibatch.mask_bias));
    return categorical(scores, parts_.action.choices(), actions);
  }

  ActorCritic parts_;
  TorchParameters parameters_;
};

}  // namespace

std::unique_ptr<PolicyGradientLoss> make_torch_policy_loss(const LearnerContext& context) {
  return std::make_unique<TorchLoss>(context);
}

}  // namespace troupe
