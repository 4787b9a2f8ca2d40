#include <fmt/format.h>

#include "core/config/recording.hpp"
#include "core/envs/trial.hpp"
#include "core/kernels/vector_math.hpp"
#include "core/offline/loading.hpp"
#include "core/run/core_plan.hpp"
#include "core/run/env_trial.hpp"
#include "core/run/first_weights.hpp"
#include "core/run/inheritance.hpp"
#include "core/run/memory_estimate.hpp"
#include "core/run/preflight.hpp"
#include "core/support/checksum.hpp"
#include "deploy/cli/configs.hpp"
#include "deploy/cli/console.hpp"

namespace troupe::cli {

int check(const Arguments& arguments) {
  auto loaded = load_config(arguments);
  if (loaded->lists_nodes()) loaded->spread();
  Trial trial;
  const auto spec = after_trial(inherit(RunSpec::resolve(std::move(loaded)), {}, print_log, TrialRun::later),
                                print_log, &trial);
  const Config& config = spec->config();
  // A cluster's nodes each check their own machine.
  config.nodes.clustered() ? check_run(*spec, print_log)
                           : check_machine(*spec, config.nodes.head(), print_log);
  if (const auto& data = spec->plan.data_set(); data && (!data->paths.empty() || data->teacher.empty()))
    load_offline_data(*spec, print_log);
  load_first_weights(*spec, print_log);
  // It also plays those that a run would not.
  const bool plays = config.env.trial && !config.env.is_external();
  if (plays && !spec->wants_trial()) {
    VectorEnv env(spec->env_maker(1), spec->env, 1, config.env.id);
    env.follow(spec->curriculum);
    trial = try_env(env, trial_steps, static_cast<uint64_t>(config.seed), config.env.action_scale);
    if (!trial.objection.empty()) print_log(Severity::warning, trial.objection);
  }
  if (!trial.failure.empty()) throw Error(trial.failure);

  // As comments, so that the output is itself a config.
  std::string text = config.to_toml();
  const std::string record = config.recording ? config.recording->to_toml() : "";
  text.resize(text.size() - record.size());
  text += "\n";
  const auto note = [&](std::string line) {
    std::ranges::replace_if(line, [](unsigned char c) { return c < 0x20; }, ' ');
    text += "# " + line + "\n";
  };
  // A sweep reads this line, to find that a class has been edited.
  if (config.recording)
    note(fmt::format("record of {}: {}", config.algorithm_name, Checksum().add(record).hex()));
  if (plays)
    note(fmt::format(
        "{}: {} random steps, in which {} episodes ended{}", config.env.id, trial.steps, trial.episodes,
        trial.episodes > 0 ? fmt::format(" with a mean return of {:.1f}", trial.mean_return) : ""));
  for (const PolicySpec& policy : spec->policies) {
    note(fmt::format("policy {}: observes {}, acts in {}{}, {} parameters", in_quotes(policy.name),
                     policy.agent.observation.describe(), policy.agent.action.describe(),
                     policy.agent.masked ? " with masks" : "",
                     with_commas(static_cast<long long>(policy.model.size()))));
    for (const std::string& line : policy.model.describe()) note("  " + line);
  }
  note(config.model.backend == "cuda" ? "backend: cuda, in " + config.cuda.precision
       : config.model.backend == "fused"
           ? "backend: fused, on " + kernels::instruction_sets().front()
           : "backend: torch" + (spec->why_libtorch().empty() ? "" : ", because of " + spec->why_libtorch()));
  for (const NodeEntry& node : config.nodes.listed()) {
    const std::string where =
        config.nodes.clustered() ? fmt::format("node {} ({}), ", node.name, node.role_names()) : "";
    const CorePlan cores = plan_cores(*spec, node);
    note(where + "on this machine: " + cores.describe(spec->on(node)));
    const MemoryEstimate memory = estimate_memory(*spec, node, cores.worker.samplers * cores.worker.processes,
                                                  cores.evaluation_processes);
    note(fmt::format(
        "{}memory: about {} beside the program (models {}, fragments {}, replay {}, {}and {} while saving)",
        where, byte_size(memory.total()), byte_size(memory.models), byte_size(memory.fragments),
        byte_size(memory.replay),
        memory.python > 0 ? fmt::format("Python at least {}, ", byte_size(memory.python)) : "",
        byte_size(memory.checkpoint)));
  }
  print_result(text);
  return 0;
}

}  // namespace troupe::cli
