// The options that every algorithm has.

#include <troupe/env.hpp>

#include "core/algorithm/algorithm.hpp"
#include "core/config/config.hpp"
#include "core/envs/adapter.hpp"

namespace troupe {

void Config::declare_options() {
  Options& o = options_;
  o.add("config_version", &version,
        "Which defaults and meanings apply. A resolved config states it; one of Troupe 0.1 does not, and is "
        "1.")
      .within(1, newest_version);
  o.add("seed", &seed, "The seed of every random number generator in the run.").at_least(0);
  o.add("plugins", &plugins, "Libraries that register environments, models, callbacks or algorithms.")
      .as_path();
  o.add("callbacks", &callbacks, "The names of registered callbacks.");
  const auto online = [this](Option& option) {
    option.only_with("an algorithm that samples", [this] { return !algorithm || !algorithm->offline(); });
  };

  declare_env_options();

  o.add("algorithm.name", &algorithm_name,
        "Required. It may be `module:Class`, an algorithm that is written in Python.")
      .for_every_policy()
      .fixed();
  if (algorithm) algorithm->declare(o);

  o.add("model.hidden", &model.hidden, "The width of each hidden layer.").fixed().within(1, 16384).or_empty();
  o.add("model.activation", &model.activation, "The activation function of each hidden layer.")
      .gives_weights_meaning()
      .one_of({"tanh", "relu", "elu", "gelu", "silu"});
  o.add("model.network", &model.network,
        "With `residual`, each hidden layer is a block: layer norm, a layer four times as wide, and a skip "
        "connection.")
      .fixed()
      .one_of({"mlp", "residual"});
  o.add("model.layer_norm", &model.layer_norm,
        "Layer normalisation in each hidden layer, before its activation.")
      .fixed()
      .only_with("model.network = \"mlp\"", [this] { return model.network == "mlp"; });
  o.add("model.sets", &model.sets,
        "Whether the entities of a Sequence attend to each other before they are pooled. Pooling alone is "
        "faster.")
      .fixed()
      .one_of({"attention", "pooling"});
  o.add("model.set_width", &model.set_width, "The features of each such entity.").fixed().within(1, 1024);
  o.add("model.largest_one_hot", &model.largest_one_hot,
        "A discrete observation with more choices than this gets an embedding. A run that has over 1,024 "
        "sets it to that.")
      .fixed()
      .within(1, 1 << 24);
  o.add("model.embedding", &model.embedding, "The numbers that an embedding has for each choice.")
      .fixed()
      .within(1, 1024);
  o.add("model.backend", &model.backend,
        "What runs the model: Troupe's SIMD kernels, libtorch, or on a GPU Troupe's CUDA backend. `auto` "
        "takes the kernels wherever they can do the job, and libtorch on a GPU.")
      .for_every_policy()
      .one_of({"auto", "fused", "torch", "cuda"})
      .derived_anew([this] { model.backend = "auto"; });
  o.add("model.normalize_observations", &model.normalize_observations,
        "Standardise continuous observations by their running mean and variance, clipped to 10 standard "
        "deviations.")
      .fixed();
  o.add(
       "model.policy_inputs", &model.policy_inputs,
       "The keys of a Dict observation that the policy sees, with dots for nested ones; `[]` is all. Without "
       "it, all but those that simulators reserve for the critic, such as `critic` and `privileged_state`.")
      .gives_weights_meaning()
      .or_empty();
  o.add("model.images", &model.images,
        "The observation's leaves that get convolutions, such as `arm.camera`; `\"\"` is the whole of it. "
        "Without it, those that look like images.")
      .for_every_policy()
      .or_empty();
  o.add("model.pixel_low", &model.pixel_low,
        "For each of `model.images`, the pixel value that the model sees as 0. Without it, 0.")
      .gives_weights_meaning()
      .within(-1e37, 1e37);
  o.add("model.pixel_high", &model.pixel_high,
        "Likewise the value that it sees as 1. Without it, the largest bound, unless the trial finds the "
        "pixels far inside their bounds.")
      .gives_weights_meaning()
      .within(-1e37, 1e37);
  o.add("model.convolutions", &model.convolutions,
        "For images: a chain of convolutions, or IMPALA's stages of a convolution, pooling and two residual "
        "blocks.")
      .fixed()
      .one_of({"nature", "impala"});
  const auto in_a_chain = [this](Option& option) {
    option.only_with("model.convolutions = \"nature\"", [this] { return model.convolutions == "nature"; });
  };
  o.add("model.conv_channels", &model.conv_channels,
        "The channels of each convolution, or of each of IMPALA's stages. Without these three, they are "
        "chosen by the image's size.")
      .within(1, 4096);
  in_a_chain(o.add("model.conv_kernels", &model.conv_kernels, "The side of each convolution's kernel.")
                 .within(1, 64));
  in_a_chain(o.add("model.conv_strides", &model.conv_strides, "The stride of each convolution.")
                 .gives_weights_meaning()
                 .within(1, 64));
  in_a_chain(
      o.add("model.conv_padding", &model.conv_padding,
            "Zeros around each convolution's input. `edges`, the default for images, puts only as many after "
            "the last row and column as it takes to see them. `same` keeps the size, divided by the stride.")
          .gives_weights_meaning()
          .one_of({"none", "edges", "same"}));
  o.add("model.custom", &model.custom,
        "A registered layer or libtorch model, which comes before the hidden layers.")
      .for_every_policy()
      .fixed();
  o.add("model.torch", &model.torch,
        "A Python callable, as `module:name`, that takes the observation space and returns a "
        "`torch.nn.Module`. That is the encoder, before the hidden layers.")
      .for_every_policy()
      .fixed();
  o.add("model.from", &model.from,
        "A run or checkpoint, of any algorithm, that gives every policy its first weights and its "
        "observation normaliser. Options under `[model]` that are not given follow it.")
      .as_path();

  for (PolicyEntry& policy : policies) {
    const std::string table = "policies." + policy.name;
    o.add(table + ".agents", &policy.agents,
          "The agents that share this policy. A name that ends in `*` stands for all that start so. Without "
          "it, the agent of the policy's name.");
    o.add(table + ".frozen", &policy.frozen, "The policy acts but is not trained.");
    o.add(table + ".from", &policy.from, "Like `model.from`, for this policy alone.").as_path();
    o.add(table + ".from_policy", &policy.from_policy,
          "Which of that run's policies. Without it, the one of this name, or the only one.")
        .only_with("`from` or model.from",
                   [this, &policy] { return !policy.from.empty() || !model.from.empty(); });
    o.add(table + ".algorithm", &policy.algorithm, "Options of `[algorithm]` that differ for this policy.");
    o.add(table + ".model", &policy.model, "Options of `[model]` that differ for this policy.");
  }
  declare_league_options();

  online(
      o.add(
           "workers.count", &workers.count,
           "Rollout workers on each node that has the role, with a thread each. With `auto`, the algorithm's "
           "usual number, whose environments are divided among the cores. That changes no result.")
          .within(1, 1024));
  o.add("workers.envs", &workers.envs,
        "Environments that each worker steps together. Without it, the algorithm's usual number is divided "
        "among the workers. With external simulators, it only sizes a fragment.")
      .within(1, 65536);
  online(o.add(
      "workers.sample_async", &workers.sample_async,
      "Keep sampling while gradients are computed. An algorithm that has rounds then goes without them."));
  online(o.add("workers.inference", &workers.inference,
               "Who chooses the actions: each worker, or one actor for all of a node's, in batches.")
             .one_of({"local", "central"}));
  online(o.add("workers.device", &workers.device,
               "Where central inference runs, and A3C's workers compute gradients."));
  o.add(
       "workers.max_restarts", &workers.max_restarts,
       "How many of a node's rollout or evaluation workers may fail within ten minutes of training. One more "
       "sets the node aside if others can do its work, and otherwise fails the run.")
      .at_least(0);
  o.add("workers.backoff_seconds", &workers.backoff_seconds,
        "A worker that keeps failing waits longer before each restart, up to this.")
      .within(0, 1e6);
  o.add("workers.timeout_seconds", &workers.timeout_seconds,
        "A worker that spends this long in one step counts as hung, and is replaced.")
      .above(0, 1e6);

  o.add("learners.count", &learners.count,
        "Learners on each node that has the role. All share each minibatch, so it changes the speed, not the "
        "update.")
      .within(1, 64);
  o.add("learners.device", &learners.device,
        "Where the learners train. With the CUDA backend, `cuda` unless it is given.");
  o.add("learners.threads", &learners.threads,
        "The most threads for each learner, within the CPU limit. The fused backend gives the same weights "
        "with any number, and `auto` gives it the cores that are free. libtorch has one unless more are "
        "given.")
      .within(1, 256);
  o.add("learners.timeout_seconds", &learners.timeout_seconds,
        "A learner that spends this long on one update counts as hung.")
      .above(0, 1e6);

  o.add("cuda.deterministic", &cuda.deterministic,
        "cuDNN uses only kernels that give the same bits every time.");
  o.add("cuda.benchmark", &cuda.benchmark,
        "cuDNN times its kernels for each shape of batch that it meets, and takes the fastest.");
  o.add("cuda.tf32", &cuda.tf32,
        "Convolutions and matrix products round their inputs to TensorFloat-32, with 10 bits of mantissa.");
  o.add("cuda.precision", &cuda.precision,
        "With `bf16`, the CUDA backend rounds the inputs of convolutions and matrix products to bfloat16. "
        "Weights, sums, losses and the optimiser stay float32.")
      .one_of({"float32", "bf16"});

  o.add("weights.wait_seconds", &weights.wait_seconds,
        "How long the learner waits, after each broadcast, for every worker to have the weights.")
      .at_least(0)
      .or_infinite();

  const auto evaluating = [&](Option& option) {
    option.only_with("an [evaluation] table", [this] { return evaluation.enabled; });
  };
  evaluating(o.add("evaluation.every_env_steps", &evaluation.every_env_steps,
                   "How often the greedy policy is evaluated. It is also evaluated when the run ends.")
                 .at_least(1));
  evaluating(
      o.add("evaluation.episodes", &evaluation.episodes, "Episodes in each evaluation.").within(1, 1e6));
  evaluating(
      o.add("evaluation.workers", &evaluation.workers, "The workers among which those episodes are divided.")
          .within(1, 256));
  evaluating(o.add("evaluation.max_episode_steps", &evaluation.max_episode_steps,
                   "Ends an evaluation episode that the environment has not.")
                 .within(1, 2e9));
  evaluating(o.add("evaluation.env", &evaluation.env,
                   "Options of `[env]` that differ in an evaluation, such as `{ args = { g = 12 } }`."));

  o.add("checkpoint.every_seconds", &checkpoint.every_seconds,
        "Time between checkpoints. One is also saved when the run ends.")
      .above(0)
      .or_infinite();
  o.add("checkpoint.every_env_steps", &checkpoint.every_env_steps,
        "One is also saved at each multiple of this many steps.")
      .at_least(1);
  o.add("checkpoint.keep", &checkpoint.keep, "How many of the newest checkpoints stay on the disk.")
      .at_least(1);
  o.add("checkpoint.mirror", &checkpoint.mirror,
        "Where rclone keeps a copy of the run, such as `remote:bucket/run`. A resume on an empty disk starts "
        "from it.");

  o.add("report.every_env_steps", &report.every_env_steps, "The most env steps between two reports.")
      .at_least(1);
  o.add("report.every_seconds", &report.every_seconds, "The most seconds between two reports.").above(0, 1e6);
  o.add("report.thin", &report.thin,
        "Report less often as a run gets long. Each of the two intervals that is at its default doubles "
        "whenever the run is 1,000 intervals long, the seconds up to a minute.");
  o.add("report.trackers", &report.trackers,
        "Send the config and every report to Weights & Biases or MLflow, which their own variables set up.")
      .one_of({"wandb", "mlflow"});

  online(o.add("stop.episode_return", &stop.episode_return,
               "Stop when a full window of the latest training episodes has this mean."));
  online(o.add("stop.window", &stop.window,
               "The number of recent episodes that `episode_return` averages, in reports and in "
               "`stop.episode_return`.")
             .within(1, 1e6));
  o.add("stop.env_steps", &stop.env_steps,
        "Stop at the first fragment or round that reaches this many steps.")
      .at_least(1);
  o.add("stop.updates", &stop.updates, "Stop after exactly this many updates.").at_least(1);
  o.add("stop.seconds", &stop.seconds, "Stop after this much training time, summed over resumes.").above(0);
  o.add("stop.evaluation_return", &stop.evaluation_return,
        "Stop when an evaluation has this mean return. It turns evaluation on.");
  o.add("stop.no_improvement", &stop.no_improvement,
        "Stop after this many evaluations in a row that do not beat the best. It turns evaluation on.")
      .at_least(1);

  declare_cluster_options();
}

void Config::declare_env_options() {
  Options& o = options_;
  const auto stepped = [this](Option& option) {
    option.only_with("an environment that Troupe steps", [this] { return !env.is_external(); });
  };
  o.add("env.id", &env.id,
        "A built-in or registered environment, `gymnasium:ID`, `envpool:ID`, `external` or `host`. Required, "
        "unless there is a factory, or an offline algorithm has a data set.")
      .fixed()
      .condition_holds = [this] { return env.callable.empty() && env.adapter != EnvAdapter::none; };
  o.add("env.factory", &env.callable,
        "`module:name`, a Python callable that returns a Gymnasium, PettingZoo or dm_env environment, or "
        "a batched simulator.")
      .fixed();
  o.add("env.python", &env.python, "The interpreter. Without it, `TROUPE_PYTHON`, or else `python3`.")
      .as_program()
      .only_with("a Python environment or algorithm, a data set, model.torch or report.trackers", [this] {
        return env.is_python() || recording || !report.trackers.empty() || !model.torch.empty() ||
               (algorithm && algorithm->offline()) || given("offline.path") || evaluation.env.json != "{}";
      });
  o.add(
       "env.python_path", &env.python_path,
       "Folders to import from, before those of `PYTHONPATH`. Without it, a factory's is that of the config.")
      .as_path()
      .only_with("a Python environment or algorithm, or model.torch", [this] {
        return env.is_python() || recording || !model.torch.empty() || evaluates_a_factory();
      });
  stepped(
      o.add("env.copies", &env.copies,
            "Independent copies played side by side as that many agents. The episode's return is their sum.")
          .fixed()
          .within(1, 1024));
  stepped(
      o.add("env.frame_stack", &env.frame_stack, "An agent observes this many of its latest observations.")
          .fixed()
          .within(1, 64));
  stepped(o.add("env.history", &env.history,
                "The same for some keys of a Dict observation alone, such as `{ state = 5 }`.")
              .fixed());
  stepped(o.add("env.action_repeat", &env.action_repeat,
                "Each action lasts this many of the environment's own steps, whose rewards are summed. "
                "`env_steps`, episodes' lengths and stacked frames count decisions.")
              .fixed()
              .within(1, 1000));
  o.add("env.time_limit", &env.time_limit,
        "The environment's own steps after which an episode is truncated. Without it, its own limit applies.")
      .within(1, 2e9)
      .derived_anew([this] {
        // The coordinator's stands.
        if (!adopted_.contains("env.time_limit")) env.time_limit.reset();
      })
      .only_with("an environment that Troupe steps, or none",
                 [this] { return !env.is_external() || env.adapter == EnvAdapter::none; });
  stepped(o.add(
      "env.schedule", &env.schedule,
      "A curriculum: numbers or schedules, by name, which are set on an environment before each episode."));
  stepped(
      o.add("env.trial", &env.trial,
            "Play about 1,000 steps before a new run, to find what would spoil it. Turn it off where steps "
            "are costly or random actions unsafe."));
  stepped(o.add("env.seeding", &env.seeding,
                "What the trial found, if seeds do not decide the episodes. It only adds a warning to "
                "`train` and `eval`.")
              .one_of({"never_repeats", "always_repeats"}));
  o.add("env.revision", &env.revision,
        "Any label. Give a resumed run another if the environment's code has changed, so that its scores "
        "start afresh.");
  o.add("env.action_scale", &env.action_scale,
        "The size of a useful continuous action, where the bounds only mean \"no limit\". A model sees this "
        "as 1 in every number whose bounds are wider.")
      .gives_weights_meaning()
      .within(1e-30, 1e30);
  o.add("env.per_process", &env.per_process,
        "Environments in one Python process. Without it, a worker's are divided as `workers.count` says, "
        "unless they disturb each other.")
      .within(1, 65536)
      .only_with("a Python environment", [this] { return env.is_python(); });
  o.add("env.copies_share", &env.copies_share,
        "Whether its copies change something in common, such as a class's counter or a scratch file. If they "
        "do, `auto` keeps them in one process. "
        "Without it, the trial decides. Give `nothing` if that is only a cache or a log.")
      .one_of({"state", "nothing"})
      .only_with("a Python environment", [this] { return env.is_python(); });
  o.add("env.clip_rewards", &env.clip_rewards,
        "Clip rewards to plus or minus this for learning. Returns are reported unclipped.")
      .above(0)
      .or_infinite();
  if (env.factory) env.factory->declare(o);
}

void Config::declare_league_options() {
  const auto add = [this](const char* key, Option::Field field, const char* help) -> Option& {
    return options_.add(key, field, help).only_with("a [league] table", [this] { return league.enabled; });
  };
  add("league.policy", &league.policy,
      "The policy that plays against snapshots of itself. Agents that `[policies]` gives to no other play "
      "it.");
  add("league.every_env_steps", &league.every_env_steps, "How often a snapshot joins the pool.").at_least(1);
  add("league.size", &league.size, "The most snapshots. A full pool loses the one that wins least.")
      .within(1, 1000);
  add("league.self_play", &league.self_play,
      "The share of episodes in which the newest weights play every side.")
      .within(0, 1);
  add("league.teams", &league.teams,
      "A pattern for each side's agents, such as `red_*`. Without it, each agent is a side.");
}

void Config::declare_cluster_options() {
  const auto add = [this](const char* key, Option::Field field, const char* help) -> Option& {
    return options_.add(key, field, help).only_with("[[nodes]]", [this] { return lists_nodes(); });
  };
  add("cluster.secret_file", &cluster.secret_file,
      "Holds the secret that all nodes share. `TROUPE_SECRET` can give it instead.")
      .as_path();
  add("cluster.tls", &cluster.tls,
      "A folder with `ca.crt`, and this node's `tls.crt` and `tls.key`. With it, every link uses mutual TLS.")
      .as_path();
  add("cluster.encrypt", &cluster.encrypt,
      "Without `tls`, encrypt the links between different addresses all the same.");
  add("cluster.http", &cluster.http, "`HOST:PORT` where the coordinator serves `/metrics` and `/healthz`.");
  add("cluster.timeout_seconds", &cluster.timeout_seconds,
      "A node that is silent for this long counts as lost.")
      .within(1, 1e6);
  add("cluster.gather_seconds", &cluster.gather_seconds,
      "How long the start waits for listed worker and evaluator nodes, once the others are there.")
      .at_least(0)
      .or_infinite();
  add("cluster.patience_seconds", &cluster.patience_seconds,
      "How long a node waits for those that it cannot do without, before it gives up.")
      .above(0)
      .or_infinite();
  add("cluster.stall_seconds", &cluster.stall_seconds,
      "`/healthz` fails when no step or update has been counted for this long.")
      .above(0, 1e6);
  add("cluster.max_restarts", &cluster.max_restarts,
      "Rollbacks, and restarts of any one node by `troupe cluster`, that are allowed within ten minutes.")
      .at_least(0);
  add("cluster.log_megabytes", &cluster.log_megabytes, "A node's log file is rotated at this size.")
      .above(0, 1e6);
  add("cluster.log_files", &cluster.log_files, "How many rotated logs are kept for each node.")
      .within(1, 1000);
}

}  // namespace troupe
