// The settings of an environment that differs for evaluation.

#include "core/config/config.hpp"
#include "core/options/document.hpp"
#include "core/support/text.hpp"

namespace troupe {
namespace {

/// Whether the policies, or the process that runs Python, depend on the setting.
bool is_shared(const std::string& key) {
  constexpr std::array shared{"env.python",      "env.python_path", "env.action_scale", "env.action_repeat",
                              "env.frame_stack", "env.history",     "env.copies"};
  return std::ranges::any_of(
      shared, [&](const std::string& own) { return key == own || key.starts_with(own + "."); });
}

}  // namespace

bool Config::evaluates_a_factory() const {
  if (evaluation.env.json == "{}") return false;
  const std::string factory = Document("env = " + evaluation.env.toml, "", {}).value("env.factory");
  return !factory.empty() && factory != "\"\"";
}

std::unique_ptr<Config> Config::with_evaluation_env() const {
  const std::string where = origin("evaluation.env");
  const Document differences("env = " + evaluation.env.toml, where, {});
  auto document = std::make_unique<Document>(to_toml(), where, std::span<const std::string>());
  document->erase("evaluation.env");
  if (!differences.value("env.id").empty() || !differences.value("env.factory").empty()) {
    // Another environment has its own defaults. A saved config gives those of the first too.
    for (const Option& option : options_) {
      const bool is_chosen = given(option.key) && !is_untouched(option.key);
      const bool is_kept = is_shared(option.key) || (is_chosen && option.key != "env.factory");
      if (option.key == "env.id" || (option.key.starts_with("env.") && !is_kept)) document->erase(option.key);
    }
  }
  for (const std::string& table : differences.empty_tables()) {
    if (table != "env") document->erase(table);
  }
  for (const std::string& key : differences.keys()) {
    if (is_shared(key))
      refuse("evaluation.env", "{} cannot differ in an evaluation; remove it from evaluation.env",
             in_quotes(key));
  }
  // A curriculum would overwrite an argument of the same name.
  for (const std::string& key : differences.keys()) {
    constexpr std::string_view args = "env.args.";
    if (key.starts_with(args)) document->erase("env.schedule." + key.substr(args.size()));
  }
  document->set("env=" + evaluation.env.toml, where + ", in evaluation.env");
  auto other = from(std::move(document), Unused::dropped_unless_overridden);
  other->take_context(*this);
  other->already_tried = true;
  return other;
}

}  // namespace troupe
