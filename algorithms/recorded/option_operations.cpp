// A method's reading of settings. A number or a schedule stays an input of the record. Whatever else the
// method learns is part of a prompt, so that the record is refused where the answer differs.

#include <cmath>

#include "algorithms/recorded/performance.hpp"

namespace troupe::recorded {
namespace {

struct SettingReader {
  const Call& c;
  const std::string& key;

  json operator()(double number) const { return c.give(Number{number, false, {key}}); }
  json operator()(int64_t number) const { return c.give(Number{static_cast<double>(number), true, {key}}); }
  json operator()(size_t number) const { return c.give(Number{static_cast<double>(number), true, {key}}); }
  json operator()(const Count& count) const { return (*this)(count.number); }
  json operator()(const FreeTable& /*table*/) const { fail("{} is a table, which no method can read", key); }

  json operator()(const Schedule& schedule) const {
    c.performance.spend(4 * schedule.points().size());
    const bool is_timeless = !c.stage().graph || c.performance.is_in_layer();
    return is_timeless ? c.give(schedule) : c.give(c.graph().scheduled(schedule));
  }

  template <class T>
  json operator()(const std::optional<T>& maybe) const {
    return maybe ? (*this)(*maybe) : json();
  }

  template <class T>
  json operator()(const T& plain) const {
    return plain;
  }
};

}  // namespace

void copy_settings(const Config& config, const Options& into) {
  for (const Option& option : into) {
    const Option* given = config.options().find(option.key);
    if (!given || given->field.index() != option.field.index()) continue;
    std::visit([&]<class T>(T* field) { *field = *std::get<T*>(given->field); }, option.field);
  }
}

void add_option_operations(Operations& all) {
  // In a list, which is empty if there is no such setting.
  all["option"] = [](const Call& c) {
    const std::string key = c.text(0);
    const Option* option = c.stage().config.options().find(key);
    c.performance.depends_on({key});
    if (!option) return json::array();
    return json::array(
        {std::visit([&](const auto* field) { return SettingReader{c, key}(*field); }, option->field)});
  };
  all["Number.get"] = [](const Call& c) -> json {
    const Number own = c.any_number(0);
    c.performance.depends_on(own.keys);
    if (std::isinf(own.value)) return {{"infinity", own.value > 0 ? 1 : -1}};
    const bool is_whole = own.is_whole && own.value == std::floor(own.value) && std::abs(own.value) < 0x1p53;
    return is_whole ? json(static_cast<int64_t>(own.value)) : json(own.value);
  };
  all["Number.is_true"] = [](const Call& c) {
    c.performance.depends_on(c.any_number(0).keys);
    return json(c.number(0) != 0);
  };
}

}  // namespace troupe::recorded
