#include <algorithm>

#include "core/config/defaults.hpp"
#include "core/envs/adapter.hpp"
#include "core/spec/run_spec.hpp"
#include "deploy/cli/commands.hpp"
#include "deploy/cli/console.hpp"

namespace troupe::cli {
namespace {

const std::vector<std::string> example_policy{"NAME"};

/// The kinds of task that the listed defaults are for. The first is the one that is not named.
const std::array<std::pair<const char*, Task>, 5> tasks{{
    {"", {.numbers = 8, .step_bytes = 32, .env_steps = 1'000'000}},
    {"continuous actions",
     {.continuous_actions = 6, .numbers = 17, .step_bytes = 68, .env_steps = 1'000'000}},
    {"grids", {.image_side = 10, .step_bytes = 400, .env_steps = 1'000'000}},
    {"pictures", {.image_side = 84, .step_bytes = 28'224, .env_steps = 1'000'000}},
    {"no stop.env_steps", {.numbers = 8, .step_bytes = 32}},
}};

/// An option's default, and after it those that differ on other tasks.
std::string defaults_of(const std::string& key, const std::deque<Config>& suited, bool markdown) {
  const auto shown = [&](size_t task) {
    const std::string text = suited[task].options().find(key)->text();
    if (text.empty() || text == "\"\"") return std::string(markdown ? "" : "not set");
    return markdown ? "`" + text + "`" : text;
  };
  std::string text = shown(0);
  for (size_t task = 1; task < suited.size(); ++task) {
    if (shown(task) != shown(0)) text += fmt::format("; {} with {}", shown(task), tasks.at(task).first);
  }
  return text;
}

/// The options that every run has, or else those that an algorithm or environment adds or gives
/// another default.
std::string describe_options(std::string_view algorithm, std::string_view env, bool markdown) {
  const Config common("", "", example_policy);
  std::deque<Config> suited;
  for (const auto& [name, task] : tasks) {
    Defaults defaults(suited.emplace_back(algorithm, env, example_policy), task);
    if (suited.back().algorithm) suited.back().algorithm->suit(defaults);
  }
  std::string text;
  for (const Option& option : suited[0].options()) {
    const Option* shared = common.options().find(option.key);
    const auto same = [&](const Config& config) {
      return config.options().find(option.key)->text() == shared->text();
    };
    const bool names_it = option.key == "env.id" || option.key == "algorithm.name";
    if (!(algorithm.empty() && env.empty()) && shared && (names_it || std::ranges::all_of(suited, same)))
      continue;
    const std::string value = !names_it  ? defaults_of(option.key, suited, markdown)
                              : markdown ? ""
                                         : "not set";
    const std::string help =
        option.help + (option.condition.empty() ? "" : " Only with " + option.condition + ".");
    text += markdown ? fmt::format("| `{}` | {} | {} | {} |\n", option.key, value, option.expectation(), help)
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
      "Every option, as printed by `troupe list --markdown`. [Configs](config.md) says how to write them. "
      "A run replaces some of these defaults with [ones that suit its task](defaults.md), which `troupe "
      "check` shows.\n\n"
      "## Every run\n\n" +
      describe_options("", "", true) +
      "\n## Algorithms\n\nEach has the options under its name, and changes the defaults of any that are "
      "listed above too. [Defaults](defaults.md) depend on the task: those here are for a run of a million "
      "steps.\n";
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
  fail<UsageError>("there is no {} to list{}", in_quotes(topic), suggestion(topic, topics));
}

}  // namespace

int list(const Arguments& arguments) {
  print_result(arguments.markdown ? reference() : describe_topic(arguments.topic));
  return 0;
}

}  // namespace troupe::cli
