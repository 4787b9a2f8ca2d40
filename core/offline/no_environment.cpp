// An offline run without `env.id`: its spaces are stated in the config, or found in the data.

#include <nlohmann/json.hpp>

#include "core/config/described_adapter.hpp"
#include "core/offline/loading.hpp"
#include "core/options/document.hpp"
#include "core/rollout/fragment_source.hpp"
#include "core/support/json.hpp"

namespace troupe {
namespace {

/// An infinite bound is null in JSON.
std::string inline_toml(const nlohmann::json& value, const std::string& key = "") {
  if (value.is_null()) return key == "low" ? "-inf" : "inf";
  if (value.is_string()) return in_quotes(value.get<std::string>());
  if (!value.is_structured()) return json_text(value);
  std::string text;
  for (const auto& item : value.items()) {
    text += text.empty() ? "" : ", ";
    text += value.is_object() ? item.key() + " = " + inline_toml(item.value(), item.key())
                              : inline_toml(item.value(), key);
  }
  return value.is_object() ? "{" + text + "}" : "[" + text + "]";
}

void write_space(const nlohmann::json& space, FreeTable& into) {
  Document("space = " + inline_toml(space), "the data set", {}).read(Option("space", &into, ""));
}

class WithoutEnvironment final : public EnvAdapter {
 public:
  void declare(Options& options) override {
    options.add("env.observation", &observation_,
                "The observation space. Without it, what the data set holds.");
    options.add("env.action", &action_,
                "The action space. Required, unless the data set states it as Minari's do.");
    options.add("env.masked", &masked_,
                "Whether each observation comes with a mask of the allowed choices. Where the observation "
                "comes from the data set, so does this.");
  }

  std::unique_ptr<Env> make() const override {
    if (!config->algorithm->offline()) {
      config->refuse(
          "env",
          "\"env.id\" is missing, and {} learns by playing; name an environment, or learn from the "
          "data set alone with bc, cql, iql or marwil",
          config->algorithm_name);
    }
    if (config->evaluation.enabled)
      config->refuse(
          "evaluation",
          "evaluation needs an environment; give env.id, or remove [evaluation] and its [stop] rules");
    if (is_unstated(observation_) || is_unstated(action_)) ask_data_set();
    if (is_unstated(action_)) {
      config->refuse("env",
                     "\"env.action\" is missing, and a data set does not show which actions are allowed. "
                     "Without env.id, state them under [env]: action = {{ kind = \"box\", low = [-1.0], high "
                     "= [1.0] }} for numbers, or action = {{ kind = \"discrete\", n = 3 }} for choices");
    }
    return unplayable_env({{"agent", stated_space(*config, observation_, "env.observation"),
                            stated_space(*config, action_, "env.action"), masked_}});
  }

  std::unique_ptr<FragmentSource> serve(const RunSpec& /*spec*/, const WorkerId& /*id*/) const override {
    return nullptr;
  }

 private:
  static bool is_unstated(const FreeTable& space) { return space.json == "{}"; }

  void ask_data_set() const {
    const nlohmann::json found =
        parse_json(spaces_in_data(*config, config->algorithm->plan(*config).offline.value()));
    if (is_unstated(action_) && found.contains("action")) write_space(found["action"], action_);
    if (!is_unstated(observation_) || is_unstated(action_)) return;
    write_space(found.at("observation"), observation_);
    if (!config->given("env.masked"))
      masked_ =
          found.at("masked") == true && stated_space(*config, action_, "env.action").total_choices() > 0;
  }

  /// Filled in while the config is resolved, so that the run's own config has them and needs no data.
  mutable FreeTable observation_, action_;
  mutable bool masked_ = false;
};

const bool no_environment_registered = Registry<EnvAdapter>::add<WithoutEnvironment>(
    EnvAdapter::none, "No environment: an offline algorithm has offline.path, and env.id is left out.");

}  // namespace
}  // namespace troupe
