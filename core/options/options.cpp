#include "core/options/options.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "core/support/error.hpp"
#include "core/support/text.hpp"

namespace troupe {
namespace {

std::string to_toml(bool value) {
  return value ? "true" : "false";
}
std::string to_toml(std::integral auto value) {
  return std::to_string(value);
}
std::string to_toml(double value) {
  const std::string digits = fmt::format("{}", value);
  return digits.find_first_of(".en") == std::string::npos ? digits + ".0" : digits;
}
std::string to_toml(const std::string& value) {
  return in_quotes(with_escaped_bytes(value));
}
std::string to_toml(const Count& count) {
  return count.is_auto ? "\"auto\"" : std::to_string(count.number);
}
std::string to_toml(const FreeTable& table) {
  return table.toml;
}
std::string to_toml(const Schedule::Point& point) {
  return fmt::format("[{}, {}]", point.env_steps, to_toml(point.value));
}
template <class T>
std::string to_toml(const std::vector<T>& values) {
  std::string items;
  for (const T& value : values) items += (items.empty() ? "" : ", ") + to_toml(value);
  return "[" + items + "]";
}
std::string to_toml(const Schedule& schedule) {
  const auto& points = schedule.points();
  return points.size() == 1 ? to_toml(points[0].value) : to_toml(points);
}
template <class T>
std::string to_toml(const std::optional<T>& value) {
  return value ? to_toml(*value) : "";
}

template <class... T>
bool holds(const Option::Field& field) {
  return (std::holds_alternative<T*>(field) || ...);
}

std::string bounds(const Option& option) {
  std::string text;
  if (option.excludes_low) {
    text = fmt::format(" above {}", option.low);
    if (option.high < infinity) text += fmt::format(" and at most {}", option.high);
  } else if (option.high < infinity) {
    text = fmt::format(" from {} to {}", option.low, option.high);
  } else if (option.low > -infinity) {
    text = fmt::format(" of at least {}", option.low);
  }
  return option.may_be_infinite ? text + ", or inf" : text;
}

}  // namespace

Option& Option::within(double lowest, double highest) {
  low = lowest;
  high = highest;
  return *this;
}

Option& Option::above(double bound, double highest) {
  excludes_low = true;
  return within(bound, highest);
}

Option& Option::or_infinite() {
  may_be_infinite = true;
  return *this;
}

Option& Option::of_length(size_t items) {
  length = items;
  return *this;
}

Option& Option::or_empty() {
  empty_is_a_choice = true;
  return *this;
}

Option& Option::or_instead(Instead other) {
  instead = other;
  return *this;
}

Option& Option::fixed() {
  is_fixed = true;
  return *this;
}

Option& Option::gives_weights_meaning() {
  weights_depend_on_it = true;
  return fixed();
}

Option& Option::for_every_policy() {
  is_for_every_policy = true;
  return *this;
}

Option& Option::as_path() {
  is_path = true;
  return *this;
}

Option& Option::as_program() {
  is_program = true;
  return as_path();
}

Option& Option::one_of(std::vector<std::string> allowed) {
  choices = std::move(allowed);
  return *this;
}

Option& Option::only_with(std::string description, std::function<bool()> holds) {
  condition = std::move(description);
  condition_holds = std::move(holds);
  return *this;
}

Option& Option::derived_anew(std::function<void()> forget) {
  this->forget = std::move(forget);
  return *this;
}

bool Option::admits(double number) const {
  if (!std::isfinite(number)) return may_be_infinite && number == infinity;
  return (excludes_low ? number > low : number >= low) && number <= high;
}

std::string Option::expectation() const {
  if (low == high) return fmt::format("{}", low);
  if (holds<bool>(field)) return "true or false";
  if (holds<FreeTable>(field))
    return instead == Instead::list   ? "a list"
           : instead == Instead::flag ? "true, false or a table"
                                      : "a table";
  if (is_program) return "a program";
  if (is_path) return holds<std::string>(field) ? "a path" : "a path or a list of paths";
  if (holds<std::string>(field)) return choices.empty() ? "a string" : "one of " + quoted_list(choices);
  if (holds<std::vector<std::string>, std::optional<std::vector<std::string>>>(field))
    return choices.empty() ? "a string or a list of strings" : "some of " + quoted_list(choices);
  if (holds<int64_t, size_t, std::optional<int64_t>>(field)) return "a whole number" + bounds(*this);
  if (holds<Count, std::optional<Count>>(field)) return "a whole number" + bounds(*this) + ", or \"auto\"";
  const std::string list = length > 0 ? fmt::format("a list of {} ", length) : "a list of ";
  if (holds<std::vector<size_t>, std::optional<std::vector<size_t>>>(field))
    return list + "whole numbers" + bounds(*this);
  if (holds<std::vector<double>>(field)) return list + "numbers" + bounds(*this);
  const std::string number = "a number" + bounds(*this);
  return holds<Schedule, std::optional<Schedule>>(field) ? number + ", or a schedule" : number;
}

std::string Option::text() const {
  return std::visit([](const auto* value) { return to_toml(*value); }, field);
}

Option& Options::add(std::string key, Option::Field field, std::string help) {
  if (const auto old = std::ranges::find(options_, key, &Option::key); old != options_.end() && old->yields)
    return *old = Option(std::move(key), field, std::move(help));
  if (find(key)) fail("the option {} is declared twice", in_quotes(key));
  return options_.emplace_back(std::move(key), field, std::move(help));
}

void Options::offer(Option option) {
  if (!find(option.key)) options_.emplace_back(std::move(option)).yields = true;
}

const Option* Options::find(std::string_view key) const {
  const auto found = std::ranges::find(options_, key, &Option::key);
  return found == options_.end() ? nullptr : &*found;
}

std::vector<std::string> Options::keys() const {
  std::vector<std::string> keys;
  keys.reserve(options_.size());
  for (const Option& option : options_) keys.push_back(option.key);
  return keys;
}

}  // namespace troupe
