// The settings of a policy that has some of its own.
#include <algorithm>

#include "core/config/config.hpp"
#include "core/options/document.hpp"
#include "core/options/toml_key.hpp"
#include "core/support/text.hpp"

namespace troupe {

std::optional<std::pair<size_t, std::string>> Config::policy_key(const std::string& key) const {
  for (size_t entry = 0; entry < policies.size(); ++entry) {
    const std::string prefix = "policies." + policies[entry].name + ".";
    if (key.starts_with(prefix + "algorithm.")) return std::pair(entry, key.substr(prefix.size()));
  }
  return std::nullopt;
}

std::optional<std::string> Config::text_of(const std::string& key) const {
  const auto of_one = policy_key(key);
  const std::unique_ptr<Config> own = of_one ? of_policy(of_one->first) : nullptr;
  const Option* option = (own ? own->options_ : options_).find(of_one ? of_one->second : key);
  return option && option->applies() ? std::optional(option->text()) : std::nullopt;
}

void Config::change_for_policy(size_t entry, const std::string& key, const std::string& text) {
  FreeTable& table = policies[entry].algorithm;
  const std::string whole = "policies." + policies[entry].name + "." + key;
  const std::string before = text_of(whole).value_or("");
  Document own("algorithm = " + table.toml, "the change", {});
  own.set(key + "=" + text, "the change");
  own.read(Option("algorithm", &table, ""));
  changed_.try_emplace(whole, before);
}

std::unique_ptr<Config> Config::of_policy(size_t entry) const {
  const PolicyEntry& policy = policies.at(entry);
  const std::string prefix = "policies." + policy.name + ".";
  Document given(fmt::format("{0}algorithm = {1}\n{0}model = {2}", toml_key(prefix), policy.algorithm.toml,
                             policy.model.toml),
                 origin(""), {});
  if (given.keys().empty()) return nullptr;
  if (document_) given.take_origins(*document_);

  std::unique_ptr<Config> own = copy();
  for (const std::string& whole : given.keys()) {
    const std::string key = whole.substr(prefix.size());
    own->own_origins_[key] = given.origin(whole);
    if (key == "model.from") own->refuse(key, "a policy's first weights are given as {}from", prefix);
    const Option* option = own->options_.find(key);
    if (!option) own->refuse_unknown(key);
    if (option->is_for_every_policy)
      own->refuse(key, "{} is the same for every policy; give it under [{}]", in_quotes(key),
                  key.substr(0, key.find('.')));
    Option renamed = *option;
    renamed.key = whole;
    given.read(renamed);
  }
  for (const auto& [key, where] : own->own_origins_) {
    if (const Option& option = *own->options_.find(key); !option.applies())
      own->refuse(key, "{} has an effect only with {}; remove it, or set that too", in_quotes(key),
                  option.condition);
  }
  return own;
}

}  // namespace troupe
