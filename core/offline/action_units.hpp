#pragma once

// What a data set shows of the units of its continuous actions.

#include "core/offline/data_set.hpp"

namespace troupe {

/// For a table that was read as being in the environment's units. Returns a warning if it may be on a scale
/// of -1 to 1 instead. If it is `strict` and that reading fits as well, it throws `Error`.
std::string check_action_units(const StepTable& table, const DataSet& data, const Space& action, bool strict);

/// Whether it is an offline run, and some continuous number of its action has no range.
bool learns_unbounded_actions(const RunSpec& spec);

/// In the environment's units, among the numbers that have no range or whose bounds may only mean "no limit".
/// It reads the files.
double largest_recorded_action(const RunSpec& spec);

}  // namespace troupe
