#pragma once

#include "deploy/cli/training.hpp"

namespace troupe::cli {

/// Makes the data set of an offline run that names a teacher, by training that here and recording it.
class Teacher {
 public:
  /// Throws `UsageError` if the teacher does not suit the run. It does nothing for a run that needs none.
  explicit Teacher(const RunSpec& student);

  /// Replaces `student` with one that reads the data. Returns an exit status other than 0 after a signal.
  int teach(std::shared_ptr<const RunSpec>& student, const Arguments& arguments,
            const fs::path& folder) const;

 private:
  std::shared_ptr<const RunSpec> spec_;
};

}  // namespace troupe::cli
