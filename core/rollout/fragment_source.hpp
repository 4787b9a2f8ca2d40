#pragma once

#include <memory>

#include "core/spec/run_spec.hpp"

namespace troupe {

/// Which of the run's workers this is, and which life of it. Its random streams derive from this.
struct WorkerId {
  size_t index = 0;
  int64_t generation = 0;
  int64_t restarts = 0;
};

/// How a worker uses several cores: with samplers that each have some of its environments, or with one.
struct WorkerThreads {
  size_t samplers = 1;
  size_t processes = 1;  ///< A lone sampler's, for Python's environments.
  size_t acting = 1;     ///< The threads on which that chooses actions.
};

/// What a worker gets its fragments from.
///
///     begin(credit, weights);  while (!advance(seconds)) {}  finish();
class FragmentSource {
 public:
  virtual ~FragmentSource() = default;

  /// The one that suits the run's environment.
  static std::unique_ptr<FragmentSource> make(const RunSpec& spec, const WorkerId& id,
                                              const WorkerThreads& threads = {});

  virtual void begin(const Credit& credit, const Weights& weights) = 0;
  /// Newer ones, between credits.
  virtual void offer(const Weights& /*weights*/) {}
  /// Works until the fragment is full (true) or `seconds` have passed (false).
  virtual bool advance(double seconds) = 0;
  virtual Fragment finish() = 0;
};

}  // namespace troupe
