#pragma once

#include <deque>

#include "algorithms/recorded/performance.hpp"

namespace troupe::recorded {

/// What a class says of itself, before any setting is read.
class Declaration {
 public:
  /// Throws `UsageError`.
  explicit Declaration(const Config& config);

  /// The base's options, and then the class's own.
  void declare(Options& all);
  bool overrides(std::string_view method) const { return std::ranges::count(methods_, method) > 0; }

  std::unique_ptr<GraphAlgorithm> base;
  std::vector<std::string> info_columns, replay_columns;
  /// Keys, and their values as TOML.
  std::vector<std::pair<std::string, std::string>> defaults;

 private:
  void read(const Call& said);
  void add_option(const Call& said);

  const Config& config_;
  std::vector<std::string> methods_;
  std::vector<std::string> plain_attributes_;
  std::deque<std::variant<bool, int64_t, double, std::string, Schedule, std::vector<size_t>>> fields_;
  std::vector<std::pair<Option, std::string>> options_;  ///< Each with its default, as TOML.
};

}  // namespace troupe::recorded
