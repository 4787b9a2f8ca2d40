#include "core/options/document.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <sstream>

#include <toml++/toml.h>

#include "core/options/conversion.hpp"
#include "core/support/error.hpp"
#include "core/support/files.hpp"
#include "core/support/text.hpp"

namespace troupe {
namespace {

constexpr size_t depth_limit = 8;
constexpr size_t key_limit = 1000;
constexpr size_t most_keys = 20'000;

struct Given {
  std::string key;
  const toml::node* node = nullptr;
  std::string origin;
  std::string bare_text;  ///< For an override, the value as typed.
  bool overridden = false;
  std::vector<std::string> path;  ///< The parts of `key`, which may themselves have dots.
};

/// A short form of the value, on one line.
std::string shown(const toml::node& node) {
  if (node.is_string()) return in_quotes(node.as_string()->get().substr(0, 60));
  if (node.is_floating_point()) return fmt::format("{}", node.as_floating_point()->get());
  if (const toml::array* array = node.as_array()) {
    std::string items;
    for (const toml::node& item : *array) {
      if (items.size() > 60) return "[" + items + ", ...]";
      items += (items.empty() ? "" : ", ") + shown(item);
    }
    return "[" + items + "]";
  }
  if (node.is_table()) return "a table";
  std::ostringstream out;
  node.visit([&](const auto& value) { out << value; });
  return out.str();
}

/// On one line.
std::string spelt(const toml::node& node, bool as_json) {
  std::string items;
  const auto add = [&](const std::string& item) { items += (items.empty() ? "" : ", ") + item; };
  if (const toml::table* table = node.as_table()) {
    for (const auto& [key, value] : *table)
      add(in_quotes(key.str()) + (as_json ? ": " : " = ") + spelt(value, as_json));
    return "{" + items + "}";
  }
  if (const toml::array* array = node.as_array()) {
    for (const toml::node& item : *array) add(spelt(item, as_json));
    return "[" + items + "]";
  }
  if (node.is_string()) return in_quotes(node.as_string()->get());
  const std::string text = shown(node);
  if (!node.is_floating_point())
    return as_json && !node.is_integer() && !node.is_boolean() ? in_quotes(text)
           : node.is_integer()                                 ? std::to_string(node.as_integer()->get())
                                                               : text;
  const double number = node.as_floating_point()->get();
  if (std::isfinite(number)) return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
  return !as_json ? text : std::isnan(number) ? "NaN" : number > 0 ? "Infinity" : "-Infinity";
}

/// The length of the string or comment that the text starts with, as toml++ reads it.
size_t inert_length(std::string_view text) {
  const char quote = text[0];
  if (quote == '#') return std::min(text.find('\n'), text.size());
  const std::string fence(text.starts_with(std::string(3, quote)) ? 3 : 1, quote);
  size_t end = fence.size();
  while (end < text.size() && !text.substr(end).starts_with(fence))
    end += quote == '"' && text[end] == '\\' ? 2 : 1;
  // A string over several lines may itself end in quotes.
  return std::min(fence.size() == 3 ? text.find_first_not_of(quote, end) : end + 1, text.size());
}

/// toml++ recurses once for each part of a dotted key, and sets no limit on them.
void check_key_parts(std::string_view text, const std::string& name) {
  // Above the limit on depth, which does not apply within lists.
  constexpr size_t most_dots = 32;
  size_t dots = 0;
  for (size_t i = 0; i < text.size();) {
    const char c = text[i];
    if (c == '\n' || c == '=' || c == ',') dots = 0;
    if (c == '.' && ++dots > most_dots) {
      fail<UsageError>("{}:{}: tables nest deeper than the limit of {}", name,
                       1 + std::ranges::count(text.substr(0, i), '\n'), depth_limit);
    }
    i += c == '"' || c == '\'' || c == '#' ? inert_length(text.substr(i)) : 1;
  }
}

std::string_view trimmed(std::string_view text) {
  const size_t first = text.find_first_not_of(" \t");
  return first == std::string_view::npos ? "" : text.substr(first, text.find_last_not_of(" \t") - first + 1);
}

}  // namespace

struct Document::Contents {
  std::string name;
  std::deque<toml::table> roots;
  std::vector<Given> values;
  std::vector<Given> tables;
  std::vector<std::string> cleared;

