#include "core/run/resuming.hpp"

#include <fmt/format.h>

#include "core/checkpoint/checkpoint_store.hpp"
#include "core/checkpoint/trust.hpp"
#include "core/envs/adapter.hpp"
#include "core/options/document.hpp"
#include "core/spec/torch_encoder.hpp"

namespace troupe {
namespace {

bool has_same_kind(const Document& saved, const Config& own) {
  const auto text = [&](const char* key) {
    std::string value;
    saved.read(Option(key, &value, ""));
    return value;
  };
  const std::string env = text("env.id") + text("env.factory");
  return (own.algorithm_was_chosen() || text("algorithm.name") == own.algorithm_name) &&
         (env.empty() ? EnvAdapter::none : env) == own.env.id;
}

void tell_what_is_kept(const Config& own, const Config& resumed, const Log& log) {
  std::vector<std::string> kept;
  if (resumed.evaluation.enabled && !own.evaluation.enabled) kept.emplace_back("[evaluation]");
  for (const Option& option : resumed.options()) {
    if (!option.applies() || !resumed.was_kept(option.key)) continue;
    const Option* usual = own.options().find(option.key);
    if (usual ? usual->text() != option.text() : !resumed.is_untouched(option.key))
      kept.push_back(fmt::format("{} = {:.200}", option.key, option.text()));
  }
  if (log && !kept.empty())
    log(Severity::info, fmt::format("keeping {}, as in the checkpoint", fmt::join(kept, ", ")));
}

}  // namespace

void drop_spent_budgets(Document& config, const Tally& tally) {
  const std::array<std::pair<const char*, double>, 3> budgets{{{"stop.env_steps", tally.env_steps},
                                                               {"stop.updates", tally.updates},
                                                               {"stop.seconds", tally.seconds}}};
  if (std::ranges::none_of(budgets, [&](const auto& budget) { return config.overridden(budget.first); }))
    return;
  for (const auto& [key, spent] : budgets) {
    double limit = infinity;
    config.read(Option(key, &limit, ""));
    if (!config.overridden(key) && spent >= limit) config.erase(key);
  }
}

void follow_teachers_data(Document& config, const fs::path& folder) {
  const fs::path data = folder / "data.safetensors";
  if (!config.value("offline.teacher").empty() && !config.overridden("offline.path") && fs::exists(data))
    config.set("offline.path=" + in_quotes(data.string()));
}

void keep_scripted_encoders(Config& config, const fs::path& folder, const Log& log) {
  if (config.model.torch.empty()) return;
  const CheckpointStore::Search search = CheckpointStore(folder).newest_whole(Load::settings);
  if (!search.checkpoint || !search.checkpoint->encoders.find("encoder-0.pt")) return;
  const Document saved(search.checkpoint->config, (search.folder / "config.toml").string(), {});
  Trust trust(folder, saved, search.checkpoint->encoders);
  if (config.trusts_runs) trust.grant(log);
  if (trust.allows_encoders()) config.model.encoders = encoders_in(search.checkpoint->encoders, true);
}

std::unique_ptr<Config> with_kept_settings(const Config& own, const fs::path& folder, const Log& log) {
  if (own.is_complete()) return nullptr;
  const CheckpointStore::Search search = CheckpointStore(folder).newest_whole(Load::settings);
  if (!search.checkpoint) return nullptr;
  auto both = std::make_unique<Document>(search.checkpoint->config, (search.folder / "config.toml").string(),
                                         std::span<const std::string>());
  // The run folder refuses another algorithm or environment, and says why.
  if (!has_same_kind(*both, own)) return nullptr;
  Trust trust(folder, *both, search.checkpoint->encoders);
  if (own.trusts_runs) trust.grant(log);
  own.lay_over(*both);
  follow_teachers_data(*both, folder);
  drop_spent_budgets(*both, search.checkpoint->tally);
  trust.screen(*both, Trust::Need::resuming, log);
  std::unique_ptr<Config> resumed = own.resumed_as(std::move(both));
  if (trust.allows_python()) resumed->code_folders.push_back(trust.run_folder());
  tell_what_is_kept(own, *resumed, log);
  return resumed;
}

}  // namespace troupe
