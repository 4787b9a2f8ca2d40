#pragma once

#include <cstdint>

#include "core/reporting/report.hpp"
#include "core/support/journal.hpp"

namespace troupe {

/// A new `events.out.tfevents.*` file of scalars, for TensorBoard.
class EventFile {
 public:
  /// TensorBoard is told to forget what earlier files in the folder hold from `first_step` on.
  EventFile(const fs::path& folder, int64_t first_step);

  void write(const Report& report, int64_t step);
  const std::string& catch_up() { return file_.catch_up(); }

 private:
  void write_record(const std::string& event);

  Journal file_;
};

}  // namespace troupe
