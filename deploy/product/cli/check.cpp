#include <fmt/format.h>

#include "core/checkpoint/saved_run.hpp"
#include "core/envs/trial.hpp"
#include "core/kernels/vector_math.hpp"
#include "core/offline/loading.hpp"
#include "core/run/inheritance.hpp"
#include "core/run/memory_estimate.hpp"
#include "core/run/preflight.hpp"
#include "deploy/product/cli/commands.hpp"
#include "deploy/product/cli/console.hpp"

namespace troupe::cli {

int check(const Arguments& arguments) {
  auto loaded = Config::load(arguments.path, arguments.overrides);
  if (loaded->lists_nodes()) loaded->spread();
  const auto spec = inherit(RunSpec::resolve(std::move(loaded)), {}, print_log);
  const Config& config = spec->config();
  // A cluster's nodes each check their own machine.
  config.nodes.clustered() ? check_run(*spec, print_log)
                           : check_machine(*spec, config.nodes.head(), print_log);
  if (const auto& data = spec->plan.data_set(); data && (!data->paths.empty() || data->teacher.empty()))
    load_offline_data(*spec, print_log);
  load_first_weights(*spec, print_log);
  constexpr size_t steps = 1000;
  const Trial trial = config.env.is_external()
                          ? Trial()
                          : try_env(spec->env_maker(1), spec->env, config.env.id, steps,
                                    static_cast<uint64_t>(config.seed), spec->curriculum);
  if (!trial.objection.empty()) print_log(Severity::warning, trial.objection);

  // As comments, so that the output is itself a config.
  std::string text = config.to_toml() + "\n";
  const auto note = [&](std::string line) {
    std::ranges::replace_if(line, [](unsigned char c) { return c < 0x20; }, ' ');
    text += "# " + line + "\n";
  };
  if (!config.env.is_external())
    note(fmt::format(
        "{}: {} random steps, in which {} episodes ended{}", config.env.id, steps, trial.episodes,
        trial.episodes > 0 ? fmt::format(" with a mean return of {:.1f}", trial.mean_return) : ""));
  for (const PolicySpec& policy : spec->policies) {
    note(fmt::format("policy {}: observes {}, acts in {}{}, {} parameters", in_quotes(policy.name),
                     policy.agent.observation.describe(), policy.agent.action.describe(),
                     policy.agent.masked ? " with masks" : "",
                     with_commas(static_cast<long long>(policy.model.size()))));
    for (const std::string& line : policy.model.describe()) note("  " + line);
  }
  note(config.model.backend == "fused" ? "backend: fused, on " + kernels::instruction_sets().front()
                                       : "backend: torch");
  for (const NodeEntry& node : config.nodes.listed()) {
    const MemoryEstimate memory = estimate_memory(*spec, node);
    note(fmt::format(
        "{}memory: about {} beside the program (models {}, fragments {}, replay {}, {}and {} while saving)",
        config.nodes.clustered() ? fmt::format("node {} ({}), ", node.name, node.role_names()) : "",
        byte_size(memory.total()), byte_size(memory.models), byte_size(memory.fragments),
        byte_size(memory.replay),
        memory.python > 0 ? fmt::format("Python at least {}, ", byte_size(memory.python)) : "",
        byte_size(memory.checkpoint)));
  }
  print_result(text);
  return 0;
}

}  // namespace troupe::cli
