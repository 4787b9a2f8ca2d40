#include "core/reporting/report.hpp"

#include <algorithm>
#include <cmath>

#include <nlohmann/json.hpp>

#include "core/support/json.hpp"

namespace troupe {
namespace {

using Json = nlohmann::ordered_json;

Json as_object(const Report& report) {
  Json object = Json::object();
  for (const auto& [name, value] : report.values()) {
    const bool whole = std::abs(value) < 0x1p53 && value == std::floor(value);
    object[name] = whole ? Json(static_cast<int64_t>(value)) : Json(value);
  }
  return object;
}

}  // namespace

void Report::set(std::string_view name, double value) {
  const auto found = std::ranges::find(values_, name, &std::pair<std::string, double>::first);
  (found == values_.end() ? values_.emplace_back(name, 0) : *found).second = value;
}

double Report::operator[](std::string_view name) const {
  const auto found = std::ranges::find(values_, name, &std::pair<std::string, double>::first);
  return found == values_.end() ? NAN : found->second;
}

std::string Report::to_json() const {
  return json_text(as_object(*this));
}

std::string Result::to_json() const {
  Json object = as_object(metrics);
  object["stopped_by"] = stopped_by;
  object["weights_hash"] = weights_hash.empty() ? Json() : Json(weights_hash);
  if (!error.empty()) object["error"] = error;
  return json_text(object);
}

}  // namespace troupe
