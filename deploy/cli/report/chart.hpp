#pragma once

#include "deploy/cli/report/history.hpp"

namespace troupe::report {

/// Text that stays text in HTML and SVG.
std::string escaped(std::string_view text);
/// Such as `1.5M` or `0.25`; a dash for NaN.
std::string short_number(double value);
/// An experiment's or a bar's, by its place.
std::string_view colour(size_t index);

/// As SVG: for each experiment, the mean of `y` over its runs against `x`, in a band from the lowest to the
/// highest. A run that has ended counts with its last value. Nothing if no run has `y`.
std::string curve_chart(const std::vector<Experiment>& experiments, const std::string& x,
                        const std::string& y);

}  // namespace troupe::report
