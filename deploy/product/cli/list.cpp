#include <algorithm>

#include "core/envs/adapter.hpp"
#include "core/learning/run_spec.hpp"
#include "deploy/product/cli/commands.hpp"
#include "deploy/product/cli/console.hpp"

namespace troupe::cli {
namespace {

const std::vector<std::string> example_policy{"NAME"};

/// The options that every run has, or else those that an algorithm or environment adds or gives
/// another default.
std::string describe_options(std::string_view algorithm, std::string_view env, bool markdown) {
  const Config common("", "", example_policy);
  const Config config(algorithm, env, example_policy);
  std::string text;
  for (const Option& option : config.options()) {
    const Option* shared = common.options().find(option.key);
    const bool names_it = option.key == "env.id" || option.key == "algorithm.name";
    if (!(algorithm.empty() && env.empty()) && shared && (names_it || shared->text() == option.text()))
      continue;
    const std::string value =
        option.text().empty() || option.text() == "\"\"" || names_it ? "not set" : option.text();
    const std::string help =
        option.help + (option.condition.empty() ? "" : " Only with " + option.condition + ".");
    text += markdown ? fmt::format("| `{}` | {} | {} | {} |\n", option.key,
                                   value == "not set" ? "" : "`" + value + "`", option.expectation(), help)
                     : fmt::format("{} = {}  ({})\n    {}\n", option.key, value, option.expectation(), help);
  }
  if (text.empty()) return "It has no options.\n";
  return markdown ? "| Key | Default | Takes | Meaning |\n|---|---|---|---|\n" + text : text;
}

template <class Base>
std::string describe_entry(const std::string& name, bool markdown) {
  const auto& entry = *Registry<Base>::find(name);
  constexpr bool is_algorithm = std::is_same_v<Base, Algorithm>;
  return (markdown ? fmt::format("\n### {}\n\n{}\n\n", entry.name, entry.summary)
                   : fmt::format("{}: {}\n\n", entry.name, entry.summary)) +
         describe_options(is_algorithm ? name : "", is_algorithm ? "" : name, markdown);
}

template <class Base>
std::string summaries() {
  std::string text;
  for (const std::string& name : Registry<Base>::names()) {
    text += fmt::format("  {:<26}{}\n", name, Registry<Base>::find(name)->summary);
  }
  return text;
}

std::string reference() {
  std::string text =
      "# Config reference\n\n"
      "Every option, as printed by `troupe list --markdown`. [Configs](config.md) says how to write them.\n\n"
      "## Every run\n\n" +
      describe_options("", "", true) +
      "\n## Algorithms\n\nEach has the options under its name, and changes the defaults of any that are "
      "listed above too.\n";
  for (const std::string& name : Registry<Algorithm>::names()) text += describe_entry<Algorithm>(name, true);
  text += "\n## Environments\n";
  for (const std::string& name : Registry<EnvFactory>::names())
    text += describe_entry<EnvFactory>(name, true);
  for (const std::string& name : Registry<EnvAdapter>::names())
    text += describe_entry<EnvAdapter>(name, true);
  return text;
}

std::string describe_topic(const std::string& topic) {
  if (topic.empty()) {
    return fmt::format(
        "Algorithms (algorithm.name):\n{}\nEnvironments (env.id):\n{}\nEnvironments in other programs:\n{}\n"
        "`troupe list NAME` shows the options of one of these, and `troupe list options` those of every "
        "run.\n",
        summaries<Algorithm>(), summaries<EnvFactory>(), summaries<EnvAdapter>());
  }
  if (topic == "options") return describe_options("", "", false);
  if (Registry<Algorithm>::find(topic)) return describe_entry<Algorithm>(topic, false);
  if (Registry<EnvFactory>::find(topic)) return describe_entry<EnvFactory>(topic, false);
  if (Registry<EnvAdapter>::find(topic))
    return describe_entry<EnvAdapter>(Registry<EnvAdapter>::find(topic)->name, false);
  std::vector<std::string> topics = Registry<Algorithm>::names();
  std::ranges::copy(Registry<EnvFactory>::names(), std::back_inserter(topics));
  topics.emplace_back("options");
  fail<UsageError>("there is no {} to list; did you mean {}?", in_quotes(topic),
                   in_quotes(nearest(topic.substr(0, 100), topics)));
}

}  // namespace

int list(const Arguments& arguments) {
  print_result(arguments.markdown ? reference() : describe_topic(arguments.topic));
  return 0;
}

}  // namespace troupe::cli
