#pragma once

#include "core/checkpoint/tally.hpp"
#include "core/learning/run_spec.hpp"
#include "core/support/log.hpp"

namespace troupe {

/// Warns, once, of what a run should have reported by now and has not.
class Advice {
 public:
  Advice(const RunSpec& spec, Log log) : spec_(spec), log_(std::move(log)) {}

  void consider(const Tally& tally, bool run_is_over);

 private:
  const RunSpec& spec_;
  Log log_;
  bool given_ = false;
};

}  // namespace troupe
