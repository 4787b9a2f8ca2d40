#include "core/checkpoint/same_spaces.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "core/config/config.hpp"
#include "core/data/observation_keys.hpp"
#include "core/envs/spec_json.hpp"
#include "core/support/json.hpp"

namespace troupe {
namespace {

std::string bounds_of(const Space& action, size_t i) {
  return fmt::format("[{}, {}]", action.low()[i] + action.starts()[i], action.high()[i] + action.starts()[i]);
}

/// Spaces of other sizes are left to the model, which does not fit them.
void check_same_parts(const Space& own, const Space& saved, const std::string& field) {
  if (own.kind() == Space::Kind::dict && saved.kind() == Space::Kind::dict &&
      keys_of(own) != keys_of(saved)) {
    fail("{} had the keys [{}] when it was trained, and has [{}] now", field, quoted_list(keys_of(saved)),
         quoted_list(keys_of(own)));
  }
  if (own.shape().size() > 1 && own.shape() != saved.shape() &&
      std::ranges::is_permutation(own.shape(), saved.shape()) &&
      own.is_declared_image() == saved.is_declared_image()) {
    fail("{} had the shape [{}] when it was trained, and has [{}] now", field, fmt::join(saved.shape(), ", "),
         fmt::join(own.shape(), ", "));
  }
  if (own.kind() == Space::Kind::sequence && saved.kind() == own.kind())
    check_same_parts(own.entity(), saved.entity(), "an entity of " + field);
  if (own.parts().size() != saved.parts().size()) return;
  for (size_t i = 0; i < own.parts().size(); ++i) {
    const auto& [name, part] = own.parts()[i];
    const Space& earlier = saved.parts()[i].space;
    const std::string inner = fmt::format("{}[{}]", field, in_quotes(name));
    check_same_parts(part, earlier, inner);
    if (own.size() == saved.size() && part.size() != earlier.size())
      fail("{} was {} when it was trained, and is {} now", inner, earlier.describe(), part.describe());
  }
}

}  // namespace

void check_same_meanings(const AgentSpec& own, const AgentSpec& saved) {
  check_same_parts(own.observation, saved.observation, "the observation");
  check_same_parts(own.action, saved.action, "the action");
  // A model gives actions as shares of their range.
  for (size_t i = 0; i < std::min(own.action.size(), saved.action.size()); ++i) {
    if (bounds_of(own.action, i) == bounds_of(saved.action, i)) continue;
    fail("number {} of the action had the bounds {} when it was trained, and has {} now", i,
         bounds_of(saved.action, i), bounds_of(own.action, i));
  }
}

void check_same_scales(const AgentSpec& own, const AgentSpec& saved) {
  if (own.action.continuous_size() > 0 && own.action.action_scale() != saved.action.action_scale())
    fail("it was trained with another env.action_scale; leave that to follow it");
  if (own.observation.pixel_ranges() != saved.observation.pixel_ranges())
    fail("it was trained with another model.pixel_low or model.pixel_high; leave those to follow it");
}

std::string columns_of(const Config& config) {
  const Option* option = config.options().find("offline.columns");
  if (!option) return "";
  const nlohmann::json columns = parse_json(std::get<FreeTable*>(option->field)->json);
  nlohmann::json listed;
  for (const char* role : {"obs", "action"}) {
    if (columns.contains(role) && columns[role].is_structured()) listed[role] = columns[role];
  }
  return listed.is_null() ? "" : json_text(listed);
}

void check_same_columns(const std::string& own, const std::string& saved) {
  if (own.empty() || saved.empty()) return;
  const nlohmann::json now = parse_json(own).flatten(), then = parse_json(saved).flatten();
  const auto are_same = [](const nlohmann::json& one, const nlohmann::json& other) {
    return equal_ignoring_case(json_text(one), json_text(other));
  };
  for (const auto& item : now.items()) {
    const bool stays = then.contains(item.key()) && are_same(then[item.key()], item.value());
    if (!stays &&
        std::ranges::any_of(then, [&](const nlohmann::json& name) { return are_same(name, item.value()); }))
      fail("offline.columns had {} when it was trained, and has {} now; keep each column in its place", saved,
           own);
  }
}

void check_same_spaces(const EnvSpec& env, const std::string& saved_spaces) {
  if (saved_spaces.empty()) return;
  for (const AgentSpec& saved : env_spec_from_json(saved_spaces).agents) {
    const auto own = std::ranges::find(env.agents, saved.name, &AgentSpec::name);
    if (own != env.agents.end()) check_same_meanings(*own, saved);
  }
}

}  // namespace troupe
