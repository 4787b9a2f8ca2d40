#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace troupe {

/// One line of `metrics.jsonl`: names and numbers in a stable order. A missing number is NaN.
class Report {
 public:
  void set(std::string_view name, double value);
  double operator[](std::string_view name) const;

  const std::vector<std::pair<std::string, double>>& values() const { return values_; }

  /// One flat object on one line, with `null` for whatever is not finite.
  std::string to_json() const;

 private:
  std::vector<std::pair<std::string, double>> values_;
};

/// How a run ended.
struct Result {
  Report metrics;          ///< The last known value of each.
  std::string stopped_by;  ///< A key of `[stop]`, `signal` or `error`.
  std::string weights_hash;
  std::string error;

  std::string to_json() const;
};

}  // namespace troupe
