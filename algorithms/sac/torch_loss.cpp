// SAC's and CQL's loss on libtorch. This is its definition; the fused one is tested against it.

#include "algorithms/sac/loss.hpp"
#include "algorithms/torch/torch_parameters.hpp"
#include "core/kernels/losses.hpp"
#include "core/kernels/squashing.hpp"

namespace troupe {
namespace {

/// The policy at some observations. Actions are [rows, draws, actions], and the rest [rows, draws].
struct SquashedGaussian {
  explicit SquashedGaussian(const at::Tensor& outputs)
      : mean(outputs.chunk(2, 1)[0].unsqueeze(1)),
        log_std(outputs.chunk(2, 1)[1].unsqueeze(1).clamp(kernels::least_log_std, kernels::most_log_std)) {}

  std::pair<at::Tensor, at::Tensor> draw(const at::Tensor& noise) const {
    const at::Tensor u = mean + log_std.exp() * noise;
    return {u.tanh(), log_prob(u, noise)};
  }

  at::Tensor log_prob_of(const at::Tensor& action) const {
    const at::Tensor u = action.clamp(-widest_action, widest_action).atanh();
    return log_prob(u, (u - mean) * (-log_std).exp());
  }

  at::Tensor log_prob(const at::Tensor& u, const at::Tensor& noise) const {
    const at::Tensor log_slope = 2 * (std::numbers::ln2 - u - at::softplus(-2 * u));
    return (-0.5 * noise.square() - log_std - kernels::half_log_two_pi - log_slope).sum(2);
  }

  at::Tensor mean;
  at::Tensor log_std;
};

class TorchLoss final : public SoftLoss {
 public:
  TorchLoss(const LearnerContext& context, const ReplayPlan& replay, const SoftLossOptions& options)
      : SoftLoss(context.spec, replay, options),
        inputs_(context.spec.model.trunk().inputs),
        parameters_(context, layout_) {}

  Parameters& parameters() override { return parameters_; }

