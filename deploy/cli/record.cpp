#include "core/offline/data_set.hpp"
#include "core/offline/recording.hpp"
#include "deploy/cli/commands.hpp"
#include "deploy/cli/console.hpp"
#include "deploy/cli/folders.hpp"

namespace troupe::cli {

int record(const Arguments& arguments) {
  const fs::path file = arguments.out;
  require_replaceable(file, arguments);
  const SavedRun run =
      open_saved_run(arguments.path, arguments.overrides, print_log, SavedRun::Use::playing, arguments.trust);
  if (file.has_parent_path()) create_folder(file.parent_path());
  const size_t policy = run.spec->policy_named(arguments.policy);
  const Batch table = record_episodes(run, {.policy = policy,
                                            .behaviour = arguments.behaviour,
                                            .seed = arguments.seed.value_or(run.spec->config().seed),
                                            .episodes = arguments.steps ? SIZE_MAX : arguments.episodes,
                                            .steps = arguments.steps.value_or(SIZE_MAX)});
  const DataSet data = to_data_set({table, {}}, run.spec->policies[policy].agent);
  write_data_set(file, table, run.spec->config().env.id);
  print_result(fmt::format("{{\"episodes\":{},\"steps\":{},\"episode_return\":{}}}\n", data.episodes,
                           data.steps, data.mean_return));
  return 0;
}

}  // namespace troupe::cli
