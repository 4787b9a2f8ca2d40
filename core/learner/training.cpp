#include "core/learner/training.hpp"

#include "core/model/model_spec.hpp"

namespace troupe {

void OptimiserOptions::declare(Options& o) {
  o.add("algorithm.learning_rate", &learning_rate, "Adam's learning rate.").within(0, 10);
  o.add("algorithm.max_gradient_norm", &max_gradient_norm, "Clip the gradient to this global norm.")
      .above(0)
      .or_infinite();
  o.add("algorithm.adam_epsilon", &adam_epsilon, "Added to the root of Adam's second moment.")
      .within(1e-12, 1);
  o.offer(Option("algorithm.adam_beta1", &adam_beta1, "How much of its first moment Adam keeps in a step.")
              .within(0, 0.99999));
  o.offer(Option("algorithm.adam_beta2", &adam_beta2, "Likewise of its second moment.").within(0, 0.99999));
  o.offer(Option("algorithm.weight_decay", &weight_decay,
                 "AdamW: each step shrinks the weights by this times the learning rate. Biases, norms' "
                 "scales, deviations and temperatures are left alone.")
              .within(0, 100));
}

void TargetOptions::declare(Options& o) {
  o.add("algorithm.target_period", &period, "Env steps between updates of the target networks.").at_least(1);
  o.add("algorithm.target_tau", &tau, "The Polyak coefficient of each target update; 1 is a hard copy.")
      .above(0, 1);
}

Option& CriticTraining::declare(Options& o) {
  o.add("algorithm.critic_warmup_steps", &warmup_steps,
        "For this many env steps only the critic learns, and over as many again the policy's learning rate "
        "rises from 0. A run sets it when `from` brings a policy without a critic.")
      .within(0, 1e15);
  return o
      .add("algorithm.critic_learning_rate", &learning_rate,
           "The learning rate of the critic, whose gradient is then clipped on its own. Without it, "
           "`learning_rate`.")
      .within(0, 10);
}

std::vector<ParameterGroup> CriticTraining::split(const ParameterGroup& whole,
                                                  std::vector<std::string> critics) const {
  std::vector groups{whole};
  // Where one network is both, there is nothing to wait for.
  const int64_t held = critics.empty() ? 0 : warmup_steps;
  if (warmup_steps > 0) groups[0].rate_share = Schedule({{held, 0}, {held + warmup_steps, 1}});
  if (critics.empty() || (!learning_rate && warmup_steps == 0)) return groups;
  ParameterGroup& own = groups.emplace_back(whole);
  own.name = "critic";
  own.follows_kl = warmup_steps == 0;
  own.parts = std::move(critics);
  own.parts.emplace_back(ModelSpec::critic_encoder_part);
  own.optimiser.learning_rate = learning_rate.value_or(whole.optimiser.learning_rate);
  return groups;
}

void KlOptions::declare(Options& o) {
  o.add("algorithm.target_kl", &target,
        "A batch's updates end once a minibatch's KL divergence from the policy that sampled it passes 1.5 "
        "times this.")
      .above(0)
      .or_infinite();
  o.add("algorithm.adaptive_kl", &adaptive,
        "The learning rate is divided by 1.5 after a batch whose mean KL divergence is over twice this, and "
        "multiplied by 1.5 after one under half. It stays between `learning_rate` and a hundredth of that. "
        "After a critic's warm-up the policy's starts from the least.")
      .above(0)
      .or_infinite();
}

}  // namespace troupe
