#include "deploy/cli/trackers.hpp"

#include <set>

#include <nlohmann/json.hpp>

namespace troupe::cli {
namespace {

constexpr double farewell_seconds = 60;

}  // namespace

Trackers::Trackers(const Config& config, const fs::path& folder, ProgressDisplay& display)
    : display_(display) {
  nlohmann::json settings;
  for (const Option& option : config.options()) {
    if (option.applies() && !option.text().empty()) settings[option.key] = option.text();
  }
  for (const std::string& name : std::set(config.report.trackers.begin(), config.report.trackers.end())) {
    Tracker& tracker = trackers_.emplace_back();
    tracker.name = name;
    try {
      tracker.process.emplace(config, net::task_text(nlohmann::json{{"task", "track"},
                                                                    {"tracker", name},
                                                                    {"folder", fs::absolute(folder).string()},
                                                                    {"settings", settings}}));
    } catch (const Error& error) {
      warn(tracker, error);
      trackers_.pop_back();
    }
  }
}

void Trackers::finish(const Result& result) {
  const std::string_view outcome = result.stopped_by;
  std::erase_if(trackers_, [&](Tracker& tracker) {
    try {
      return tracker.process.value().send(std::as_bytes(std::span(outcome)), farewell_seconds), false;
    } catch (const Error& error) {
      return warn(tracker, error), true;
    }
  });
  const Stopwatch waited;
  for (Tracker& tracker : trackers_) {
    try {
      tracker.process.value().receive(std::max(std::round(farewell_seconds - waited.seconds()), 1.0));
    } catch (const Error& error) {
      warn(tracker, error);
    }
  }
  trackers_.clear();
}

void Trackers::warn(const Tracker& tracker, const Error& error) {
  display_.log(Severity::warning,
               fmt::format("{} does not have all the reports, and a resume sends the rest: {}", tracker.name,
                           error.what()));
}

}  // namespace troupe::cli
