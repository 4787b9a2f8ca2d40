#include "core/envs/spec_json.hpp"

#include <nlohmann/json.hpp>

#include "core/support/json.hpp"

namespace troupe {
namespace {

using nlohmann::json;

constexpr size_t size_limit = 1 << 24;
constexpr size_t depth_limit = 16;
constexpr size_t stored_limit = 1 << 26;
constexpr size_t most_agents = 65'536;

/// Is charged before a space is made. An image on its own stores no bounds, and counts only towards its
/// space.
struct Budget {
  size_t in_space = 0;
  size_t stored = 0;

  /// A Dict or Tuple stores its parts' bounds again.
  void charge(size_t numbers, size_t copies) {
    in_space += numbers;
    stored += numbers * copies;
    if (numbers > size_limit || in_space > size_limit) fail("it has more than {} numbers", size_limit);
    if (stored > stored_limit)
      fail("the spaces are past the limit of {} numbers, over all agents and levels of nesting",
           stored_limit);
  }
};

/// In the order of `Space::Kind`.
const std::vector<std::string>& kinds() {
  static const std::vector<std::string> names{"box",          "image", "discrete", "multi_discrete",
                                              "multi_binary", "dict",  "tuple",    "sequence"};
  return names;
}

const json& member(const json& description, const char* key) {
  if (!description.contains(key)) fail("it has no {}", in_quotes(key));
  return description[key];
}

const json& member_or(const json& description, const char* key, const json* otherwise) {
  return description.contains(key) ? description[key] : *otherwise;
}

size_t count_of(const json& value, const char* key) {
  if (!value.is_number() || value < 1 || value > size_limit || value != value.get<size_t>())
    fail("{} must hold whole numbers from 1 to {}", in_quotes(key), size_limit);
  return value.get<size_t>();
}

/// One value does for a list of them all.
template <class Read>
auto listed(const json& value, size_t count, const char* key, Read read) {
  if (!value.is_array()) return std::vector(count, read(value));
  if (value.size() != count) fail("{} has {} numbers, and needs {}", in_quotes(key), value.size(), count);
  std::vector<decltype(read(value))> numbers;
  numbers.reserve(count);
  for (const json& item : value) numbers.push_back(read(item));
  return numbers;
}

Shape counts_of(const json& value, size_t count, const char* key) {
  return listed(value, count, key, [key](const json& item) { return count_of(item, key); });
}

Space read_box(const json& description, size_t depth, Budget& budget) {
  const json null;
  const json& low = member_or(description, "low", &null);
  const json& high = member_or(description, "high", &null);
  const json& dimensions = member_or(description, "shape", &null);
  if (dimensions.size() > 32) fail("it has more than 32 dimensions");
  const Shape shape = dimensions.is_null() ? Shape() : counts_of(dimensions, dimensions.size(), "shape");
  const size_t size = !shape.empty() && !description.contains("size") ? byte_count(DType::u8, shape)
                      : description.contains("size") || !(low.is_array() || high.is_array())
                          ? count_of(member(description, "size"), "size")
                          : (low.is_array() ? low : high).size();
  budget.charge(size, depth + 1);
  const auto bounds = [&](const json& given, const char* key, float none) {
    return listed(given, size, key, [&](const json& bound) {
      if (!bound.is_null() && !bound.is_number()) fail("{} must hold numbers", in_quotes(key));
      const float number = bound.is_null() ? none : bound.get<float>();
      if (number == -none) fail("with that {}, it holds no finite number", in_quotes(key));
      return number;
    });
  };
  std::vector<float> lows = bounds(low, "low", -INFINITY);
  const Space box = Space::box(std::move(lows), bounds(high, "high", INFINITY));
  const json no = false;
  auto whole = listed(member_or(description, "whole", &no), size, "whole", [](const json& flag) -> uint8_t {
    if (!flag.is_boolean()) fail("\"whole\" must be true or false");
    return flag == true ? 1 : 0;
  });
  return (shape.empty() ? box : box.shaped(shape)).of_whole_numbers(std::move(whole));
}

Space read_choices(const json& description, bool single, size_t depth, Budget& budget) {
  const json& given = member(description, "n");
  const size_t size = single ? 1 : given.size();
  budget.charge(size, depth + 1);
  const Shape counts = counts_of(given, size, "n");
  const json zero = 0;
  auto starts = listed(member_or(description, "start", &zero), size, "start", [](const json& start) {
    if (!start.is_number_integer() || std::abs(start.get<double>()) > size_limit / 2.0)
      fail("\"start\" must hold whole numbers below {}", size_limit / 2);
    return start.get<float>();
  });
  return (single ? Space::discrete(counts[0]) : Space::multi_discrete(counts)).starting_at(std::move(starts));
}

Space read_space(const json& description, size_t depth, Budget& budget) {
  if (depth > depth_limit) fail("it nests deeper than the limit of {}", depth_limit);
  if (!description.is_object()) fail("it must be a table with a \"kind\"");
  const auto found = std::ranges::find_if(
      kinds(), [&](const std::string& name) { return member(description, "kind") == name; });
  if (found == kinds().end()) fail("its \"kind\" must be one of {}", quoted_list(kinds()));
  const auto kind = static_cast<Space::Kind>(found - kinds().begin());
  const std::array<std::vector<std::string>, 8> keys{{{"low", "high", "size", "shape", "whole"},
                                                      {"shape"},
                                                      {"n", "start"},
                                                      {"n", "start"},
                                                      {"n"},
                                                      {"parts"},
                                                      {"parts", "stacked"},
                                                      {"entity", "max_entities"}}};
  const std::vector<std::string>& own = keys.at(static_cast<size_t>(kind));
  for (const auto& item : description.items()) {
    if (item.key() != "kind" && item.key() != "name" && std::ranges::find(own, item.key()) == own.end())
      fail("a {} has no {}; it has {}", *found, in_quotes(item.key().substr(0, 100)), quoted_list(own));
  }

  if (kind == Space::Kind::box) return read_box(description, depth, budget);
  if (kind == Space::Kind::multi_binary) {
    const size_t size = count_of(member(description, "n"), "n");
    budget.charge(size, depth + 1);
    return Space::multi_binary(size);
  }
  if (kind == Space::Kind::image) {
    const Shape shape = counts_of(member(description, "shape"), 3, "shape");
    budget.charge(byte_count(DType::u8, shape), depth > 0 ? depth + 1 : 0);
    return Space::image(shape[0], shape[1], shape[2]);
  }
  if (kind == Space::Kind::sequence) {
    const Space entity = read_space(member(description, "entity"), depth + 1, budget);
    const size_t limit =
        count_of(description.value("max_entities", json(Space::usual_entities)), "max_entities");
    budget.charge(limit * entity.size(), depth + 2);
    return Space::sequence(entity, limit);
  }
  if (kind != Space::Kind::dict && kind != Space::Kind::tuple)
    return read_choices(description, kind == Space::Kind::discrete, depth, budget);
  std::vector<Space::Part> parts;
  std::vector<Space> spaces;
  for (const json& part : member(description, "parts")) {
    Space space = read_space(part, depth + 1, budget);
    if (kind == Space::Kind::tuple)
      spaces.push_back(std::move(space));
    else
      parts.push_back({member(part, "name"), std::move(space)});
  }
  if (kind == Space::Kind::dict) return Space::dict(std::move(parts));
  return description.value("stacked", false) ? Space::tuple(spaces).as_stack() : Space::tuple(spaces);
}

Space read_whole_space(const json& description, const std::string& field, Budget& budget) {
  try {
    budget.in_space = 0;
    return read_space(description, 0, budget);
  } catch (const std::exception& error) {
    fail("{} is not a space: {}", field, error.what());
  }
}

json whole_flags(const Space& box) {
  std::vector<bool> flags(box.size());
  for (size_t i = 0; i < flags.size(); ++i) flags[i] = box.whole(i);
  return std::ranges::count(flags, false) == 0 ? json(true) : json(flags);
}

json parse_spaces(std::string_view text) {
  try {
    return parse_json(text);
  } catch (const Error& error) {
    fail("its spaces are not well formed: {}", error.what());
  }
}

}  // namespace

Space space_from_json(const json& description, const std::string& field) {
  Budget budget;
  return read_whole_space(description, field, budget);
}

EnvSpec env_spec_from_json(std::string_view text) {
  const json description = parse_spaces(text);
  try {
    EnvSpec spec;
    // An environment may give any integer, and means no limit by 0 or less.
    const json time_limit = description.value("time_limit", json(0));
    spec.time_limit = time_limit.is_number_integer() ? time_limit.get<int64_t>()
                                                     : count_from_json(time_limit, "time_limit");
    if (description.at("agents").size() > most_agents)
      fail("it has more agents than the limit of {}", most_agents);
    if (description.contains("state_size"))
      spec.state_size = count_of(description["state_size"], "state_size");
    Budget budget;
    for (const json& agent : description.at("agents")) {
      spec.agents.push_back({agent.at("name"),
                             read_whole_space(agent.at("observation"), "the observation space", budget),
                             read_whole_space(agent.at("action"), "the action space", budget),
                             agent.at("masked"), agent.value("kind", "")});
    }
    return spec;
  } catch (const json::exception& error) {
    fail("its spaces are not well formed: {}", error.what());
  }
}

json space_to_json(const Space& space) {
  if (space.is_declared_image()) return {{"kind", "image"}, {"shape", space.shape()}};
  json description{{"kind", kinds().at(static_cast<size_t>(space.kind()))}};
  const auto compact = [](std::span<const float> values) {
    return std::ranges::count(values, values[0]) == std::ssize(values) ? json(values[0]) : json(values);
  };
  const std::vector<int64_t> starts(space.starts().begin(), space.starts().end());
  switch (space.kind()) {
    case Space::Kind::box:
      description.update(
          {{"size", space.size()}, {"low", compact(space.low())}, {"high", compact(space.high())}});
      if (!space.shape().empty()) description["shape"] = space.shape();
      if (space.has_whole_numbers()) description["whole"] = whole_flags(space);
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
      if (space.is_stack()) description["stacked"] = true;
      break;
    case Space::Kind::sequence:
      description.update({{"entity", space_to_json(space.entity())}, {"max_entities", space.limit()}});
      break;
  }
  return description;
}

std::string env_spec_to_json(const EnvSpec& spec) {
  json description{{"time_limit", spec.time_limit}};
  if (spec.state_size > 0) description["state_size"] = spec.state_size;
  for (const AgentSpec& agent : spec.agents) {
    description["agents"].push_back({{"name", agent.name},
                                     {"observation", space_to_json(agent.observation)},
                                     {"action", space_to_json(agent.action)},
                                     {"masked", agent.masked}});
    if (!agent.kind.empty()) description["agents"].back()["kind"] = agent.kind;
  }
  return json_text(description);
}

}  // namespace troupe
