#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/options/schedule.hpp"

namespace troupe {

constexpr double infinity = std::numeric_limits<double>::infinity();

/// A table with whatever keys its user gives it.
struct FreeTable {
  std::string toml = "{}";  ///< Inline.
  std::string json = "{}";  ///< With `Infinity` and `NaN` as Python spells them.
};

/// A number of workers or threads, or `"auto"`. It reads as the number, which under `auto` is the default's.
struct Count {
  size_t number = 1;
  bool is_auto = true;

  Count& operator=(size_t given) {
    number = given;
    is_auto = false;
    return *this;
  }
  operator size_t() const { return number; }
};

/// One setting, bound to the field that holds it. The field's value at first is its default.
/// Parsing, checking, the resolved config, `troupe list` and the reference page all come from this.
struct Option {
  using Field = std::variant<bool*, int64_t*, size_t*, double*, std::string*, Schedule*,
                             std::optional<int64_t>*, std::optional<double>*, std::vector<size_t>*,
                             std::vector<double>*, std::vector<std::string>*, FreeTable*,
                             std::optional<std::vector<size_t>>*, std::optional<std::vector<std::string>>*,
                             std::optional<Schedule>*, Count*, std::optional<Count>*>;

  Option(std::string key, Field field, std::string help)
      : key(std::move(key)), field(field), help(std::move(help)) {
    if (Count* const* count = std::get_if<Count*>(&field)) usual_count = **count;
  }

  /// Bounds on a number, or on each number of a list or schedule. Infinity is refused unless
  /// `or_infinite` allows it.
  Option& within(double lowest, double highest);
  Option& at_least(double lowest) { return within(lowest, infinity); }
  Option& above(double bound, double highest = infinity);
  Option& or_infinite();
  /// A list must have this many items, or none.
  Option& of_length(size_t items);
  /// An empty list or table says something, so a resolved config states it.
  Option& or_empty();
  /// A `FreeTable` that may be something else instead: true or false, or a list.
  enum class Instead : uint8_t { nothing, flag, list };
  Option& or_instead(Instead other);
  /// Relative paths in a config file start from that file's folder, and are stored in full.
  Option& as_path();
  /// A path if it has a slash, and otherwise a name to look up.
  Option& as_program();
  Option& one_of(std::vector<std::string> allowed);
  /// The setting has an effect only while `holds`, and giving it otherwise is an error.
  Option& only_with(std::string description, std::function<bool()> holds);

  /// The saved state depends on it, so a resume may not change it.
  Option& fixed();
  /// Under another value the same weights would fit, and mean something else. No command may change it.
  Option& gives_weights_meaning();
  /// It decides how steps are gathered or what runs the models, so no policy may have its own.
  Option& for_every_policy();

  /// A run derives it from other settings unless it is given. A resolved config holds what was derived, and
  /// when that is read, `forget` clears it, so that it follows those settings again.
  Option& derived_anew(std::function<void()> forget);

  bool applies() const { return !condition_holds || condition_holds(); }
  bool admits(double number) const;
  /// Such as `a whole number from 1 to 64`.
  std::string expectation() const;
  /// The field's value as TOML; empty for an optional one that is not set.
  std::string text() const;

  std::string key;  ///< Dotted, such as `algorithm.gamma`.
  Field field;
  std::string help;
  double low = -infinity;
  double high = infinity;
  bool excludes_low = false;
  bool may_be_infinite = false;
  bool is_path = false;
  bool is_program = false;
  bool yields = false;
  bool is_fixed = false;
  bool weights_depend_on_it = false;
  bool is_for_every_policy = false;
  bool empty_is_a_choice = false;
  Instead instead = Instead::nothing;
  size_t length = 0;
  size_t usual_count = 1;
  std::vector<std::string> choices;
  std::string condition;
  std::function<bool()> condition_holds;
  std::function<void()> forget;
};

/// Options in the order in which they were declared.
class Options {
 public:
  Option& add(std::string key, Option::Field field, std::string help);
  /// For a shared set of options: an algorithm's own of that key takes its place, whichever is declared
  /// first.
  void offer(Option option);

  /// Null if there is no such key.
  const Option* find(std::string_view key) const;
  std::vector<std::string> keys() const;

  auto begin() const { return options_.begin(); }
  auto end() const { return options_.end(); }

 private:
  std::deque<Option> options_;
};

}  // namespace troupe