  /// Records the node and all below it. An override passes its own origin down.
  void take(Given given, size_t depth) {
    if (!given.overridden) given.origin = fmt::format("{}:{}", name, given.node->source().begin.line);
    if (depth > depth_limit)
      fail<UsageError>("{}: tables nest deeper than the limit of {}", given.origin, depth_limit);
    if (given.key.size() > key_limit)
      fail<UsageError>("{}: the key is longer than the limit of {} bytes", given.origin, key_limit);
    if (values.size() + tables.size() >= most_keys)
      fail<UsageError>("{}: there are more keys than the limit of {}", name, most_keys);
    const toml::table* table = given.node->as_table();
    if (!table) {
      // An override keeps the key's place, which is the order of the policies.
      const auto old = given.overridden ? std::ranges::find(values, given.key, &Given::key) : values.end();
      (old == values.end() ? values.emplace_back() : *old) = std::move(given);
      return;
    }
    if (depth > 0) tables.push_back(given);
    for (const auto& [key, node] : *table) {
      const std::string path =
          depth > 0 ? fmt::format("{}.{}", given.key, key.str()) : std::string(key.str());
      Given inner{path, &node, given.origin, "", given.overridden, given.path};
      inner.path.emplace_back(key.str());
      take(std::move(inner), depth + 1);
    }
  }

  void erase(std::string_view key) {
    for (auto* list : {&values, &tables}) {
      std::erase_if(*list, [&](const Given& given) {
        return given.key.starts_with(key) && (given.key.size() == key.size() || given.key[key.size()] == '.');
      });
    }
  }

  void take_override(std::string_view assignment, std::string origin) {
    const size_t equals = assignment.find('=');
    const std::string key(trimmed(assignment.substr(0, equals)));
    if (origin.empty())
      origin = fmt::format("--set {}", assignment.substr(0, std::min<size_t>(assignment.find('\n'), 200)));
    if (equals == std::string_view::npos || key.empty()) {
      fail<UsageError>("{}: write it as key=value, such as --set algorithm.gamma=0.98", origin);
    }
    if (assignment.size() > size_limit)
      fail<UsageError>("{}: it is larger than the limit of {}", origin, byte_size(size_limit));
    const std::string value = with_escaped_bytes(trimmed(assignment.substr(equals + 1)));
    if (value.empty()) {
      erase(key);
      cleared.push_back(key);
      return;
    }
    // Other values hold no key, and may be bare text with any number of dots.
    if (value.find_first_of("{\n") != std::string::npos) check_key_parts(value, origin);
    toml::table& root = roots.emplace_back();
    try {
      root = toml::parse("value = " + value);
    } catch (const toml::parse_error&) {
      root.clear();
    }
    if (root.size() != 1) root = toml::table{{"value", value}};
    Given given{key, root.get("value"), origin, value, true, {}};
    for (const auto part : std::views::split(key, '.')) given.path.emplace_back(part.begin(), part.end());
    const size_t depth = given.path.size();
    take(std::move(given), depth);
  }

  /// All that was given under a key, with later values in place of earlier ones.
  toml::table gather(const std::string& key) const {
    const auto depth = static_cast<size_t>(std::ranges::count(key, '.')) + 1;
    toml::table all;
    for (const std::vector<Given>* list : {&tables, &values}) {
      for (const Given& given : *list) {
        if (!given.key.starts_with(key + ".") || given.path.size() <= depth) continue;
        toml::table* table = &all;
        for (size_t i = depth; i < given.path.size() - (list == &values ? 1 : 0); ++i) {
          if (!(*table)[given.path[i]].is_table()) table->insert_or_assign(given.path[i], toml::table());
          table = (*table)[given.path[i]].as_table();
        }
        if (list == &values)
          given.node->visit([&](const auto& value) { table->insert_or_assign(given.path.back(), value); });
      }
    }
    return all;
  }