  void gradients(const Transitions& minibatch, const ActionNoise& given_noise, bool cloning) override {
    const size_t rows = minibatch.rows;
    if (rows == 0) return parameters_.skip();
    const at::AutoGradMode with_gradients(true);
    const TorchModel& model = parameters_.model();
    const TorchModel& fixed = parameters_.fixed_model();
    const TorchModel& targets = parameters_.target_model();
    const auto upload = [&](const float* values, size_t width) {
      return parameters_.upload(borrow(values, rows, width));
    };
    const auto draws = [&](const float* values, size_t count) {
      return upload(values, count * parts_.actions).unflatten(1, {static_cast<int64_t>(count), -1});
    };
    const auto mean = [&](const at::Tensor& per_row) { return per_row.sum() * minibatch.scale; };
    const at::Tensor noise = draws(given_noise.values, given_noise.slots);
    const at::Tensor recorded = draws(minibatch.action, 1);
    const at::Tensor next_inputs = upload(minibatch.next_inputs.data(), inputs_);
    const at::Tensor temperature = fixed.tensor("log_temperature").exp();

    // The critics.
    const SquashedGaussian next_policy(fixed.mlp(parts_.policy, fixed.trunk(next_inputs).features));
    const auto [next_action, next_log_prob] = next_policy.draw(noise.narrow(1, ActionNoise::next, 1));
    at::Tensor next_value = critics(targets, targets.trunk(next_inputs).features, next_action).amin(0);
    if (options_.entropy_in_target) next_value = next_value - temperature * next_log_prob;
    const at::Tensor target = upload(minibatch.reward, 1) + upload(minibatch.discount, 1) * next_value;
    const TorchModel::Trunk trunk = model.trunk(upload(minibatch.inputs.data(), inputs_));
    const at::Tensor q = critics(model, trunk.features, recorded);
    at::Tensor squares = 0.5 * (q - target).square();
    if (minibatch.weight) squares = squares * upload(minibatch.weight, 1);
    const at::Tensor q_loss = mean(squares);

    // The actor. Its loss passes through the critics at fixed weights, so they get no gradient from it.
    const at::Tensor features = trunk.features.detach();
    const at::Tensor outputs = model.mlp(parts_.policy, features);
    const SquashedGaussian policy(outputs);
    const auto [action, log_prob] = policy.draw(noise.narrow(1, ActionNoise::here, 1));
    const at::Tensor worth =
        cloning ? policy.log_prob_of(recorded) : critics(fixed, features, action).amin(0);
    const at::Tensor policy_loss = mean(temperature * log_prob - worth);
    const at::Tensor temperature_loss =
        -mean(model.tensor("log_temperature") * (log_prob.detach() + target_entropy_));

    at::Tensor loss = q_loss + policy_loss + temperature_loss;
    const at::Tensor share = at::full({}, static_cast<float>(rows) * minibatch.scale, temperature.options());
    std::vector<at::Tensor> metrics{q_loss, mean(q) / 2, policy_loss, -mean(log_prob),
                                    temperature.sum() * share};

    if (const auto& conservatism = options_.conservatism) {
      const at::Tensor gap =
          mean(soft_maximum(trunk.features, SquashedGaussian(outputs.detach()), next_policy, noise) - q);
      at::Tensor weight = at::full({}, conservatism->weight, gap.options());
      if (log_multiplier_) {
        const at::Tensor log_multiplier = model.tensor(log_multiplier_->name).sum();
        const at::Tensor held = log_multiplier.detach().clamp_max(most_log_multiplier);
        weight = weight * held.exp();
        loss = loss - log_multiplier * (gap.detach() / 2 - *conservatism->target_gap * share) +
               (log_multiplier - held).square() * share / 2;
      }
      loss = loss + weight * gap;
      metrics.insert(metrics.end(), {gap / 2, weight * share});
    }
    parameters_.backward(loss, metrics, {trunk, outputs, minibatch.scale},
                         minibatch.weight ? (q.detach() - target).abs().mean(0).view(-1) : at::Tensor(),
                         minibatch.first);
  }

 private:
  /// Both critics' values of [rows, draws, actions], as [2, rows, draws].
  at::Tensor critics(const TorchModel& model, const at::Tensor& features, const at::Tensor& actions) const {
    const at::Tensor inputs = at::cat({features.unsqueeze(1).expand({-1, actions.size(1), -1}), actions}, 2);
    return at::stack({model.mlp(*parts_.critics[0], inputs), model.mlp(*parts_.critics[1], inputs)})
        .squeeze(3);
  }

  /// The log of the integral of exp(Q) over actions, by importance sampling, as [2, rows, 1].
  at::Tensor soft_maximum(const at::Tensor& features, const SquashedGaussian& here,
                          const SquashedGaussian& next, const at::Tensor& noise) const {
    const std::vector<at::Tensor> kinds = noise.slice(1, ActionNoise::uniform).chunk(3, 1);
    const auto [here_actions, here_log_probs] = here.draw(kinds[1]);
    const auto [next_actions, next_log_probs] = next.draw(kinds[2]);
    const at::Tensor uniform_log_probs =
        at::full_like(here_log_probs, -std::numbers::ln2 * static_cast<double>(parts_.actions));
    const at::Tensor q =
        critics(parameters_.model(), features, at::cat({kinds[0], here_actions, next_actions}, 1));
    const at::Tensor terms = q - at::cat({uniform_log_probs, here_log_probs, next_log_probs}, 1);
    return terms.logsumexp(2, /*keepdim=*/true) - std::log(static_cast<double>(terms.size(2)));
  }

  size_t inputs_;
  TorchParameters parameters_;
};

}  // namespace

std::unique_ptr<SoftLoss> make_torch_soft_loss(const LearnerContext& context, const ReplayPlan& replay,
                                               const SoftLossOptions& options) {
  return std::make_unique<TorchLoss>(context, replay, options);
}

}  // namespace troupe
