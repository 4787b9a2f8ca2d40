#include "core/offline/action_units.hpp"

#include "core/data/trajectory.hpp"
#include "core/envs/probes.hpp"
#include "core/offline/loading.hpp"

namespace troupe {
namespace {

/// RLlib stores a Gaussian's samples before it clips them, so they stray past 1, but not this far.
constexpr float farthest_sample = 6;

struct Evidence {
  bool scales_differ = false;
  bool has_wider_bounds = false;
  bool beyond_samples = false;
  bool at_wider_bound = false;
  bool fills_unit_range = true;  ///< In every number whose useful range is wider.
};

Evidence weigh(const DataSet& data, const Space& action) {
  Evidence found;
  bool any_fills = false;
  for (size_t i = 0; i < action.size(); ++i) {
    const float low = action.low()[i], high = action.high()[i];
    if (action.choices()[i] > 0 || !std::isfinite(high - low) || (low == -1 && high == 1)) continue;
    const float lowest = data.lowest_action[i], highest = data.highest_action[i];
    const auto is_at = [](float value, float bound) {
      return std::abs(bound) > 1 && std::abs(value - bound) < 0.005F * std::abs(bound);
    };
    found.scales_differ = true;
    found.has_wider_bounds = found.has_wider_bounds || std::max(-low, high) > 1;
    found.beyond_samples = found.beyond_samples || std::max(-lowest, highest) > farthest_sample;
    found.at_wider_bound = found.at_wider_bound || is_at(lowest, low) || is_at(highest, high);
    if (action.reach(i) < 1.5F) continue;
    any_fills = true;
    found.fills_unit_range = found.fills_unit_range && lowest < -0.95F && highest > 0.95F;
  }
  found.fills_unit_range = found.fills_unit_range && any_fills;
  return found;
}

bool is_unbounded(const Space& action, size_t i) {
  return action.choices()[i] == 0 && !action.has_range(i);
}

}  // namespace

bool learns_unbounded_actions(const RunSpec& spec) {
  const Space& action = spec.env.agents[spec.policies[0].agents[0]].action;
  for (size_t i = 0; i < action.size(); ++i) {
    if (spec.plan.offline && is_unbounded(action, i)) return true;
  }
  return false;
}

std::string check_action_units(const StepTable& table, const DataSet& data, const Space& action,
                               bool strict) {
  const Evidence found = weigh(data, action);
  if (table.writer == "minari" || !found.scales_differ || found.beyond_samples ||
      (found.at_wider_bound && data.clipped_actions == 0))
    return "";
  constexpr const char* remedy =
      "If they are scaled to that range, set offline.actions = \"normalized\"; if they are in the "
      "environment's units, \"env\"";
  if (strict && table.writer == "rllib")
    fail("RLlib can store actions on a scale of -1 to 1, and these fit that as well as their bounds. {}",
         remedy);
  const size_t rows = data.steps + data.dropped.size();
  if (!found.has_wider_bounds || 20 * data.unit_actions < 19 * rows) return "";
  if (strict && found.fills_unit_range)
    fail("its actions run from -1 to 1, and their bounds are wider. {}", remedy);
  return fmt::format("{} its actions lie within -1 and 1, and their bounds are wider. {}",
                     data.unit_actions == rows ? "all" : "nearly all", remedy);
}

double largest_recorded_action(const RunSpec& spec) {
  const Batch steps = load_offline_data(spec, [](Severity, const std::string&) {});
  const Space& declared = spec.env.agents[spec.policies[0].agents[0]].action;
  const Space& action = spec.policies[0].agent.action;
  const auto values = steps.view<float>(column::action);
  double largest = 0;
  for (size_t at = 0; at < values.size(); ++at) {
    if (const size_t i = at % action.size(); is_doubtful(declared, i) || is_unbounded(declared, i))
      largest = std::max<double>(largest, std::abs(action.from_model(i, values[at])));
  }
  return largest;
}

}  // namespace troupe
