#include <nlohmann/json.hpp>

#include "core/config/pickles.hpp"
#include "core/envs/adapter.hpp"
#include "core/support/json.hpp"
#include "core/support/machine.hpp"
#include "deploy/cli/commands.hpp"
#include "deploy/cli/console.hpp"
#include "deploy/cli/training.hpp"
#include "net/python/python_process.hpp"

namespace troupe::cli {

/// deploy/python/troupe/sweeps/sweeping.py does the work, and runs this program for each trial.
int sweep(const Arguments& arguments) {
  const auto& given = arguments.sweep;
  if (given.vary.empty() && given.search.empty())
    fail<UsageError>("give --vary or --search; see `troupe sweep --help`");
  if (given.search.empty() != (given.trials == 0)) fail<UsageError>("--search and --trials go together");
  const auto config = load_config(arguments);
  const auto& stop = config->stop;
  if (!stop.env_steps && !stop.updates && !stop.seconds)
    config->refuse("stop", "a trial must end; set stop.env_steps, stop.updates or stop.seconds");
  if (config->env.adapter == EnvAdapter::none)
    config->refuse("env",
                   "a sweep ranks its trials by their returns, which needs an environment; give env.id");

  auto sources = nlohmann::json::object();
  for (const Pickle& pickle : pickles) {
    if (config->text_of(pickle.key) == in_quotes(pickle.reference()))
      sources[pickle.name] = pickle.source(*config).string();
  }
  net::PythonProcess python(
      *config, net::task_text(nlohmann::json{{"task", "sweep"},
                                             {"program", fs::read_symlink("/proc/self/exe").string()},
                                             {"config", arguments.path},
                                             {"overrides", arguments.overrides},
                                             {"out", arguments.out},
                                             {"vary", given.vary},
                                             {"search", given.search},
                                             {"identity", config->algorithm_name + " " + config->env.id},
                                             {"trust", arguments.trust},
                                             {"pickles", sources},
                                             {"seeds", given.seeds},
                                             {"first_seed", config->seed},
                                             {"trials", given.trials},
                                             {"jobs", given.jobs > 0 ? given.jobs : cpu_limit()},
                                             {"cores", cpu_limit()},
                                             {"storage", given.storage},
                                             {"episodes", arguments.episodes}}));
  const nlohmann::json answer = parse_json(net::as_text(python.receive(infinity)));
  if (answer.contains("refusal")) throw UsageError(answer["refusal"].get<std::string>());
  print_result(json_text(answer["ranking"]) + "\n");
  return answer["ranking"][0]["return"].is_null() ? exit_failed : 0;
}

}  // namespace troupe::cli
