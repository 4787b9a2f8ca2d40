#pragma once

#include <map>

#include "core/algorithm/acting_alone.hpp"
#include "core/checkpoint/saved_run.hpp"

namespace troupe {

/// A saved policy that says what it would have done at each of a student's steps.
class Teacher {
 public:
  /// Throws `Error` unless the student's environment has the teacher's actions and all that it observes.
  Teacher(const fs::path& run, const PolicySpec& student, const Config& config,
          std::shared_ptr<ThreadPool> pool = nullptr);
  Teacher(const Teacher&) = delete;
  Teacher& operator=(const Teacher&) = delete;

  /// The `env.wrappers` that it was trained behind, if it had any and the student's are not the same.
  std::string other_wrappers(const Config& config) const;

  /// Its greedy action for each row, as the student's model sees actions; 0 in closing rows. A recurrent
  /// teacher follows each lane from one trajectory to the next.
  Array actions_for(const Batch& trajectory);

 private:
  /// For rows of different lanes, or any rows if it has no memory.
  void label(const Batch& trajectory, std::span<const uint32_t> rows, std::span<float> actions);
  void observe(const Array& stored, size_t row, std::byte* to);

  AgentSpec student_;
  SavedRun run_;
  size_t index_;
  ActingAlone own_;
  ObservationLayout layout_, student_layout_;
  std::vector<size_t> places_;  ///< Of its observation's numbers in the student's.
  std::unique_ptr<Policy> policy_;
  Decisions decisions_;
  Rng unused_{0};
  std::vector<float> picked_;
  std::map<int32_t, std::vector<float>> states_;  ///< By lane.
};

}  // namespace troupe
