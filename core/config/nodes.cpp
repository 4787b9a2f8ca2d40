#include "core/config/nodes.hpp"

#include <algorithm>
#include <charconv>

#include <fmt/format.h>

#include "core/options/document.hpp"
#include "core/support/error.hpp"
#include "core/support/text.hpp"

namespace troupe {
namespace {

const std::vector<std::string>& role_names() {
  static const std::vector<std::string> names{"coordinator", "learner", "replay", "worker", "evaluator"};
  return names;
}

bool made_of(std::string_view text, std::string_view punctuation) {
  return !text.empty() && std::ranges::all_of(text, [&](unsigned char c) {
    return (c < 128 && std::isalnum(c)) || punctuation.find(static_cast<char>(c)) != std::string_view::npos;
  });
}

std::optional<Address> read_address(const Document& table, const std::string& key) {
  std::string text;
  table.read(Option(key, &text, ""));
  if (text.empty()) return std::nullopt;
  if (auto address = Address::parse(text)) return address;
  fail<UsageError>("{}: {} must be HOST:PORT, such as \"127.0.0.1:7001\", not {}", table.origin(key),
                   in_quotes(key), in_quotes(text.substr(0, 100)));
}

Options options_of(NodeSettings& own) {
  Options options;
  options.add("nodes.workers.count", &own.workers, "").within(1, 1024);
  options.add("nodes.workers.inference", &own.inference, "").one_of({"local", "central"});
  options.add("nodes.workers.device", &own.worker_device, "");
  options.add("nodes.learners.count", &own.learners, "").within(1, 64);
  options.add("nodes.learners.device", &own.learner_devices, "");
  options.add("nodes.learners.threads", &own.learner_threads, "").within(1, 256);
  return options;
}

void read_own_settings(const Document& table, const Options& options, NodeEntry& node) {
  for (const Option& option : options) {
    if (table.value(option.key).empty()) continue;
    table.read(option);
    const std::string key = option.key.substr(option.key.find('.') + 1);
    node.own.origins[key] = table.origin(option.key);
    const Role role = key.starts_with("workers.") ? Role::worker : Role::learner;
    if (node.has(role)) continue;
    fail<UsageError>(
        "{}: the node {} has no role \"{}\", so its {} has no effect; remove it, or add the role",
        table.origin(option.key), in_quotes(node.name), name_of(role), in_quotes(key));
  }
}

NodeEntry read_entry(const Document& table) {
  NodeEntry node;
  const Options own = options_of(node.own);
  std::vector<std::string> known = own.keys();
  std::vector<std::string> own_keys = known;
  for (std::string& key : own_keys) key.erase(0, 6);
  known.insert(known.begin(), {"nodes.name", "nodes.roles", "nodes.address", "nodes.bind"});
  for (const std::string& key : table.keys()) {
    if (std::ranges::find(known, key) != known.end()) continue;
    if (key.starts_with("nodes.workers") || key.starts_with("nodes.learners")) {
      fail<UsageError>("{}: a node cannot have its own {}; it may have {}", table.origin(key),
                       in_quotes(key.substr(6, 100)), quoted_list(own_keys));
    }
    fail<UsageError>("{}: unknown key {}; did you mean {}?", table.origin(key), in_quotes(key),
                     in_quotes(nearest(key.substr(0, 100), known).substr(6)));
  }
  table.read(Option("nodes.name", &node.name, ""));
  Nodes::check_name(node.name, table.origin("nodes.name"));

  std::vector<std::string> roles;
  table.read(Option("nodes.roles", &roles, ""));
  if (roles.empty()) {
    fail<UsageError>("{}: the node {} needs roles, from {}", table.origin("nodes.roles"),
                     in_quotes(node.name), quoted_list(role_names()));
  }
  for (const std::string& given : roles) {
    // Its table in the config is [evaluation], so people write either.
    const std::string role = equal_ignoring_case(given, "evaluation") ? "evaluator" : given;
    const auto found =
        std::ranges::find_if(role_names(), [&](const auto& name) { return equal_ignoring_case(name, role); });
    if (found == role_names().end()) {
      fail<UsageError>("{}: unknown role {}; did you mean {}?", table.origin("nodes.roles"),
                       in_quotes(role.substr(0, 100)), in_quotes(nearest(role.substr(0, 100), role_names())));
    }
    const auto value = static_cast<Role>(found - role_names().begin());
    if (!node.has(value)) node.roles.push_back(value);
  }

  read_own_settings(table, own, node);
  node.address = read_address(table, "nodes.address");
  node.bind = read_address(table, "nodes.bind");
  if (!node.address && (node.is_essential() || node.bind)) {
    fail<UsageError>("{}: the node {} needs an address that the others can dial, such as \"127.0.0.1:7001\"",
                     table.origin("nodes.name"), in_quotes(node.name));
  }
  if (!node.bind) node.bind = node.address;
  return node;
}

}  // namespace

std::optional<Address> Address::parse(std::string_view text) {
  const size_t colon = text.rfind(':');
  if (colon == std::string_view::npos) return std::nullopt;
  std::string_view host = text.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  uint16_t port = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data() + colon + 1, end, port);
  if (error != std::errc() || stop != end || port == 0) return std::nullopt;
  if (host.size() > 253 || !made_of(host, bracketed ? ":.%" : ".-_")) return std::nullopt;
  return Address{std::string(host), port};
}

