#include "core/run/saved_run.hpp"

#include <fmt/format.h>

#include "core/envs/spec_json.hpp"
#include "core/run/checkpoint_store.hpp"

namespace troupe {

SavedRun open_saved_run(const fs::path& path, std::span<const std::string> overrides, const Log& log,
                        SavedRun::Use use) {
  CheckpointStore::Search search;
  if (is_checkpoint(path)) {
    try {
      search = {read_checkpoint(path, Load::weights), path, {}};
    } catch (const Error& error) {
      fail<UsageError>("cannot open the checkpoint {}: {}", path.string(), error.what());
    }
  } else {
    search = CheckpointStore(path).newest_whole(Load::weights);
  }
  for (const auto& [folder, reason] : search.skipped) {
    log(Severity::warning, fmt::format("skipping the checkpoint {}: {}", folder.string(), reason));
  }
  if (!search.checkpoint) {
    std::error_code ignored;
    fail<UsageError>("{} {}; give a run folder or one of its checkpoints", path.string(),
                     fs::exists(path, ignored) ? "holds no whole checkpoint" : "does not exist");
  }
  auto config = Config::parse(search.checkpoint->config, (search.folder / "config.toml").string(), overrides);
  std::optional<EnvSpec> known;
  if (use == SavedRun::Use::policies && !config->env.adapter.empty())
    known = env_spec_from_json(search.checkpoint->spaces);
  auto spec = RunSpec::resolve(std::move(config), std::move(known));
  try {
    Weights weights = unpack_weights(*spec, search.checkpoint->learner);
    return {std::move(spec), std::move(weights)};
  } catch (const Error& error) {
    fail<UsageError>("the weights in {} do not suit the config: {}", search.folder.string(), error.what());
  }
}

std::vector<Batch> load_first_weights(const RunSpec& spec, const Log& log) {
  const Config& config = spec.config();
  std::vector<Batch> weights(spec.policies.size());
  for (size_t p = 0; p < config.policies.size(); ++p) {
    const Config::PolicyEntry& entry = config.policies[p];
    if (entry.from.empty()) continue;
    try {
      const SavedRun saved = open_saved_run(entry.from, {}, log, SavedRun::Use::policies);
      const auto& theirs = saved.spec->policies;
      const auto found =
          theirs.size() == 1 ? theirs.begin() : std::ranges::find(theirs, entry.name, &PolicySpec::name);
      if (found == theirs.end())
        fail("it has several policies, and none is called {}", in_quotes(entry.name));
      if (found->model.describe() != spec.policies[p].model.describe()) {
        fail("its model is [{}]; give this run the same", fmt::join(found->model.describe(), "; "));
      }
      weights[p] = saved.weights.policies[static_cast<size_t>(found - theirs.begin())];
      if (!entry.frozen && config.model.normalize_observations && weights[p].section("filter").empty()) {
        fail("it was trained on raw observations; set model.normalize_observations = false");
      }
    } catch (const Error& error) {
      config.refuse("policies." + entry.name + ".from", "cannot start from {}: {}", entry.from, error.what());
    }
  }
  return weights;
}

}  // namespace troupe
