#include "core/run/saved_run.hpp"

#include "core/run/checkpoint_store.hpp"

namespace troupe {

SavedRun open_saved_run(const fs::path& path, std::span<const std::string> overrides, const Log& log) {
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
  auto spec = RunSpec::resolve(
      Config::parse(search.checkpoint->config, (search.folder / "config.toml").string(), overrides));
  try {
    Weights weights = unpack_weights(*spec, search.checkpoint->learner);
    return {std::move(spec), std::move(weights)};
  } catch (const Error& error) {
    fail<UsageError>("the weights in {} do not suit the config: {}", search.folder.string(), error.what());
  }
}

}  // namespace troupe
