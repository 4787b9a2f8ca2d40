#pragma once

#include "tests/simulation/timeline.hpp"
#include "tests/support/memory_store.hpp"

namespace troupe::simulation {

/// The run's object storage, and what must hold of it after every change.
class MirrorWatch {
 public:
  MirrorWatch(Timeline& timeline, fs::path scratch);

  void fail_for(double seconds) { fails_until_ = store_.now() + seconds; }
  /// Those of the last checkpoint that was copied whole.
  std::optional<int64_t> sealed_steps() const { return sealed_steps_; }
  bool has(const std::string& path) const { return store_.files.contains(path); }

 private:
  void on_change(const std::string& path, bool is_complete);

  test::MemoryStore store_;
  fs::path scratch_;
  double fails_until_ = 0;
  std::map<std::string, std::string> sealed_;  ///< By shelf, the folder of the last one.
  std::optional<int64_t> sealed_steps_;
};

}  // namespace troupe::simulation
