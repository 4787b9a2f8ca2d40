#pragma once

#include <chrono>
#include <utility>

namespace troupe {

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Source::now() - start_).count(); }

  /// The seconds so far; counting starts again.
  double lap() {
    const auto previous = std::exchange(start_, Source::now());
    return std::chrono::duration<double>(start_ - previous).count();
  }

 private:
  using Source = std::chrono::steady_clock;
  Source::time_point start_ = Source::now();
};

}  // namespace troupe
