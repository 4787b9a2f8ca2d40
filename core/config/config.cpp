#include "core/config/config.hpp"

#include <algorithm>

#include "core/algorithm/algorithm.hpp"
#include "core/config/plugins.hpp"
#include "core/config/recording.hpp"
#include "core/envs/adapter.hpp"
#include "core/options/document.hpp"
#include "core/options/toml_key.hpp"
#include "core/support/text.hpp"

namespace troupe {
namespace {

constexpr const char* nodes_key = "nodes";
constexpr std::string_view derived_prefix = "derived.";

std::string_view table_of(std::string_view key) {
  const size_t dot = key.rfind('.');
  return dot == std::string_view::npos ? "" : key.substr(0, dot);
}

std::string_view leaf_of(std::string_view key) {
  return key.substr(key.rfind('.') + 1);
}

/// Whether leaving the option out says the same as its value does.
bool unset(const Option& option) {
  const std::string text = option.text();
  return text.empty() || text == "\"\"" || (text == "{}" && !option.empty_is_a_choice) ||
         (text == "[]" && !option.empty_is_a_choice);
}

/// The registered name that the document gives under `key`.
template <class Base>
std::string registered_name(const Document& document, const std::string& key) {
  std::string name;
  Option option(key, &name, "");
  option.one_of(Registry<Base>::names());
  document.read(option);
  if (!name.empty()) return name;
  const std::vector<std::string> keys = document.keys();
  const std::string similar = nearest(key, keys);
  const bool misspelt =
      !similar.empty() && (leaf_of(similar) == leaf_of(key) || table_of(similar) == table_of(key));
  fail<UsageError>("{}: {} is missing; under [{}], set {} to {}",
                   document.origin(misspelt ? similar : table_of(key)), in_quotes(key), table_of(key),
                   leaf_of(key), option.expectation());
}

std::string choose_env(const Document& document) {
  std::string id;
  std::string callable;
  document.read(Option("env.id", &id, ""));
  document.read(Option("env.factory", &callable, ""));
  if (!callable.empty()) {
    const size_t colon = callable.find(':');
    if (colon == 0 || colon == std::string::npos || colon + 1 == callable.size())
      fail<UsageError>("{}: \"env.factory\" must be \"module:name\", not {}", document.origin("env.factory"),
                       in_quotes(callable));
    if (!id.empty())
      fail<UsageError>("{}: give env.id or env.factory, not both", document.origin("env.factory"));
    return callable;
  }
  const std::string_view prefix = EnvAdapter::gymnasium_prefix;
  for (const std::string_view start : {prefix, EnvAdapter::envpool_prefix}) {
    if (id.size() > start.size() && equal_ignoring_case(id.substr(0, start.size()), start))
      return std::string(start) + id.substr(start.size());
  }
  for (const char* name : {EnvAdapter::external, EnvAdapter::host, EnvAdapter::none}) {
    if (equal_ignoring_case(id, name)) return name;
  }
  if (id.empty() && !document.value("offline.path").empty()) return EnvAdapter::none;
  try {
    return registered_name<EnvFactory>(document, "env.id");
  } catch (const UsageError& error) {
    const bool plain = !id.empty() && std::ranges::all_of(id, [](char c) { return c > ' ' && c <= '~'; });
    fail<UsageError>("{} For one of Gymnasium's, write \"{}{:.100}\".",
                     error.what() + std::string(std::string_view(error.what()).ends_with('?') ? "" : "."),
                     prefix, plain ? id : "ID");
  }
}

/// Whether the key states a space for want of an environment, which an override now gives.
bool is_replaced_space(const Document& document, const std::string& key) {
  return (document.overridden("env.id") || document.overridden("env.factory")) &&
         (key.starts_with("env.observation.") || key.starts_with("env.action.") || key == "env.masked");
}

/// Whether a run resolved it: every release writes all these keys.
bool is_resolved(const Document& document) {
  constexpr std::array always{"seed",
                              "model.hidden",
                              "model.activation",
                              "model.backend",
                              "learners.count",
                              "learners.timeout_seconds",
                              "checkpoint.keep",
                              "report.every_seconds"};
  return std::ranges::none_of(always, [&](const char* key) { return document.value(key).empty(); });
}

std::vector<std::string> policy_names(const Document& document) {
  constexpr std::string_view prefix = "policies.";
  std::vector<std::string> keys = document.keys();
  for (const std::string& table : document.empty_tables()) keys.push_back(table + ".agents");
  std::vector<std::string> names;
  for (const std::string& key : keys) {
    if (!table_of(key).starts_with(prefix)) continue;
    std::string name(table_of(key).substr(prefix.size()));
    if (const size_t dot = name.find('.'); dot != std::string::npos) {
      const std::string inner = name.substr(dot) + ".";
      if (inner.starts_with(".algorithm.") || inner.starts_with(".model.")) name.resize(dot);
    }
    const auto plain = [](unsigned char c) { return c >= 128 || std::isalnum(c) || c == '_' || c == '-'; };
    if (name.empty() || !std::ranges::all_of(name, plain)) {
      fail<UsageError>("{}: the policy name {} may hold only letters, digits, _ and -", document.origin(key),
                       in_quotes(name));
    }
    if (std::ranges::find(names, name) == names.end()) names.push_back(name);
    if (names.size() > 1024) fail<UsageError>("{}: there are more than 1024 policies", document.origin(key));
  }
  return names;
}

}  // namespace

std::unique_ptr<Config> Config::load(const fs::path& file, std::span<const std::string> overrides) {
  auto document = Document::load(file);
  for (const std::string& assignment : overrides) document->set(assignment);
  return from(std::move(document), Unused::refused, Whose::users);
}

std::unique_ptr<Config> Config::parse(std::string_view text, const std::string& name,
                                      std::span<const std::string> overrides) {
  return from(std::make_unique<Document>(text, name, overrides));
}

std::unique_ptr<Config> Config::from(std::unique_ptr<Document> document, Unused unused, Whose whose) {
  load_plugins(*document);
  const std::string env_id = choose_env(*document);
  const auto recording = Recording::take_from(*document, whose == Whose::users);
  const std::string algorithm_name =
      recording ? recording->name() : registered_name<Algorithm>(*document, "algorithm.name");
  auto config = std::make_unique<Config>(algorithm_name, env_id, policy_names(*document), recording);
  config->read(std::move(document), unused);
  config->env.id = env_id;
  config->algorithm_name = algorithm_name;
  config->as_read_ = config->texts();
  return config;
}

Config::Config(std::string_view algorithm_name, std::string_view env_id,
               std::span<const std::string> policy_names, std::shared_ptr<Recording> recording)
    : algorithm_name(algorithm_name), recording(std::move(recording)) {
  env.id = env_id;
  if (const auto* entry = Registry<EnvFactory>::find(env_id)) env.factory = entry->make();
  if (!env.factory && !env_id.empty()) {
    const bool is_adapter =
        env_id == EnvAdapter::external || env_id == EnvAdapter::host || env_id == EnvAdapter::none;
    env.adapter = is_adapter ? env_id : EnvAdapter::python;
    const auto* entry = Registry<EnvAdapter>::find(env.adapter);
    if (!entry) fail<UsageError>("this program was built without {} environments", env.adapter);
    std::unique_ptr<EnvAdapter> adapter = entry->make();
    adapter->config = this;
    env.factory = std::move(adapter);
  }
  if (const auto* entry = Registry<Algorithm>::find(algorithm_name)) algorithm = entry->make();
  if (this->recording) algorithm = recorded_algorithm(*this);
  if (algorithm && algorithm->offline()) {
    // There are no training episodes, so evaluation is the only measure. The clock counts updates.
    evaluation.enabled = env.adapter != EnvAdapter::none;
    evaluation.every_env_steps = 5000;
    report.every_env_steps = 1000;
  }
  if (algorithm) algorithm->set_defaults(*this);
  if (env.is_external()) workers.count = 1;
  for (const std::string& name : policy_names) policies.emplace_back().name = name;
  declare_options();
  as_read_ = defaults_ = texts();
}

Config::~Config() = default;

bool Config::EnvSettings::is_python() const {
  return adapter == EnvAdapter::python;
}

bool Config::EnvSettings::is_external() const {
  return !adapter.empty() && !is_python();
}

void Config::read(std::unique_ptr<Document> document, Unused unused) {
  document_ = std::move(document);
  evaluation.enabled = evaluation.enabled || document_->has_table("evaluation") ||
                       !document_->value("stop.evaluation_return").empty() ||
                       !document_->value("stop.no_improvement").empty();
  league.enabled = document_->has_table("league");
  nodes_text_ = document_->print(nodes_key);
  complete_ = is_resolved(*document_);
  if (complete_ && document_->value("config_version").empty()) version = 1;
  for (const Option& option : options_) document_->read(option);
  if ((!env.callable.empty() || !model.torch.empty() || evaluates_a_factory()) && env.python_path.empty())
    env.python_path = {document_->folder().string()};
  // The algorithm that is chosen judges the rest.
  if (algorithm->chooses()) return;
  for (const Option& option : options_) {
    if (unused == Unused::refused || option.applies() || document_->overridden(option.key)) continue;
    document_->erase(option.key);
    if (option.key != "env.id") assign(option.key, defaults_.at(option.key));
  }
  // A class that is recorded anew may have lost some options.
  const auto is_lost = [&](const std::string& key) {
    return recording && unused != Unused::refused && key.starts_with("algorithm.") && !option_for(key) &&
           !document_->overridden(key);
  };
  for (const std::string& key : document_->keys()) {
    if (is_lost(key)) document_->erase(key);
  }
  for (const std::string& key : document_->cleared()) {
    if (is_lost(key)) continue;
    const auto within = [&](const Option& option) { return option.key.starts_with(key + "."); };
    if (!option_for(key) && key != nodes_key && !key.starts_with("policies") &&
        std::ranges::none_of(options_, within))
      refuse_unknown(key);
  }
  read_derived();
  for (const std::string& key : document_->keys()) {
    const Option* option = option_for(key);
    if (!option && algorithm->offline() && is_replaced_space(*document_, key)) continue;
    if (!option && key != nodes_key && !key.starts_with(derived_prefix)) refuse_unknown(key);
    // An `env.id` beside a factory is empty, which is how an override takes a file's away.
    if (option && !option->applies() && key != "env.id") {
      refuse(key, "{} has an effect only with {}; remove it, or set that too", in_quotes(key),
             option->condition);
    }
  }
  std::vector<std::string> tables{"env.args", "policies", "derived"};
  for (const Option& option : options_) tables.emplace_back(table_of(option.key));
  for (const std::string& table : document_->empty_tables()) {
    if (std::ranges::find(tables, table) != tables.end() || option_for(table)) continue;
    refuse(table, "unknown table {}{}", in_quotes(table), suggestion(table, tables));
  }
}

/// A value that no longer matches its record was edited, and so is given.
void Config::read_derived() {
  for (const Option& option : options_) {
    const std::string record = document_->value(std::string(derived_prefix) + option.key);
    if (!record.empty() && record == document_->value(option.key) && !document_->overridden(option.key))
      derived_.insert(option.key);
  }
}

std::map<std::string, std::string> Config::texts() const {
  std::map<std::string, std::string> texts;
  for (const Option& option : options_) texts[option.key] = option.text();
  return texts;
}

bool Config::given(const std::string& key) const {
  const Option* option = options_.find(key);
  if (own_origins_.contains(key) || changed_.contains(key)) return true;
  if (!option || derived_.contains(key)) return false;
  return option->text() != defaults_.at(key) ||
         (document_ && !not_given_.contains(key) && !document_->value(key).empty());
}

bool Config::overridden(const std::string& key) const {
  return document_ && document_->overridden(key);
}

void Config::derive(const std::function<void()>& settle) {
  for (const Option& option : options_) {
    if (option.forget && derived_.erase(option.key) > 0) option.forget();
  }
  const auto before = texts();
  settle();
  for (const auto& [key, text] : texts()) {
    if (text != before.at(key)) derived_.insert(key);
  }
}

void Config::choose(const std::string& key, const std::string& text, bool anew) {
  if (!options_.find(key) || given(key) || adopted_.contains(key) || (derived_.contains(key) && !anew))
    return;
  if (!anew && text == defaults_.at(key)) return;
  assign(key, text);
  derived_.insert(key);
  chosen_.insert(key);
}

void Config::adopt(const std::string& key, const std::string& text) {
  assign(key, text);
  derived_.insert(key);
  adopted_.insert(key);
  chosen_.erase(key);
  if (version == newest_version) return;
  for (const std::string& chosen : std::exchange(chosen_, {})) {
    assign(chosen, defaults_.at(chosen));
    derived_.erase(chosen);
    not_given_.insert(chosen);
  }
}

void Config::change(const std::string& key, const std::string& text) {
  if (const auto own = policy_key(key)) return change_for_policy(own->first, own->second, text);
  const Option* option = options_.find(key);
  if (!option) refuse_unknown(key);
  if (!option->applies())
    fail<UsageError>("{} has an effect only with {}", in_quotes(key), option->condition);
  const std::string before = option->text();
  assign(key, text, "the change");
  changed_.try_emplace(key, before);
  derived_.erase(key);
  chosen_.erase(key);
}

bool Config::is_untouched(const std::string& key) const {
  const Option* option = options_.find(key);
  return option && option->text() == defaults_.at(key);
}

void Config::check() {
  if (!algorithm) {
    fail<UsageError>("config: there is no algorithm {}; this program has [{}]", in_quotes(algorithm_name),
                     quoted_list(Registry<Algorithm>::names()));
  }
  if (!env.factory) fail<UsageError>("config: it has no environment");
  for (const Option& option : options_) {
    const std::string text = option.text();
    if (text == as_read_.at(option.key) || !given(option.key)) continue;
    if (!option.applies()) {
      fail<UsageError>("config: {} has an effect only with {}; remove it, or set that too",
                       in_quotes(option.key), option.condition);
    }
    assign(option.key, text, "config");
  }
}

void Config::assign(const std::string& key, const std::string& text, const std::string& source) {
  const Option* option = options_.find(key);
  if (!option) fail("there is no option {}", in_quotes(key));
  if (!text.empty() && text != "\"\"")
    return Document(fmt::format("{} = {}", toml_key(key), text), source, {}).read(*option);
  std::visit([]<class T>(T* field) { *field = T(); }, option->field);
}

std::unique_ptr<Config> Config::copy(std::span<const std::string> overrides) const {
  auto copy = parse(to_toml(), origin(""), overrides);
  if (document_) copy->document_->take_origins(*document_);
  for (const Option& option : options_) {
    if (!given(option.key)) copy->not_given_.insert(option.key);
  }
  copy->take_context(*this);
  copy->complete_ = complete_;
  copy->kept_ = kept_;
  copy->changed_ = changed_;
  copy->chosen_ = chosen_;
  copy->adopted_ = adopted_;
  return copy;
}

std::unique_ptr<Config> Config::with_algorithm(const std::string& name) const {
  if (!Registry<Algorithm>::find(name)) fail<UsageError>("there is no algorithm {}", in_quotes(name));
  auto document = std::make_unique<Document>("", origin(""), std::span<const std::string>());
  for (const std::string& key :
       document_ && algorithm->chooses() ? document_->keys() : std::vector<std::string>()) {
    const Option* option = option_for(key);
    if ((!option || !option->applies()) && key != nodes_key)
      document->set(toml_key(key) + "=" + document_->value(key), origin(key));
  }
  for (const std::string& key : document_ ? document_->cleared() : std::vector<std::string>())
    document->set(key + "=", origin(key));
  lay_over(*document);
  if (options_.find("env.id")->applies()) document->set("env.id=" + in_quotes(env.id), origin("env.id"));
  document->set("algorithm.name=" + in_quotes(name), origin("algorithm.name"));
  auto other = from(std::move(document));
  other->take_context(*this);
  other->already_tried = already_tried;
  other->derived_.insert("algorithm.name");
  return other;
}

size_t Config::keys_unknown_to(const std::string& name) const {
  const Config other(name, "");
  const auto is_unknown = [&](const std::string& key) { return !option_for(key) && !other.option_for(key); };
  return document_ ? static_cast<size_t>(std::ranges::count_if(document_->keys(), is_unknown)) : 0;
}

void Config::take_context(const Config& other) {
  model.encoders = other.model.encoders;
  model.encoders_were_saved = other.model.encoders_were_saved;
  if (recording && other.recording && *recording == *other.recording) recording = other.recording;
  trusts_runs = other.trusts_runs;
  nodes_are_local = other.nodes_are_local;
  code_folders = other.code_folders;
  if (other.nodes.clustered()) spread();
}

void Config::lay_over(Document& earlier) const {
  for (const std::string& key : document_ ? document_->cleared() : std::vector<std::string>())
    earlier.erase(key);
  if (lists_nodes())
    earlier.set(fmt::format("{}={}", nodes_key, Document(nodes_text_, "", {}).value(nodes_key)),
                origin(nodes_key));
  for (const PolicyEntry& policy : policies) {
    const std::string key = "policies." + policy.name + ".frozen";
    if (earlier.value(key).empty()) earlier.set(key + "=false", origin(key));
  }
  for (const std::string& assignment : recording ? recording->overrides() : std::vector<std::string>())
    earlier.set(assignment, origin("algorithm.name"));
  if (evaluation.enabled) earlier.set("evaluation={}", origin("evaluation"));
  if (league.enabled) earlier.set("league={}", origin("league"));
  for (const Option& option : options_) {
    if (option.applies() && given(option.key))
      earlier.set(option.key + "=" + option.text(), origin(option.key));
  }
}

std::unique_ptr<Config> Config::resumed_as(std::unique_ptr<Document> both) const {
  auto resumed = from(std::move(both), Unused::dropped_unless_overridden);
  resumed->take_context(*this);
  resumed->already_tried = resumed->complete_ = true;
  for (const Option& option : resumed->options_) {
    if (resumed->given(option.key) && !given(option.key)) resumed->kept_.insert(option.key);
  }
  return resumed;
}

const Option* Config::option_for(const std::string& key) const {
  for (const Option& option : options_) {
    const bool within = std::holds_alternative<FreeTable*>(option.field) && key.starts_with(option.key + ".");
    if (within || option.key == key) return &option;
  }
  return nullptr;
}

void Config::spread() {
  nodes = Nodes(*document_);
  if (!cluster.http.empty() && !Address::parse(cluster.http))
    refuse("cluster.http", "\"cluster.http\" must be HOST:PORT, such as \"127.0.0.1:9464\"");
}

size_t Config::total_workers() const {
  size_t total = 0;
  for (const NodeEntry& node : nodes.listed()) total += NodePlan(*this, node).workers;
  return total > 0 ? total : workers.count.number;
}

size_t Config::total_learners() const {
  size_t total = 0;
  for (const NodeEntry& node : nodes.listed()) total += NodePlan(*this, node).learners;
  return total;
}

bool Config::watches_for_sharing() const {
  return env.is_python() && version > 2 && workers.count.is_auto && !workers.sample_async &&
         !env.per_process && workers.envs > 1 && env.copies_share.empty();
}

std::string Config::origin(std::string_view key) const {
  if (const auto own = own_origins_.find(std::string(key)); own != own_origins_.end()) return own->second;
  return document_ ? document_->origin(key) : "config";
}

std::string Config::to_toml() const {
  std::vector<std::string_view> tables;
  for (const Option& option : options_) {
    if (std::ranges::find(tables, table_of(option.key)) == tables.end())
      tables.push_back(table_of(option.key));
  }
  std::string text;
  for (const std::string_view table : tables) {
    std::string lines;
    for (const Option& option : options_) {
      if (table_of(option.key) != table || !option.applies() || unset(option)) continue;
      lines += fmt::format("{} = {}\n", leaf_of(option.key), option.text());
    }
    if (!lines.empty()) text += table.empty() ? lines : fmt::format("\n[{}]\n{}", toml_key(table), lines);
  }
  std::string derived;
  for (const Option& option : options_) {
    if (derived_.contains(option.key) && option.applies() && !unset(option))
      derived += fmt::format("{} = {}\n", toml_key(option.key), option.text());
  }
  if (!plugins.empty())
    derived += fmt::format("from_plugins = [{}]\n", quoted_list(keys_from_plugins(*this)));
  if (!derived.empty()) text += "\n[derived]\n" + derived;
  if (lists_nodes()) text += "\n" + nodes_text_;
  return recording ? text + recording->to_toml() : text;
}

}  // namespace troupe
