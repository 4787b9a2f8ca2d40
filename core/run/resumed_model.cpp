#include "core/run/resumed_model.hpp"

#include "core/checkpoint/checkpoint_store.hpp"
#include "core/checkpoint/saved_run.hpp"

namespace troupe {

std::shared_ptr<const RunSpec> with_first_models(std::shared_ptr<const RunSpec> spec, const Log& log) {
  const Config& config = spec->config();
  if (!config.model.images || config.given("model.images")) return spec;
  for (const Config::PolicyEntry& entry : config.policies) {
    if (entry.from.empty()) continue;
    std::shared_ptr<const RunSpec> theirs;
    try {
      theirs =
          open_saved_run(entry.from, {}, [](Severity, const std::string&) {}, SavedRun::Use::policies).spec;
    } catch (const Error&) {
      return spec;  // Loading its weights says why.
    }
    std::vector<std::string> images = theirs->config().model.images.value_or(std::vector<std::string>());
    if (images == config.model.images) continue;
    auto kept = Config::parse(config.to_toml(), "the config");
    std::optional given(std::move(images));
    const Option option("model.images", &given, "");
    kept->adopt(option);
    log(Severity::info, fmt::format("keeping model.images = {} of {}", option.text(), entry.from));
    if (config.nodes.clustered()) kept->spread();
    return RunSpec::resolve(std::move(kept), spec->env);
  }
  return spec;
}

std::shared_ptr<const RunSpec> with_saved_model(std::shared_ptr<const RunSpec> spec, const fs::path& folder,
                                                const Log& log) {
  const CheckpointStore::Search search = CheckpointStore(folder).newest_whole(Load::weights);
  if (!search.checkpoint) return spec;
  const Config& config = spec->config();
  const auto saved = Config::parse(search.checkpoint->config, (search.folder / "config.toml").string());
  // The run folder refuses these, and says why.
  if (saved->algorithm_name != config.algorithm_name || saved->env.id != config.env.id) return spec;

  if (saved->version == 1 && !saved->model.images && config.model.images)
    saved->model.images = images_of_version_1(spec->policies);

  std::unique_ptr<Config> kept;
  for (const Option& theirs : saved->options()) {
    if (!theirs.key.starts_with("model.") || theirs.forget || config.given(theirs.key) ||
        config.options().find(theirs.key)->text() == theirs.text() ||
        (theirs.key == "model.images" && !saved->model.images))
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