  static const Given* find(const std::vector<Given>& among, std::string_view key) {
    const auto found = std::ranges::find(among, key, &Given::key);
    return found == among.end() ? nullptr : &*found;
  }
};

Document::Document(std::string_view text, std::string name, std::span<const std::string> overrides)
    : contents_(std::make_unique<Contents>()) {
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff"))
    fail<UsageError>("{}:1: the file is saved as UTF-16; save it as UTF-8", name);
  check_key_parts(text, name);
  try {
    contents_->roots.push_back(toml::parse(text));
  } catch (const toml::parse_error& error) {
    fail<UsageError>("{}:{}: this is not valid TOML: {}", name, error.source().begin.line,
                     error.description());
  }
  contents_->name = std::move(name);
  contents_->take({"", &contents_->roots.front(), "", "", false, {}}, 0);
  std::ranges::stable_sort(contents_->values, {},
                           [](const Given& given) { return given.node->source().begin.line; });
  for (const std::string& assignment : overrides) set(assignment);
}

std::unique_ptr<Document> Document::load(const fs::path& file) {
  std::string text;
  try {
    text = read_text(file, size_limit);
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
  return std::make_unique<Document>(text, file.string(), std::span<const std::string>());
}

void Document::set(std::string_view assignment, const std::string& origin) {
  contents_->take_override(assignment, origin);
}

void Document::erase(std::string_view key) {
  contents_->erase(key);
}

const std::vector<std::string>& Document::cleared() const {
  return contents_->cleared;
}

Document::Document() : contents_(std::make_unique<Contents>()) {}

Document::~Document() = default;

std::vector<std::string> Document::keys() const {
  std::vector<std::string> keys;
  for (const Given& given : contents_->values) keys.push_back(given.key);
  return keys;
}

bool Document::has_table(std::string_view key) const {
  const std::string prefix = fmt::format("{}.", key);
  return Contents::find(contents_->tables, key) ||
         std::ranges::any_of(contents_->values,
                             [&](const Given& given) { return given.key.starts_with(prefix); });
}

std::vector<std::string> Document::empty_tables() const {
  std::vector<std::string> keys;
  for (const Given& given : contents_->tables) {
    if (given.node->as_table()->empty()) keys.push_back(given.key);
  }
  return keys;
}

fs::path Document::folder() const {
  return fs::absolute(contents_->name).lexically_normal().parent_path();
}

std::string Document::origin(std::string_view key) const {
  const Given* given = Contents::find(contents_->values, key);
  if (!given) given = Contents::find(contents_->tables, key);
  return given ? given->origin : contents_->name;
}

void Document::take_origins(const Document& original) {
  for (auto* list : {&contents_->values, &contents_->tables}) {
    for (Given& given : *list) given.origin = original.origin(given.key);
  }
}

bool Document::overridden(std::string_view key) const {
  const Given* given = Contents::find(contents_->values, key);
  return given && given->overridden;
}

std::string Document::value(std::string_view key) const {
  const Given* given = Contents::find(contents_->values, key);
  return given ? spelt(*given->node, false) : "";
}

void Document::read(const Option& option) const {
  const Given* given = Contents::find(contents_->values, option.key);
  if (auto* const* free = std::get_if<FreeTable*>(&option.field); free) {
    using enum Option::Instead;
    if (!given && (option.instead == nothing || (option.instead == flag && has_table(option.key)))) {
      const toml::table table = contents_->gather(option.key);
      **free = {spelt(table, false), spelt(table, true)};
      return;
    }
    if (given && (option.instead == flag ? given->node->is_boolean()
                                         : option.instead == list && given->node->is_array())) {
      **free = {spelt(*given->node, false), spelt(*given->node, true)};
      return;
    }
  }
  if (!given) {
    if (!Contents::find(contents_->tables, option.key)) return;
    fail<UsageError>("{}: {} must be {}, not a table", origin(option.key), in_quotes(option.key),
                     option.expectation());
  }
  // `--set some.path=2024` means the text, though it also reads as a number.
  const toml::value<std::string> as_text(given->bare_text);
  const bool bare = !given->bare_text.empty() && !given->node->is_string() &&
                    std::holds_alternative<std::string*>(option.field);
  const toml::node& node = bare ? as_text : *given->node;
  const fs::path base = given->overridden ? "" : fs::path(contents_->name).parent_path();
  if (std::visit([&](auto* field) { return Conversion{option, base}.into(node, *field); }, option.field))
    return;

  std::string remedy;
  if (node.is_string() && !option.choices.empty()) {
    remedy = suggestion(node.as_string()->get(), option.choices);
  } else if (node.is_array() && option.expectation().ends_with("schedule")) {
    remedy = "; a schedule is [[env_steps, value], ...] with rising steps";
  }
  fail<UsageError>("{}: {} must be {}, not {}{}", given->origin, in_quotes(option.key), option.expectation(),
                   shown(node), remedy);
}

std::string Document::print(const std::string& key) const {
  const Given* given = Contents::find(contents_->values, key);
  if (!given) return {};
  if (!given->node->is_array_of_tables()) {
    fail<UsageError>("{}: {} must be a list of tables, each headed [[{}]]", given->origin, in_quotes(key),
                     key);
  }
  // Inline tables would print as a key of whichever table came before.
  toml::array list = *given->node->as_array();
  for (toml::node& entry : list) entry.as_table()->is_inline(false);
  const toml::table table{{key, std::move(list)}};
  std::ostringstream out;
  out << table << '\n';
  return out.str();
}

std::vector<std::unique_ptr<Document>> Document::entries(const std::string& key) const {
  std::vector<std::unique_ptr<Document>> tables;
  const Given* list = Contents::find(contents_->values, key);
  if (!list || !list->node->is_array_of_tables()) return tables;
  for (const toml::node& table : *list->node->as_array()) {
    Contents& contents = *tables.emplace_back(new Document)->contents_;
    contents.name = contents_->name;
    contents.take({key, &table, list->origin, "", list->overridden, {key}}, 1);
    contents.name = contents.tables.front().origin;
  }
  return tables;
}

}  // namespace troupe