std::string Address::text() const {
  return host.find(':') == std::string::npos ? fmt::format("{}:{}", host, port)
                                             : fmt::format("[{}]:{}", host, port);
}

bool Address::is_loopback() const {
  return host.starts_with("127.") || host == "::1" || equal_ignoring_case(host, "localhost");
}

std::string_view name_of(Role role) {
  return role_names().at(static_cast<size_t>(role));
}

bool NodeEntry::has(Role role) const {
  return std::ranges::find(roles, role) != roles.end();
}

std::string NodeEntry::role_names() const {
  std::vector<Role> sorted = roles;
  std::ranges::sort(sorted);
  std::string text;
  for (const Role role : sorted) text.append(text.empty() ? "" : ", ").append(name_of(role));
  return text;
}

Nodes::Nodes()
    : entries_{{"local",
                {Role::coordinator, Role::learner, Role::replay, Role::worker, Role::evaluator},
                {},
                {}}} {}

Nodes::Nodes(const Document& document) : clustered_(true) {
  const std::string origin = document.origin("nodes");
  for (const auto& table : document.entries("nodes")) {
    const NodeEntry node = read_entry(*table);
    for (const NodeEntry& other : entries_) {
      const char* shared = other.name == node.name                         ? "nodes.name"
                           : node.address && other.address == node.address ? "nodes.address"
                                                                           : nullptr;
      if (!shared) continue;
      fail<UsageError>("{}: the node {} has this {} too; give each node its own", table->origin(shared),
                       in_quotes(other.name), shared + 6);
    }
    entries_.push_back(node);
    if (entries_.size() > limit) fail<UsageError>("{}: there are more than {} nodes", origin, limit);
  }
  if (entries_.empty())
    fail<UsageError>("{}: there are no [[nodes]]; add some, or use `troupe train`", origin);
  if (const size_t heads = with(Role::coordinator).size(); heads != 1)
    fail<UsageError>("{}: one node must have the role \"coordinator\", and {} have it", origin, heads);
  if (with(Role::learner).empty()) fail<UsageError>("{}: no node has the role \"learner\"", origin);
  if (!with(Role::replay).empty()) return;
  std::ranges::find(entries_, with(Role::learner).front(), &NodeEntry::name)->roles.push_back(Role::replay);
}

void Nodes::check_name(std::string_view name, std::string_view origin) {
  if (name.size() <= 128 && made_of(name, "_-.") && !name.starts_with('.') && !name.starts_with('-')) return;
  fail<UsageError>(
      "{}: a node's name is 1 to 128 letters, digits, _, - and . that start with neither of the "
      "last two, not {}",
      origin, in_quotes(name.substr(0, 140)));
}

std::vector<std::string> Nodes::names() const {
  std::vector<std::string> names;
  names.reserve(entries_.size());
  for (const NodeEntry& node : entries_) names.push_back(node.name);
  return names;
}

std::vector<std::string> Nodes::with(Role role) const {
  std::vector<std::string> names;
  for (const NodeEntry& node : entries_) {
    if (node.has(role)) names.push_back(node.name);
  }
  return names;
}

const NodeEntry& Nodes::head() const {
  return *std::ranges::find_if(entries_, [](const NodeEntry& node) { return node.has(Role::coordinator); });
}

bool Nodes::lists(std::string_view name) const {
  return std::ranges::find(entries_, name, &NodeEntry::name) != entries_.end();
}

NodeEntry Nodes::operator[](std::string_view name) const {
  const auto found = std::ranges::find(entries_, name, &NodeEntry::name);
  return found != entries_.end() ? *found : unlisted(name);
}

NodeEntry Nodes::unlisted(std::string_view name, const std::optional<Address>& address) {
  return {std::string(name), {address ? Role::learner : Role::worker}, address, address};
}

}  // namespace troupe
