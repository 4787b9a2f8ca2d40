#include "algorithms/recorded/declaration.hpp"

#include "algorithms/recorded/blank.hpp"
#include "core/options/document.hpp"

namespace troupe::recorded {
namespace {

constexpr size_t most_declared = 256;

std::unique_ptr<GraphAlgorithm> base_named(const std::string& name) {
  if (auto blank = blank_algorithm(name)) return blank;
  const auto* entry = Registry<Algorithm>::find(name);
  std::unique_ptr<Algorithm> made = entry ? entry->make() : nullptr;
  // `distill` has a learner of its own.
  if (!dynamic_cast<GraphAlgorithm*>(made.get()) || entry->name == "distill")
    fail("it cannot derive from or learn from {}", in_quotes(name.substr(0, 100)));
  return std::unique_ptr<GraphAlgorithm>(static_cast<GraphAlgorithm*>(made.release()));
}

std::vector<std::string> column_names(const Call& said, size_t i) {
  std::vector<std::string> names = said.texts(i);
  std::ranges::sort(names);
  if (names.size() > most_declared || std::ranges::adjacent_find(names) != names.end())
    fail("it may list up to {} columns, each once", most_declared);
  return names;
}

}  // namespace

Declaration::Declaration(const Config& config) : config_(config) {
  const auto unknown_yet = blank_algorithm("trajectories");
  const Stage stage{config, *unknown_yet};
  Performance(stage, "declare").run(json::array(), [this](const Call& said) { read(said.list(0).first); });
}

void Declaration::read(const Call& said) {
  base = base_named(said.text(0));
  methods_ = said.texts(1);
  const auto [options, option_count] = said.list(2);
  const auto [given, default_count] = said.list(3);
  if (option_count > most_declared || default_count > most_declared)
    fail("it may have up to {} options, and as many defaults", most_declared);
  for (size_t i = 0; i < option_count; ++i) add_option(options.list(i).first);
  for (size_t i = 0; i < default_count; ++i) {
    const Call pair = given.list(i).first;
    defaults.emplace_back(pair.text(0), pair.text(1));
  }
  info_columns = column_names(said, 4);
  replay_columns = column_names(said, 5);
  plain_attributes_ = said.texts(6);
}

/// Its name, kind, default, help, bounds and choices, and whether it is fixed.
void Declaration::add_option(const Call& said) {
  const std::string name = said.text(0);
  const auto is_plain = [](unsigned char x) { return std::isalnum(x) || x == '_'; };
  if (name.empty() || name.size() > 100 || !std::ranges::all_of(name, is_plain))
    fail("the name of the option {} may hold only ASCII letters, digits and _",
         in_quotes(name.substr(0, 100)));
  constexpr std::array<std::string_view, 6> kinds_of_option{"bool", "int",      "float",
                                                            "str",  "schedule", "list"};
  const std::array<decltype(fields_)::value_type, 6> blanks{false,         int64_t{0}, 0.0,
                                                            std::string(), Schedule(), std::vector<size_t>()};
  auto& field = fields_.emplace_back(blanks.at(said.choice(1, kinds_of_option)));
  Option option("algorithm." + name, std::visit([](auto& own) { return Option::Field(&own); }, field),
                said.text(3));
  option.within(said.number(4), said.number(5)).or_empty();
  if (said.text(2) == "inf") option.or_infinite();
  if (said.has(6)) option.one_of(said.texts(6));
  if (said.flag(7)) option.fixed();
  options_.emplace_back(std::move(option), said.text(2));
}

void Declaration::declare(Options& all) {
  base->declare(all);
  const auto refuse_taken = [&](const std::string& key) {
    if (!all.find(key)) return;
    config_.refuse("algorithm.name",
                   "{} has the option {} already; to change its default, write defaults = {{{}: ...}}",
                   config_.algorithm_name, key, in_quotes(key));
  };
  for (const std::string& name : plain_attributes_) refuse_taken("algorithm." + name);
  for (const auto& [option, usual] : options_) {
    refuse_taken(option.key);
    Document document("", "", {});
    document.set(option.key + "=" + usual, "the class " + config_.algorithm_name);
    document.read(option);
    all.add(option.key, option.field, option.help) = option;
  }
}

}  // namespace troupe::recorded
