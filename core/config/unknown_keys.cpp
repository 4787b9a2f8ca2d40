// What to say of a key that no option has.
#include <algorithm>

#include "core/algorithm/algorithm.hpp"
#include "core/config/config.hpp"

namespace troupe {
namespace {

/// A setting of Stable-Baselines3, CleanRL or RLlib, and the nearest of ours.
struct ForeignSetting {
  std::string own;
  std::vector<std::string_view> theirs;
  std::string_view difference = {};               ///< Empty where the value carries over as it is.
  std::vector<std::string_view> algorithms = {};  ///< Empty for all that have our key.
};

/// Where a name has several rows, the first that fits the algorithm applies.
const std::vector<ForeignSetting>& foreign_settings() {
  static const std::vector<ForeignSetting> settings{
      // The optimiser.
      {"algorithm.learning_rate", {"lr"}},
      {"algorithm.learning_rate",
       {"anneal_lr", "lr_schedule"},
       "give it a schedule, [[env steps, rate], ...]"},
      {"algorithm.learning_rate",
       {"actor_lr", "critic_lr", "value_lr"},
       "one rate serves all the networks",
       {"iql"}},
      {"algorithm.learning_rate",
       {"policy_lr", "actor_lr"},
       "it is the critics' rate too, unless you give critic_learning_rate"},
      {"algorithm.critic_learning_rate", {"q_lr", "critic_lr"}},
      {"algorithm.temperature_learning_rate", {"alpha_lr"}},
      {"algorithm.max_gradient_norm", {"max_grad_norm", "grad_clip"}},

      // Rollouts and batches.
      {"algorithm.n_step", {"n_steps"}},
      {"algorithm.fragment_steps", {"n_steps", "num_steps", "rollout_fragment_length"}},
      {"algorithm.lambda", {"gae_lambda", "lambda_", "q_lambda"}},
      {"algorithm.epochs", {"n_epochs", "update_epochs", "num_epochs", "num_sgd_iter"}},
      {"algorithm.batch_size", {"train_batch_size"}},
      {"algorithm.batch_size", {"train_batch_size_per_learner"}, "multiply by the number of learners"},
      {"algorithm.batch_steps", {"train_batch_size"}},
      {"algorithm.batch_steps", {"train_batch_size_per_learner"}, "multiply by the number of learners"},
      {"algorithm.fragment_steps",
       {"train_batch_size", "train_batch_size_per_learner"},
       "set it to the batch of all learners / (workers.count * workers.envs)"},
      {"algorithm.minibatch_size", {"sgd_minibatch_size"}},
      {"algorithm.minibatch_size",
       {"batch_size"},
       "that is Stable-Baselines3's batch_size, and CleanRL's is workers.count * workers.envs * "
       "fragment_steps"},
      {"algorithm.minibatch_size",
       {"num_minibatches"},
       "set it to workers.count * workers.envs * fragment_steps / num_minibatches"},

      // Policy gradients.
      {"algorithm.clip", {"clip_range", "clip_coef", "clip_param"}},
      {"algorithm.value_clip",
       {"clip_range_vf"},
       "ours takes the larger of the clipped and unclipped errors, in the units of the rewards that are "
       "learnt from"},
      {"algorithm.value_clip", {"clip_vloss"}, "set it to clip_coef, or leave it out for no clipping"},
      {"algorithm.value_clip",
       {"vf_clip_param"},
       "do not copy the value, since ours bounds how far a value moves and nothing caps the critic's loss"},
      {"algorithm.adaptive_kl", {"kl_target"}, "ours adapts the learning rate, and there is no KL penalty"},
      {"algorithm.entropy_weight", {"ent_coef", "entropy_coeff"}},
      {"algorithm.value_weight", {"vf_coef"}, "copy Stable-Baselines3's value, and halve CleanRL's"},
      {"algorithm.value_weight", {"vf_loss_coeff"}, "set it to vf_loss_coeff / 2", {"impala", "appo"}},
      {"algorithm.value_weight", {"vf_loss_coeff"}},
      {"algorithm.normalize_advantages",
       {"normalize_advantage", "norm_adv"},
       "ours is over the batch, not each minibatch"},
      {"algorithm.rho_limit",
       {"vtrace_clip_rho_threshold", "vtrace_clip_pg_rho_threshold"},
       "one value serves for both of RLlib's thresholds"},

      // Replay and target networks.
      {"replay.capacity", {"buffer_size"}},
      {"replay.hindsight", {"n_sampled_goal"}, "set it to n_sampled_goal / (n_sampled_goal + 1)"},
      {"algorithm.warmup_steps", {"learning_starts", "num_steps_sampled_before_learning_starts"}},
      {"algorithm.updates_per_step",
       {"train_freq", "gradient_steps"},
       "set it to gradient_steps / (train_freq * n_envs), or to 1 for gradient_steps = -1"},
      {"algorithm.updates_per_step", {"train_frequency", "update_frequency"}, "set it to 1 / that frequency"},
      {"algorithm.updates_per_step",
       {"training_intensity"},
       "set it to training_intensity / batch_size, times (N + 1) / N with N remote env runners"},
      {"algorithm.target_tau",
       {"tau"},
       "ours is applied by env steps, so with target_period = 1 set it to 1 - (1 - tau)^updates_per_step",
       {"sac", "tqc"}},
      {"algorithm.target_tau",
       {"tau"},
       "ours is applied by env steps, so with target_period = 1 set it to 1 - (1 - tau)^(updates_per_step / "
       "policy_delay)",
       {"td3"}},
      {"algorithm.target_tau", {"tau"}},
      {"algorithm.target_period",
       {"target_update_interval"},
       "ours counts env steps, not gradient steps, so set it to the env steps between two target updates, "
       "with target_tau = tau",
       {"sac", "tqc"}},
      {"algorithm.target_period",
       {"target_network_update_freq"},
       "offline, ours counts updates, so divide by the batch size, and give at least 1",
       {"iql", "cql"}},
      {"algorithm.target_period",
       {"target_network_update_freq"},
       "for RLlib's 0, which means every update, set it to 1 and target_tau to 1 - (1 - "
       "tau)^updates_per_step"},
      {"algorithm.target_period", {"target_update_interval", "target_network_frequency"}},

      // Q-learning, SAC, TQC, TD3 and CQL.
      {"algorithm.epsilon",
       {"exploration_fraction", "exploration_initial_eps", "exploration_final_eps", "start_e", "end_e"},
       "give it a schedule, [[0, first], [exploration_fraction * total steps, last]]"},
      {"algorithm.initial_temperature",
       {"ent_coef", "initial_alpha"},
       "the temperature is always tuned, and has the same scale only with normalize_rewards = false"},
      {"algorithm.initial_temperature",
       {"alpha"},
       "the temperature is always tuned, and has the same scale only with normalize_rewards = false; the "
       "exponent of priorities is replay.alpha",
       {"sac", "tqc"}},
      {"algorithm.critics", {"n_critics"}},
      {"algorithm.quantiles", {"n_quantiles"}},
      {"algorithm.dropped_quantiles", {"top_quantiles_to_drop_per_net"}},
      {"algorithm.policy_delay", {"policy_frequency"}},
      {"algorithm.target_noise", {"target_policy_noise", "policy_noise"}},
      {"algorithm.target_noise_clip", {"noise_clip"}},
      {"algorithm.exploration_noise",
       {"action_noise"},
       "for NormalActionNoise set it to sigma, with noise = \"white\""},
      {"algorithm.conservative_weight",
       {"min_q_weight"},
       "set it to min_q_weight / 2, with normalize_rewards = false"},
      {"algorithm.conservative_actions", {"num_actions"}},
      {"algorithm.cloning_updates", {"bc_iters"}},
      {"algorithm.target_gap",
       {"lagrangian_thresh"},
       "set it to lagrangian_thresh / min_q_weight - ln(3 * num_actions), and only if you used lagrangian on "
       "RLlib's old API stack"},

      // Models and normalisers.
      {"model.hidden", {"fcnet_hiddens"}},
      {"model.hidden",
       {"net_arch"},
       "it takes a list, and a critic's own widths (vf or qf) are model.critic_hidden"},
      {"model.activation", {"activation_fn", "fcnet_activation"}},
      {"model.shared", {"vf_share_layers"}},
      {"model.initial_log_std",
       {"log_std_init"},
       "ours is in half-widths of the action's range, so set it to log_std_init - ln((high - low) / 2)"},
      {"model.lstm", {"lstm_hidden_size", "lstm_cell_size"}},
      {"model.lstm", {"use_lstm"}, "set it to the number of units"},
      {"model.sequence_length", {"max_seq_len"}},
      {"model.normalize_observations", {"norm_obs"}},
      {"model.normalize_observations", {"observation_filter"}, "set it to true for MeanStdFilter"},
      {"model.normalize_observations", {"normalize"}, "rewards have algorithm.normalize_rewards"},
      {"algorithm.normalize_rewards", {"norm_reward"}, "", {"ppo", "appo", "a2c", "a3c", "impala"}},
      {"algorithm.normalize_rewards",
       {"norm_reward"},
       "ours divides by the rewards' root mean square, not by the return's standard deviation"},

      // The run.
      {"workers.envs", {"num_envs_per_env_runner"}},
      {"workers.envs", {"n_envs", "num_envs"}, "if you give a count of workers, divide by workers.count"},
      {"workers.count", {"num_workers", "num_env_runners", "num_rollout_workers"}, "give 1 for RLlib's 0"},
      {"learners.count",
       {"num_learners"},
       "give 1 for RLlib's 0; ours share one batch, which does not grow with their number"},
      {"learners.device",
       {"cuda", "num_gpus", "num_gpus_per_learner"},
       "set it to \"cuda\", which gives each learner a GPU"},
      {"stop.env_steps", {"total_timesteps", "n_timesteps", "timesteps_total"}},
      {"env.id", {"env_id"}},
      {"env.args", {"env_kwargs"}},
      {"env.args", {"env_config"}, "a factory gets them as keyword arguments, not as one dictionary"},
      {"env.frame_stack", {"n_stack"}},
      {"env.time_limit", {"max_episode_steps", "horizon"}},
      {"env.clip_rewards",
       {"clip_reward"},
       "set it to 1 for AtariWrapper's; VecNormalize's bounds normalised rewards, and ours raw ones"},
      {"evaluation.every_env_steps", {"eval_freq"}, "multiply by n_envs"},
      {"evaluation.every_env_steps", {"evaluation_interval"}, "multiply by the env steps of an iteration"},
      {"evaluation.episodes", {"n_eval_episodes"}},
      {"evaluation.episodes", {"evaluation_duration"}, "ours counts episodes, never steps"},
      {"checkpoint.every_env_steps", {"save_freq"}, "multiply by n_envs"},
  };
  return settings;
}

}  // namespace

void Config::refuse_unknown(const std::string& key) const {
  const std::string table = key.substr(0, key.rfind('.') + 1);
  const std::string leaf = key.substr(table.size(), 100);
  const auto shown = [&](const std::string& own) {
    return in_quotes(own.substr(0, own.rfind('.') + 1) == table ? own.substr(table.size()) : own);
  };
  for (const auto& [own, theirs, difference, algorithms] : foreign_settings()) {
    if (table == "env.args." || !options_.find(own) || std::ranges::count(theirs, leaf) == 0) continue;
    if (!algorithms.empty() && std::ranges::count(algorithms, algorithm_name) == 0) continue;
    refuse(key, "unknown key {}; that is another library's name, and the nearest here is {}{}{}",
           in_quotes(key), shown(own), difference.empty() ? "" : ": ", difference);
  }

  // The right name in the wrong table is a likelier slip than any misspelling.
  std::vector<std::string> same, near;
  for (const std::string& own : options_.keys()) {
    const std::string_view own_leaf = std::string_view(own).substr(own.rfind('.') + 1);
    if (own_leaf == leaf) same.push_back(own);
    if (is_near(leaf, own_leaf)) near.push_back(own);
  }
  const std::string closest = nearest(key.substr(0, 100), same.empty() ? near : same);
  const std::string hint = closest.empty() ? "" : fmt::format("did you mean {}?", shown(closest));

  std::vector<std::string> users;
  for (const std::string& name : Registry<Algorithm>::names()) {
    if (Config(name, env.id).options_.find(key)) users.push_back(name);
  }
  if (!users.empty()) {
    refuse(key, "{} would be ignored by {} (it is for {}); remove it{}", in_quotes(key), algorithm_name,
           quoted_list(users), hint.empty() ? "" : ", or " + hint);
  }
  if (key.starts_with("env.args.") && !closest.starts_with("env.args."))
    refuse(key, "{} takes no argument {}; `troupe list {}` shows those that it takes", env.id,
           in_quotes(leaf), env.id);
  if (recording && hint.empty())
    refuse(key, "unknown key {}; `troupe check` shows the settings of {}", in_quotes(key), algorithm_name);
  refuse(key, "unknown key {}; {}", in_quotes(key),
         hint.empty() ? fmt::format("`troupe list {}` and `troupe list options` show those that there are",
                                    algorithm_name)
                      : hint);
}

}  // namespace troupe
