#pragma once

#include "deploy/cli/report/history.hpp"

namespace troupe::report {

/// One HTML page that needs no other file and has no script.
std::string make_page(const std::vector<Experiment>& experiments, const std::vector<Sweep>& sweeps = {},
                      const std::vector<std::string>& metrics = {});

}  // namespace troupe::report
