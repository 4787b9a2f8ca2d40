#include "core/envs/curriculum.hpp"

#include <nlohmann/json.hpp>

#include "core/support/error.hpp"
#include "core/support/text.hpp"

namespace troupe {

Curriculum read_curriculum(const FreeTable& table) {
  using nlohmann::json;
  const json entries = json::parse(table.json, nullptr, false);
  if (entries.is_discarded()) fail("its numbers must be finite");
  Curriculum curriculum;
  for (const auto& entry : entries.items()) {
    const json pairs = entry.value().is_array() ? entry.value() : json::array({{0, entry.value()}});
    std::vector<Schedule::Point> points;
    for (const json& pair : pairs) {
      if (!pair.is_array() || pair.size() != 2 || !pair[0].is_number() || !pair[1].is_number()) break;
      const double steps = pair[0];
      if (steps < 0 || steps > 1e18 ||
          (!points.empty() && static_cast<int64_t>(steps) <= points.back().env_steps))
        break;
      points.push_back({static_cast<int64_t>(steps), pair[1]});
    }
    if (points.empty() || points.size() != pairs.size())
      fail("{} must be a number, or [[env steps, number], ...] with the steps rising",
           in_quotes(entry.key()));
    curriculum.emplace(entry.key(), Schedule(std::move(points)));
  }
  return curriculum;
}

}  // namespace troupe
