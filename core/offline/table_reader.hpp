#pragma once

#include <map>

#include "core/learning/run_spec.hpp"

namespace troupe {

/// A data set's columns, under Troupe's names.
struct StepTable {
  /// It may also have `row`: where each row was in the file, if they have been put in another order.
  Batch columns;
  std::map<std::string, std::string> names;  ///< What the file calls them, where that differs.
};

/// Reads data sets that other libraries wrote. `net/` registers one.
class TableReader {
 public:
  virtual ~TableReader() = default;
  virtual bool takes(const fs::path& path) const = 0;
  virtual StepTable read(const fs::path& path, const RunSpec& spec) const = 0;
};

}  // namespace troupe
