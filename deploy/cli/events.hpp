#pragma once

// For the Python package: what happens, as lines of JSON in a file, in place of the log. Each line is an
// object with one key: `log`, `warning` or `error` with a text; `run` with the folder that the next reports
// are of; or `report`, `headline` or `episode` with numbers.

#include <troupe/trainer.hpp>

namespace troupe::cli {

/// Call it before any thread starts.
void start_events(const fs::path& file, bool with_episodes);
bool has_events();

void send_text(const char* kind, std::string_view text);
/// Has a run send its reports and episodes.
void report_as_events(Trainer::Options& options);

}  // namespace troupe::cli
