#pragma once

#include <cstdio>
#include <cstdlib>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "core/support/files.hpp"

namespace troupe::fuzz {

/// An input, cut at a marker. So a part can grow or shrink with no length or checksum to keep in step.
using Parts = std::vector<std::string>;

struct Target {
  /// Inputs that are accepted, to start from.
  std::function<std::vector<Parts>()> seeds;
  /// May throw `Error`, which is a refusal. Any other way out is a fault.
  std::function<void(Parts)> run;
};

using Targets = std::map<std::string, Target>;

Targets algorithm_targets();
Targets file_targets();
Targets machine_targets();
Targets message_targets();
Targets all_targets();

/// A seed that is refused is a fault, since it would leave all that lies behind the refusal untried.
std::vector<Parts> accepted_seeds(const Target& target);

/// A folder that lasts as long as the process.
const fs::path& scratch();

/// Ends the process, so that libFuzzer keeps the input.
[[noreturn]] inline void fault(const std::string& what) {
  std::fprintf(stderr, "fault: %s\n", what.c_str());
  std::abort();
}

/// For what must follow once an input has been accepted.
inline void must_not_refuse(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    fault(error.what());
  }
}

}  // namespace troupe::fuzz
