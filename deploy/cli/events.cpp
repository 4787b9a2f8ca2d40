#include "deploy/cli/events.hpp"

#include <mutex>

#include <nlohmann/json.hpp>

#include "core/support/journal.hpp"
#include "core/support/json.hpp"

namespace troupe::cli {
namespace {

struct {
  std::mutex mutex;
  std::optional<Journal> file;
  bool with_episodes = false;
} listener;

void send_event(const char* kind, const std::string& json) {
  const std::scoped_lock lock(listener.mutex);
  listener.file.value().add(fmt::format("{{\"{}\":{}}}\n", kind, json));
}

}  // namespace

void start_events(const fs::path& file, bool with_episodes) {
  listener.file.emplace(file);
  listener.with_episodes = with_episodes;
}

bool has_events() {
  return listener.file.has_value();
}

void send_text(const char* kind, std::string_view text) {
  send_event(kind, json_text(nlohmann::json(with_escaped_bytes(text))));
}

void report_as_events(Trainer::Options& options) {
  send_text("run", options.folder.string());
  options.on_report = [](const Report& report) { send_event("report", report.to_json()); };
  options.on_headline = [](const Report& report) { send_event("headline", report.to_json()); };
  if (!listener.with_episodes) return;
  options.on_episode = [](const Episode& episode, int64_t env_steps) {
    send_event("episode", json_text(nlohmann::json{{"episode_return", episode.total_return},
                                                   {"episode_length", episode.length},
                                                   {"env_steps", env_steps}}));
  };
}

}  // namespace troupe::cli
