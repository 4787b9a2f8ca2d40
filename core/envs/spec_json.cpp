#include "core/envs/spec_json.hpp"

#include <nlohmann/json.hpp>

namespace troupe {
namespace {

using nlohmann::json;

constexpr size_t size_limit = 1 << 24;
constexpr int depth_limit = 16;

/// In the order of `Space::Kind`.
const std::vector<std::string>& kinds() {
  static const std::vector<std::string> names{"box",          "image", "discrete", "multi_discrete",
                                              "multi_binary", "dict",  "tuple"};
  return names;
}

const json& member(const json& description, const char* key) {
  if (!description.contains(key)) fail("it has no {}", in_quotes(key));
  return description[key];
}

size_t count_of(const json& value, const char* key) {
  if (!value.is_number() || value < 1 || value > size_limit || value != value.get<size_t>())
    fail("{} must hold whole numbers from 1 to {}", in_quotes(key), size_limit);
  return value.get<size_t>();
}

/// One value does for a list of them all.
std::vector<json> listed(const json& value, size_t count, const char* key) {
  if (value.is_array() && value.size() != count)
    fail("{} has {} numbers, and needs {}", in_quotes(key), value.size(), count);
  return value.is_array() ? value.get<std::vector<json>>() : std::vector<json>(count, value);
}

Space read_box(const json& description) {
  const json low = description.value("low", json());
  const json high = description.value("high", json());
  const size_t size = description.contains("size") || !(low.is_array() || high.is_array())
                          ? count_of(member(description, "size"), "size")
                          : (low.is_array() ? low : high).size();
  const auto bounds = [&](const json& given, const char* key, float none) {
    std::vector<float> numbers;
    for (const json& bound : listed(given, size, key)) {
      if (!bound.is_null() && !bound.is_number()) fail("{} must hold numbers", in_quotes(key));
      numbers.push_back(bound.is_null() ? none : bound.get<float>());
    }
    return numbers;
  };
  return Space::box(bounds(low, "low", -INFINITY), bounds(high, "high", INFINITY));
}

Space read_choices(const json& description, bool single) {
  const json& given = member(description, "n");
  std::vector<size_t> counts;
  for (const json& count : listed(given, single ? 1 : given.size(), "n"))
    counts.push_back(count_of(count, "n"));
  std::vector<float> starts;
  for (const json& start : listed(description.value("start", json(0)), counts.size(), "start")) {
    if (!start.is_number_integer() || std::abs(start.get<double>()) > size_limit / 2.0)
      fail("\"start\" must hold whole numbers below {}", size_limit / 2);
    starts.push_back(start.get<float>());
  }
  return (single ? Space::discrete(counts[0]) : Space::multi_discrete(counts)).starting_at(std::move(starts));
}

Space read_space(const json& description, int depth, size_t& numbers_left) {
  if (depth > depth_limit) fail("it nests deeper than the limit of {}", depth_limit);
  if (!description.is_object()) fail("it must be a table with a \"kind\"");
  const auto found = std::ranges::find_if(
      kinds(), [&](const std::string& name) { return member(description, "kind") == name; });
  if (found == kinds().end()) fail("its \"kind\" must be one of {}", quoted_list(kinds()));
  const auto kind = static_cast<Space::Kind>(found - kinds().begin());
  const std::array<std::vector<std::string>, 7> keys{
      {{"low", "high", "size"}, {"shape"}, {"n", "start"}, {"n", "start"}, {"n"}, {"parts"}, {"parts"}}};
  const std::vector<std::string>& own = keys.at(static_cast<size_t>(kind));
  for (const auto& item : description.items()) {
    if (item.key() != "kind" && item.key() != "name" && std::ranges::find(own, item.key()) == own.end())
      fail("a {} has no {}; it has {}", *found, in_quotes(item.key().substr(0, 100)), quoted_list(own));
  }

  const auto counted = [&](Space space) {
    if (space.size() > numbers_left) fail("it has more than {} numbers", size_limit);
    numbers_left -= space.size();
    return space;
  };
  if (kind == Space::Kind::box) return counted(read_box(description));
  if (kind == Space::Kind::multi_binary)
    return counted(Space::multi_binary(count_of(member(description, "n"), "n")));
  if (kind == Space::Kind::image) {
    const std::vector<json> shape = listed(member(description, "shape"), 3, "shape");
    return counted(
        Space::image(count_of(shape[0], "shape"), count_of(shape[1], "shape"), count_of(shape[2], "shape")));
  }
  if (kind != Space::Kind::dict && kind != Space::Kind::tuple)
    return counted(read_choices(description, kind == Space::Kind::discrete));
  std::vector<Space::Part> parts;
  std::vector<Space> spaces;
  for (const json& part : member(description, "parts")) {
    Space space = read_space(part, depth + 1, numbers_left);
    if (kind == Space::Kind::tuple)
      spaces.push_back(std::move(space));
    else
      parts.push_back({member(part, "name"), std::move(space)});
  }
  return kind == Space::Kind::dict ? Space::dict(std::move(parts)) : Space::tuple(spaces);
}

}  // namespace

Space space_from_json(const json& description, const std::string& field) {
  try {
    size_t numbers_left = size_limit;
    return read_space(description, 0, numbers_left);
  } catch (const std::exception& error) {
    fail("{} is not a space: {}", field, error.what());
  }
}

EnvSpec env_spec_from_json(std::string_view text) {
  try {
    const json description = json::parse(text);
    EnvSpec spec;
    spec.time_limit = description.value("time_limit", int64_t{0});
    for (const json& agent : description.at("agents")) {
      spec.agents.push_back({agent.at("name"),
                             space_from_json(agent.at("observation"), "the observation space"),
                             space_from_json(agent.at("action"), "the action space"), agent.at("masked")});
    }
    return spec;
  } catch (const json::exception& error) {
    fail("its spaces are not well formed: {}", error.what());
  }
}

json space_to_json(const Space& space) {
  json description{{"kind", kinds().at(static_cast<size_t>(space.kind()))}};
  const auto compact = [](std::span<const float> values) {
    return std::ranges::count(values, values[0]) == std::ssize(values) ? json(values[0]) : json(values);
  };
  const std::vector<int64_t> starts(space.starts().begin(), space.starts().end());
  switch (space.kind()) {
    case Space::Kind::box:
      description.update(
          {{"size", space.size()}, {"low", compact(space.low())}, {"high", compact(space.high())}});
      break;
    case Space::Kind::image:
      description["shape"] = space.image_shape();
      break;
    case Space::Kind::discrete:
      description.update({{"n", space.choices()[0]}, {"start", starts[0]}});
      break;
    case Space::Kind::multi_discrete:
      description.update({{"n", space.choices()}, {"start", starts}});
      break;
    case Space::Kind::multi_binary:
      description["n"] = space.size();
      break;
    case Space::Kind::dict:
    case Space::Kind::tuple:
      for (const auto& [name, part] : space.parts())
        description["parts"].emplace_back(space_to_json(part))["name"] = name;
      break;
  }
  return description;
}

std::string env_spec_to_json(const EnvSpec& spec) {
  json description{{"time_limit", spec.time_limit}};
  for (const AgentSpec& agent : spec.agents) {
    description["agents"].push_back({{"name", agent.name},
                                     {"observation", space_to_json(agent.observation)},
                                     {"action", space_to_json(agent.action)},
                                     {"masked", agent.masked}});
  }
  return description.dump(-1, ' ', false, json::error_handler_t::replace);
}

}  // namespace troupe
