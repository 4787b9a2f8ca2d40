#pragma once

#include <map>

#include "core/spec/run_spec.hpp"

namespace troupe {

/// A data set's columns, under Troupe's names.
struct StepTable {
  /// It may also have `row`: where each row was in the file, if they have been put in another order. And
  /// `cut`: whether the next row belongs to another episode, though no flag may say so.
  Batch columns;
  std::map<std::string, std::string> names;  ///< What the file calls them, where that differs.
  std::string writer = {};                   ///< `rllib` or `minari`, where that shows.
  std::vector<std::string> notes = {};       ///< How the file was understood, for the log.
};

/// Reads data sets that other libraries wrote. `net/` registers one.
class TableReader {
 public:
  virtual ~TableReader() = default;
  virtual bool takes(const fs::path& path) const = 0;
  virtual StepTable read(const fs::path& path, const RunSpec& spec) const = 0;
  /// A JSON object: the `observation` space, whether it is `masked`, and the `action` space if the file
  /// states it.
  virtual std::string spaces(const fs::path& path, const Config& config, const OfflinePlan& plan) const = 0;
};

}  // namespace troupe
