#include "core/spec/run_spec.hpp"

#include <algorithm>
#include <unordered_set>

#include "core/backends/torch_module.hpp"
#include "core/config/defaults.hpp"
#include "core/config/recording.hpp"
#include "core/data/observation_keys.hpp"
#include "core/data/observation_layout.hpp"
#include "core/envs/adapter.hpp"
#include "core/envs/probes.hpp"
#include "core/envs/wrappers.hpp"

namespace troupe {
namespace {

/// Whether hindsight can replace them.
bool has_plain_goals(const Space& observation, const std::map<std::string, size_t>& history) {
  return std::ranges::all_of(std::array{"achieved_goal", "desired_goal"}, [&](const char* goal) {
    const auto is_its = [&](const std::string& name) { return name.starts_with(goal); };
    return has_key(observation, goal) && std::ranges::none_of(observation.images(), is_its) &&
           std::ranges::none_of(history, [&](const auto& named) { return is_its(named.first); });
  });
}

}  // namespace

std::shared_ptr<const RunSpec> RunSpec::resolve(std::unique_ptr<Config> config,
                                                std::optional<EnvSpec> known) {
  if (config->algorithm && config->algorithm->chooses()) return choose(std::move(config), std::move(known));
  auto spec = std::make_shared<RunSpec>();
  spec->settle(std::move(config), std::move(known));
  return spec;
}

std::shared_ptr<const RunSpec> RunSpec::revise(std::shared_ptr<const RunSpec> earlier,
                                               std::unique_ptr<Config> config,
                                               const std::string& why_chosen) {
  auto spec = std::make_shared<RunSpec>();
  spec->why_chosen = why_chosen.empty() ? earlier->why_chosen : why_chosen;
  // What Python says of its environment follows these.
  const auto asked = [](const Config& one) {
    const Option* masks = one.options().find("env.masks");
    return std::tuple(one.algorithm->has_central_critic(), one.algorithm->info_columns(), one.version > 2,
                      masks ? masks->text() : "");
  };
  const bool is_another = std::ranges::any_of(config->options(), [&](const Option& option) {
    constexpr std::array keys{"env.args",        "env.wrappers",     "env.atari",        "env.drop",
                              "env.max_agents",  "env.max_entities", "env.info_metrics", "env.copies",
                              "env.frame_stack", "env.observation",  "env.action",       "env.kinds",
                              "env.masked",      "env.history"};
    const bool shapes_it = std::ranges::count(keys, option.key) > 0 || option.key.starts_with("env.args.");
    return shapes_it && config->text_of(option.key) != earlier->config().text_of(option.key);
  });
  // Without an environment, the config is given its spaces as it is resolved.
  const bool ask_again = is_another ||
                         (config->env.adapter == EnvAdapter::none &&
                          config->algorithm_name != earlier->config().algorithm_name) ||
                         (config->env.is_python() && asked(*config) != asked(earlier->config()));
  if (auto* adapter = dynamic_cast<EnvAdapter*>(config->env.factory.get()))
    adapter->succeed(*earlier->config().env.factory);
  spec->batched_trial = earlier->batched_trial;
  spec->tried = earlier->tried;
  spec->step_seconds = earlier->step_seconds;
  spec->settle(std::move(config), ask_again ? std::nullopt : std::optional(earlier->env));
  // An adapter holds nothing but its config.
  if (spec->config().env.adapter.empty() && !is_another) spec->factory_owner_ = std::move(earlier);
  return spec;
}

std::shared_ptr<const RunSpec> RunSpec::marked_as_tried(const std::shared_ptr<const RunSpec>& spec,
                                                        std::optional<double> step_seconds) {
  auto marked = std::const_pointer_cast<RunSpec>(revise(spec, spec->config().copy()));
  marked->tried = true;
  marked->step_seconds = step_seconds;
  return marked;
}

void RunSpec::settle(std::unique_ptr<Config> config, std::optional<EnvSpec> known) {
  config_ = std::move(config);
  config_->check();
  if (config_->recording) config_->recording = config_->recording->reopened();
  RoundPlan round;
  config_->derive([&] {
    read_env(std::move(known));
    assign_policies();
    choose_sides();
    choose_inputs();
    choose_images();
    round = choose_defaults();
    choose_convolutions();
    size_global_state();
    make_models();
    choose_backend();
    config_->algorithm->settle(*config_);
    plan = algorithm().plan(*config_);
  });
  plan.round = round;
  if (plan.replay) plan.replay->frames = config_->env.frame_stack;
  check_placement();
  check_plan();
  for (size_t p = 0; p < policies.size(); ++p) plan_policy(p);
  for (size_t p = 0; p < policies.size(); ++p) algorithm(p).rehearse(policies[p]);
  if (config_->recording) config_->recording->seal();
}

EnvMaker RunSpec::env_maker(size_t count, bool for_trial, size_t processes) const {
  if (factory_owner_) return factory_owner_->env_maker(count, for_trial, processes);
  const auto& settings = config_->env;
  const auto* adapter = dynamic_cast<const EnvAdapter*>(settings.factory.get());
  const size_t all = count * settings.copies;
  return [&settings, history = history,
          make = !adapter    ? settings.factory->maker(all)
                 : for_trial ? adapter->trial_maker(all)
                             : adapter->spread_maker(all, processes)] {
    return stack_frames(make_env(make, settings.copies), {settings.frame_stack, history},
                        settings.action_repeat);
  };
}

size_t RunSpec::policy_named(std::string_view name) const {
  std::vector<std::string> names;
  for (const PolicySpec& policy : policies) {
    if (policy.name == name || (name.empty() && policies.size() == 1)) return names.size();
    names.push_back(policy.name);
  }
  fail<UsageError>("the policy must be one of {}", quoted_list(names));
}

std::pair<std::string, std::string> RunSpec::origin_of(size_t policy) const {
  const auto& entries = config_->policies;
  if (policy < entries.size() && !entries[policy].from.empty())
    return {entries[policy].from, "policies." + entries[policy].name + ".from"};
  return {config_->model.from, config_->model.from.empty() ? "" : "model.from"};
}

CallbackList RunSpec::make_callbacks() const {
  CallbackList callbacks;
  for (const std::string& name : config_->callbacks)
    callbacks.push_back(Registry<Callbacks>::find(name)->make());
  return callbacks;
}

void RunSpec::read_env(std::optional<EnvSpec> known) {
  Config& config = *config_;
  try {
    curriculum = read_curriculum(config.env.schedule);
  } catch (const Error& error) {
    config.refuse("env.schedule", "in \"env.schedule\", {}", error.what());
  }
  try {
    history = read_history(config.env.history);
    if (!history.empty() && config.env.frame_stack > 1) fail("env.frame_stack is given too; choose one");
  } catch (const Error& error) {
    config.refuse("env.history", "in \"env.history\", {}", error.what());
  }
  const bool may_try = wants_trial() && !config.already_tried;
  std::unique_ptr<Env> made;
  try {
    if (!known) made = env_maker(1, may_try)();
    env = known ? std::move(*known) : made->spec();
    if (made) env.notes.judges_goals = made->judge_goals({});
    for (const auto& [name, schedule] : curriculum) {
      if (made && !made->set(name, schedule.at(0)))
        config.refuse("env.schedule", "{} cannot set {}", config.env.id, in_quotes(name));
    }
  } catch (const UsageError&) {
    throw;
  } catch (const std::exception& error) {
    config.refuse(config.env.callable.empty() ? "env.id" : "env.factory", "cannot make {}: {}", config.env.id,
                  error.what());
  }
  if (env.agents.empty()) config.refuse("env.id", "{} has no agents", config.env.id);
  for (const auto& named : history) {
    const auto has_it = [&](const AgentSpec& agent) { return has_key(agent.observation, named.first); };
    if (std::ranges::none_of(env.agents, has_it))
      config.refuse("env.history", "env.history has {}, which is no key of the observation {}",
                    in_quotes(named.first), env.agents[0].observation.describe());
  }
  // A saved policy is opened without its environment.
  if (config.env.is_python()) env.info_columns = algorithm().info_columns();
  if (made && env.info_columns != algorithm().info_columns()) {
    config.refuse("algorithm.name",
                  "{} learns from {} in each step's info, which only a Python environment has",
                  config.algorithm_name, quoted_list(algorithm().info_columns()));
  }
  env.reward_limit = config.env.clip_rewards;
  env.action_repeat = config.env.action_repeat;
  if (env.action_repeat > 1 && (env.steps_together || std::ranges::any_of(env.agents, &AgentSpec::masked))) {
    config.refuse("env.action_repeat", "{} {}; remove env.action_repeat", config.env.id,
                  env.steps_together ? "steps all its copies together, so use its own frame skip"
                                     : "has masks, which may forbid an action when it is repeated");
  }
  if (config.env.time_limit) env.time_limit = *config.env.time_limit;
  if (env.time_limit > 0) config.env.time_limit = env.time_limit;
  std::unordered_set<std::string_view> names;
  for (const AgentSpec& agent : env.agents) {
    if (!names.insert(agent.name).second)
      config.refuse("env.id", "{} has two agents called {}", config.env.id, in_quotes(agent.name));
    if (agent.action.kind() == Space::Kind::image || agent.action.has_sets())
      config.refuse("env.id", "an action cannot be an image or a Sequence, and {} has {}", config.env.id,
                    agent.action.describe());
    if (agent.masked && agent.action.total_choices() == 0) {
      config.refuse("env.id", "{} masks the continuous actions of {}", config.env.id, in_quotes(agent.name));
    }
  }
  const auto is_continuous = [](const AgentSpec& agent) { return agent.action.continuous_size() > 0; };
  if (config.given("env.action_scale") && std::ranges::none_of(env.agents, is_continuous))
    config.refuse("env.action_scale", "{} has no continuous action to scale; remove this", config.env.id);
  if (!env.notes.autoreset.empty()) config.choose("env.autoreset", in_quotes(env.notes.autoreset), true);
  // A batched simulator is costly to make, so it is tried now that it is there.
  if (made && env.steps_together && may_try) batched_trial = try_batched(std::move(made));
}

bool RunSpec::wants_trial() const {
  const auto& settings = config_->env;
  return config_->version > 2 && settings.trial && !settings.is_external() &&
         !settings.factory->is_built_in();
}

Trial RunSpec::try_batched(std::unique_ptr<Env> made) const {
  VectorEnv one([&] { return std::move(made); }, env, 1, config_->env.id);
  // Each step is one of all its copies.
  const size_t steps = std::clamp<size_t>(16 * trial_steps / env.notes.batched_copies, 32, trial_steps);
  return try_env(one, steps, static_cast<uint64_t>(config_->seed),
                 scale_to_try(env, config_->env.action_scale));
}

Task RunSpec::task() const {
  const Config& config = *config_;
  Task task{.numbers = SIZE_MAX,
            .env_steps = config.stop.env_steps,
            .league = config.league.enabled,
            .workers = config.total_workers(),
            .batched_copies = env.steps_together && config.version > 2 && config.given("workers.envs")
                                  ? std::max(env.notes.batched_copies, config.workers.envs)
                                  : env.notes.batched_copies,
            .agents = env.agents.size(),
            .has_goals = env.notes.judges_goals && !env.steps_together && config.env.frame_stack == 1 &&
                         env.action_repeat == 1};
  size_t most_numbers = 0;
  for (size_t p = 0; p < policies.size(); ++p) {
    const AgentSpec& agent = policies[p].agent;
    const ObservationLayout layout(agent.observation);
    size_t numbers = 0;
    for (const ObservationLayout::Run& run : layout.vector())
      numbers += static_cast<size_t>(
          std::ranges::count(agent.observation.choices().subspan(run.first, run.count), 0));
    for (const size_t choices : agent.observation.choices())
      task.most_choices = std::max(task.most_choices, choices);
    task.numbers = std::min(task.numbers, numbers);
    most_numbers = std::max(most_numbers, numbers);
    const Space seen =
        keys_seen(config, "model.policy_inputs", config.model.policy_inputs, agent.observation);
    const ObservationLayout seen_layout(seen);
    task.hides_keys = task.hides_keys || seen.size() < agent.observation.size();
    std::vector<Shape> images{seen.image_shape()};
    for (const ImageLeaf& image : seen_layout.images()) images.push_back(image.shape);
    for (const Shape& image : images)
      task.image_side = std::max(task.image_side, image.empty() ? 0 : std::min(image[1], image[2]));
    if (policies[p].frozen) continue;
    task.has_goals = task.has_goals && has_plain_goals(agent.observation, history);
    task.continuous_actions = std::max(task.continuous_actions, agent.action.continuous_size());
    task.step_bytes += agent.observation.stored_bytes();
    task.pretrained = task.pretrained || !origin_of(p).first.empty();
  }
  // A custom model takes the numbers as they are.
  if (!config.model.custom.empty()) most_numbers = task.numbers = task.image_side = 0;
  // A pretrained module expects its inputs unchanged.
  task.may_normalise = config.model.torch.empty() && (config.version > 2 ? most_numbers : task.numbers) > 0;
  return task;
}

RoundPlan RunSpec::choose_defaults() {
  constexpr size_t largest_one_hot = 1024;
  Config& config = *config_;
  config.evaluation.enabled =
      config.evaluation.enabled || config.stop.evaluation_return || config.stop.no_improvement;
  if (config.version == 1) return {};
  Defaults defaults(config, task());
  if (defaults.since(3) && defaults.task.image_side > 0 && config.model.torch.empty())
    defaults.set("model.conv_padding", "'edges'");
  if (defaults.since(3) && defaults.task.most_choices > largest_one_hot)
    defaults.set("model.largest_one_hot", largest_one_hot);
  if (config.model.network == "residual") defaults.set("model.activation", "'relu'");
  // Its making is part of a worker's first step. `env.timeout_seconds` still finds a step that hangs.
  if (defaults.since(3) && defaults.task.batched_copies >= 64) defaults.set("workers.timeout_seconds", 1800);
  algorithm().suit(defaults);
  return defaults.round();
}

std::string RunSpec::why_libtorch() const {
  const auto needy = std::ranges::find_if(policies, &ModelSpec::needs_libtorch, &PolicySpec::model);
  return needy == policies.end() ? "" : needy->model.why_libtorch();
}

void RunSpec::choose_backend() {
  Config& config = *config_;
  const bool can_fuse = why_libtorch().empty();
  std::string& backend = config.model.backend;
  if ((backend == "fused" || backend == "cuda") && !can_fuse) {
    config.refuse("model.backend", "only libtorch can run {}; set model.backend to \"auto\"", why_libtorch());
  }
  // Version 1 had to run convolutions and LSTMs on libtorch, and saved that as if it had been chosen.
  const bool had_no_choice =
      config.version == 1 && backend == "torch" &&
      std::ranges::any_of(policies, [](const PolicySpec& policy) { return !policy.model.trunk().empty(); });
  if (backend == "auto" || (had_no_choice && !graph::has_torch_module()))
    backend = can_fuse ? "fused" : "torch";
  if (backend == "torch") {
    try {
      graph::torch_module();
    } catch (const Error& error) {
      config.refuse(can_fuse                     ? "model.backend"
                    : config.model.torch.empty() ? "model.custom"
                                                 : "model.torch",
                    "{}{}", can_fuse ? "" : "only libtorch can run " + why_libtorch() + ", and ",
                    error.what());
    }
  }
  if (backend == "cuda" || config.learners.device != std::vector<std::string>{"cpu"})
    Defaults(config, {}).set_anew("learners.device", backend == "cuda" ? "'cuda'" : "'cpu'");
  for (PolicySpec& policy : policies) {
    policy.backend = backend == "torch" ? Backend::torch : Backend::fused;
    policy.device_backend = backend == "cuda" ? Backend::cuda : Backend::torch;
    policy.cuda = config.cuda;
  }
}

std::string RunSpec::why_one_learner() const {
  if (plan.worker_gradients)
    return fmt::format("the workers of {} compute its gradients, so it has one learner",
                       config_->algorithm_name);
  for (const PolicySpec& policy : policies) {
    if (std::ranges::none_of(policy.model.networks(), &NetworkSpec::mixes_rows)) continue;
    return fmt::format(
        "batch normalisation needs the whole minibatch, and each of several learners has a part; use "
        "one learner, or {}",
        config_->model.torch.empty() && config_->model.custom.empty()
            ? "model.layer_norm = true"
            : "a group or layer norm, or call .eval() on the batch norms");
  }
  return "";
}

void RunSpec::check_plan() const {
  const Config& config = *config_;
  for (const std::string& name : config.callbacks) {
    if (Registry<Callbacks>::find(name)) continue;
    config.refuse("callbacks", "no callbacks are registered as {}; this program has [{}]", in_quotes(name),
                  quoted_list(Registry<Callbacks>::names()));
  }
  if (const std::string why = why_one_learner(); !why.empty() && config.total_learners() > 1)
    config.refuse("learners.count", "{}", why);
  if (plan.offline && policies.size() > 1) {
    config.refuse("algorithm.name", "{} trains one policy, and there are {}; share one under [policies]",
                  config.algorithm_name, policies.size());
  }
  if (plan.demonstrations && policies.size() > 1) {
    config.refuse("offline.path",
                  "demonstrations are for one policy, and there are {}; share one under [policies]",
                  policies.size());
  }
  if (plan.shards() > 1 && plan.synchronous) {
    config.refuse("replay.shards",
                  "a synchronous run has one replay shard; set workers.sample_async = true for more");
  }
  if (const size_t nodes = config.nodes.with(Role::replay).size(); nodes > plan.shards()) {
    config.refuse("nodes", "{} nodes have the role \"replay\", and the run has {} for them; {}", nodes,
                  plan.shards() == 1 ? "one shard" : fmt::format("{} shards", plan.shards()),
                  plan.replay && plan.samples() ? "raise replay.shards" : "give it to one");
  }
  if (plan.worker_gradients && algorithm().has_central_critic()) {
    config.refuse(
        "model.central_critic",
        "the workers of {} compute its gradients, and could not agree on the state's scale; use a2c or ppo",
        config.algorithm_name);
  }
}

void RunSpec::plan_policy(size_t policy) {
  const Config& own = config(policy);
  if (own_configs_[policy]) own.algorithm->settle(own);
  DataPlan& its = own_plans_.emplace_back(own_configs_[policy] ? own.algorithm->plan(own) : plan);
  if (its.replay) {
    its.replay->frames = own.env.frame_stack;
    its.replay->state_size = policies[policy].model.trunk().state_size();
  }
  const auto flow = [](const DataPlan& one) {
    return std::tuple(one.fragment_steps, one.synchronous, one.credit, one.batch_steps, one.shards());
  };
  if (flow(its) != flow(plan)) {
    own.refuse("policies." + policies[policy].name + ".algorithm",
               "the settings of {} change how steps are gathered, which is the same for every policy",
               in_quotes(policies[policy].name));
  }
  // The clock follows the policy that makes the most updates.
  plan.max_policy_lag = std::max(plan.max_policy_lag, its.max_policy_lag);
  if (its.demonstrations && its.replay.value().batch_size < 2)
    own.refuse("algorithm.batch_size", "a batch needs two steps or more, to have room for demonstrations");
  if (!its.replay || policies[policy].frozen) return;
  if (its.data_set() && !its.replay->columns.empty()) {
    own.refuse("offline.path", "{} keeps the columns [{}] in replay, which a data set does not have",
               own.algorithm_name, quoted_list(its.replay->columns));
  }
  if (its.replay->state_size == 0) return;
  if (its.data_set() && its.replay->n_step > 1)
    own.refuse("algorithm.n_step", "a recurrent model learns from a data set with algorithm.n_step = 1");
  if (its.demonstrations && its.replay->sequences() < 2) {
    own.refuse(
        "algorithm.batch_size",
        "a batch needs two sequences or more, to have room for demonstrations; raise algorithm.batch_size");
  }
  if (its.replay->hindsight > 0)
    own.refuse("replay.hindsight",
               "a stored recurrent state is for the goal that it had, so hindsight cannot replace that");
}

}  // namespace troupe
