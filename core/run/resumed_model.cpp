#include "core/run/resumed_model.hpp"

#include "core/checkpoint/checkpoint_store.hpp"

namespace troupe {

std::shared_ptr<const RunSpec> with_saved_model(std::shared_ptr<const RunSpec> spec, const fs::path& folder,
                                                const Log& log) {
  const CheckpointStore::Search search = CheckpointStore(folder).newest_whole(Load::weights);
  if (!search.checkpoint) return spec;
  const Config& config = spec->config();
  const auto saved = Config::parse(search.checkpoint->config, (search.folder / "config.toml").string());
  // The run folder refuses these, and says why.
  if (saved->algorithm_name != config.algorithm_name || saved->env.id != config.env.id) return spec;

  std::unique_ptr<Config> kept;
  for (const Option& theirs : saved->options()) {
    if (!theirs.key.starts_with("model.") || theirs.forget || config.given(theirs.key) ||
        config.options().find(theirs.key)->text() == theirs.text())
      continue;
    if (!kept) kept = Config::parse(config.to_toml(), "the resumed config");
    kept->adopt(theirs);
    log(Severity::info, fmt::format("keeping the checkpoint's {} = {}", theirs.key, theirs.text()));
  }
  if (!kept) return spec;
  if (config.nodes.clustered()) kept->spread();
  return RunSpec::resolve(std::move(kept), spec->env);
}

}  // namespace troupe
