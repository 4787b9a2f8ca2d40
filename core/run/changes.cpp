#include "core/run/changes.hpp"

#include <fstream>

#include <nlohmann/json.hpp>

#include "core/options/document.hpp"
#include "core/rollout/served_sampler.hpp"
#include "core/run/resuming.hpp"
#include "core/support/json.hpp"

namespace troupe {
namespace {

using Spec = std::shared_ptr<const RunSpec>;

constexpr const char* changes_file = "changes.jsonl";
constexpr size_t file_limit = 1'000'000'000;

template <class... Types>
bool is_one_of(const Option::Field& field) {
  return (std::holds_alternative<Types*>(field) || ...);
}

bool may_change(const Option& option) {
  constexpr std::array tables{"algorithm.", "replay.", "stop.", "report.", "checkpoint."};
  // Such an option is read once, before the first update.
  if (option.key.starts_with("algorithm.initial_")) return false;
  return std::ranges::any_of(tables, [&](const char* table) { return option.key.starts_with(table); }) &&
         is_one_of<int64_t, size_t, double, Schedule, std::optional<int64_t>, std::optional<double>,
                   std::optional<Schedule>>(option.field);
}

std::string trimmed(std::string text) {
  return text.erase(text.find_last_not_of(" \t") + 1).erase(0, text.find_first_not_of(" \t"));
}

std::string key_of(const std::string& setting) {
  return trimmed(setting.substr(0, setting.find('=')));
}

std::string table_of(const PolicySpec& policy) {
  return "policies." + policy.name + ".";
}

/// The policy that the key is for alone, or null.
const PolicySpec* owner_of(const RunSpec& spec, const std::string& key) {
  const auto found = std::ranges::find_if(
      spec.policies, [&](const PolicySpec& policy) { return key.starts_with(table_of(policy)); });
  return found == spec.policies.end() ? nullptr : &*found;
}

/// Listed policies come first, so those before a named one are listed too, and all keep their places.
std::unique_ptr<Config> with_named_policies(const RunSpec& spec, std::span<const std::string> settings) {
  std::vector<std::string> tables;
  size_t listed = spec.config().policies.size();
  for (const std::string& setting : settings) {
    const PolicySpec* owner = owner_of(spec, setting);
    for (; owner && spec.policies.data() + listed <= owner; ++listed)
      tables.push_back(table_of(spec.policies[listed]) + "frozen=false");
  }
  return spec.config().copy(tables);
}

/// Whether it is a budget that the run has spent, and the config gives one of another kind.
bool makes_way(const std::string& key, const std::string& value, const Config& config, const Tally& tally) {
  if (!key.starts_with("stop.")) return false;
  Document budgets(fmt::format("{} = {}", key, value), changes_file, {});
  for (const Option& option : config.options()) {
    if (option.key.starts_with("stop.") && !option.text().empty())
      budgets.set(option.key + "=" + option.text());
  }
  drop_spent_budgets(budgets, tally);
  return budgets.value(key).empty();
}

}  // namespace

std::vector<std::string> for_every_policy(const RunSpec& spec, std::span<const std::string> settings) {
  std::vector<std::string> all(settings.begin(), settings.end());
  for (size_t p = 0; p < spec.config().policies.size(); ++p) {
    const Document own("algorithm = " + spec.config().policies[p].algorithm.toml, "", {});
    const std::string table = table_of(spec.policies[p]);
    for (const std::string& setting : settings) {
      const std::string key = key_of(setting);
      if (!own.value(key).empty() && std::ranges::count(settings, table + key, key_of) == 0)
        all.push_back(table + trimmed(setting));
    }
  }
  return all;
}

Spec with_changes(const Spec& spec, std::span<const std::string> settings) {
  std::unique_ptr<Config> config = with_named_policies(*spec, settings);
  for (const std::string& setting : settings) {
    const size_t equals = setting.find('=');
    if (equals == std::string::npos)
      fail<UsageError>("a change must be KEY=VALUE, not {}", in_quotes(setting));
    const std::string key = key_of(setting);
    const PolicySpec* owner = owner_of(*spec, key);
    const Option* option = config->options().find(key.substr(owner ? table_of(*owner).size() : 0));
    if (!option) option = config->options().find(key);
    if (option && option->is_fixed)
      fail<UsageError>("{} cannot change, since the run's saved state depends on it", in_quotes(key));
    if (option && !may_change(*option)) {
      fail<UsageError>(
          "{} cannot change while the run goes on; numbers and schedules can, under [algorithm], [replay], "
          "[stop], [report] and [checkpoint]",
          in_quotes(key));
    }
    const std::string value = trimmed(setting.substr(equals + 1));
    if (value.empty()) fail<UsageError>("the change of {} has no value", in_quotes(key));
    config->change(key, value);
  }
  Spec revised = RunSpec::revise(spec, std::move(config));
  if (revised->config().env.is_external() && revised->config().evaluation.enabled)
    fail<UsageError>("that needs [evaluation], and Troupe cannot play another program's episodes");
  if (ServedSampler::signature(*revised) != ServedSampler::signature(*spec))
    fail<UsageError>("that would change the model, which the run's weights would then not fit");
  return revised;
}

void record_changes(const fs::path& folder, const Config& before, const Config& after, int64_t env_steps) {
  std::string lines = fs::exists(folder / changes_file) ? read_text(folder / changes_file, file_limit) : "";
  for (const auto& [key, first] : after.changed()) {
    const std::string now = after.text_of(key).value_or("");
    if (before.changed().contains(key) && before.text_of(key) == now) continue;
    lines += json_text(nlohmann::ordered_json{
        {"env_steps", env_steps}, {"key", key}, {"value", now}, {"configured", first}});
    lines += '\n';
  }
  replace_file(folder / changes_file, lines);
}

Spec with_recorded_changes(const Spec& spec, const fs::path& folder, const Tally& tally, const Log& log) {
  std::map<std::string, nlohmann::json> last;
  std::ifstream in(folder / changes_file, std::ios::binary);
  for (size_t number = 1; const auto line = read_json_line(in); ++number) {
    if (line->is_null()) continue;
    const auto has = [&](const char* key) { return line->contains(key) && line->at(key).is_string(); };
    if (!has("key") || !has("value") || !has("configured"))
      fail<UsageError>("{}:{}: this is no change; mend the line or remove it",
                       (folder / changes_file).string(), number);
    last[line->at("key")] = *line;
  }
  const Config& config = spec->config();
  std::vector<std::string> settings;
  for (const auto& [key, change] : last) {
    const PolicySpec* owner = owner_of(*spec, key);
    const Config& own = owner ? spec->config(static_cast<size_t>(owner - spec->policies.data())) : config;
    const std::string own_key = key.substr(owner ? table_of(*owner).size() : 0);
    const std::optional<std::string> text = own.text_of(own_key);
    if (!text || config.changed().contains(key)) continue;
    const auto value = change["value"].get<std::string>();
    const bool is_users = own.given(own_key) || text->empty();
    if (is_users && text != change["configured"].get<std::string>() && text != value) continue;
    if (text->empty() && makes_way(key, value, config, tally)) continue;
    settings.push_back(fmt::format("{}={}", key, value));
    log(Severity::info, fmt::format("setting {} = {}, as in {}", key, value, changes_file));
  }
  return settings.empty() ? spec : with_changes(spec, settings);
}

}  // namespace troupe
