#include <fmt/format.h>

#include "core/rollout/evaluator.hpp"
#include "core/run/saved_run.hpp"
#include "deploy/cli/commands.hpp"
#include "deploy/cli/console.hpp"

namespace troupe::cli {

int eval(const Arguments& arguments) {
  const SavedRun run = open_saved_run(arguments.path, arguments.overrides, print_log);
  Evaluator evaluator(*run.spec, arguments.seed.value_or(run.spec->config().seed), arguments.episodes);
  evaluator.begin(run.weights, 0, arguments.episodes);
  evaluator.advance(infinity);

  std::vector<double> returns;
  std::vector<int64_t> lengths;
  for (const Episode& episode : evaluator.episodes()) {
    returns.push_back(episode.total_return);
    lengths.push_back(episode.length);
  }
  print_result(fmt::format("{{\"episodes\":{},\"episode_return\":{},\"returns\":[{}],\"lengths\":[{}]}}\n",
                           returns.size(), mean_return(evaluator.episodes()), fmt::join(returns, ","),
                           fmt::join(lengths, ",")));
  return 0;
}

}  // namespace troupe::cli
