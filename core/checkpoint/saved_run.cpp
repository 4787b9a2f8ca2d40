#include "core/checkpoint/saved_run.hpp"

#include <sstream>

#include <fmt/format.h>

#include "core/checkpoint/checkpoint_store.hpp"
#include "core/envs/adapter.hpp"
#include "core/envs/spec_json.hpp"

namespace troupe {
namespace {

/// A resolved config for its policies alone. The program that opens it may know neither its environment
/// nor its callbacks, and the spaces come from the checkpoint.
std::string without_environment(const std::string& config) {
  std::istringstream lines(config);
  std::string kept;
  std::string table;
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with('[')) table = line;
    if (!table.starts_with("[env") && !(table.empty() && line.starts_with("callbacks "))) kept += line;
    kept += '\n';
  }
  return fmt::format("{}[env]\nid = \"{}\"\n", kept, EnvAdapter::host);
}

std::string bounds_of(const Space& action, size_t i) {
  return fmt::format("[{}, {}]", action.low()[i] + action.starts()[i], action.high()[i] + action.starts()[i]);
}

/// A model gives actions as shares of their range, so under other bounds they would mean something else.
void check_same_action(const AgentSpec& own, const AgentSpec& saved) {
  for (size_t i = 0; i < std::min(own.action.size(), saved.action.size()); ++i) {
    if (bounds_of(own.action, i) == bounds_of(saved.action, i)) continue;
    fail("number {} of the action had the bounds {} when it was trained, and has {} now", i,
         bounds_of(saved.action, i), bounds_of(own.action, i));
  }
}

}  // namespace

void check_same_actions(const EnvSpec& env, const std::string& saved_spaces) {
  if (saved_spaces.empty()) return;
  for (const AgentSpec& saved : env_spec_from_json(saved_spaces).agents) {
    const auto own = std::ranges::find(env.agents, saved.name, &AgentSpec::name);
    if (own != env.agents.end()) check_same_action(*own, saved);
  }
}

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
  const Checkpoint& saved = *search.checkpoint;
  std::optional<EnvSpec> known;
  if (use == SavedRun::Use::policies && !saved.spaces.empty()) known = env_spec_from_json(saved.spaces);
  auto config = Config::parse(known ? without_environment(saved.config) : saved.config,
                              (search.folder / "config.toml").string(), overrides);
  // Without spaces the environment is made and asked, which must not run somebody else's Python.
  if (use == SavedRun::Use::policies && !known && config->env.adapter == EnvAdapter::python)
    fail<UsageError>("the checkpoint {} has no spaces.json, and names Python code", search.folder.string());
  auto spec = RunSpec::resolve(std::move(config), std::move(known));
  try {
    check_same_actions(spec->env, saved.spaces);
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
      check_same_action(spec.policies[p].agent, found->agent);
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
