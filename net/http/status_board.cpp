#include "net/http/status_board.hpp"

#include <map>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "core/support/json.hpp"

namespace troupe::net {
namespace {

constexpr int64_t tolerated_failures = 1;

/// `key="value"`, for any value: names come from users' code.
std::string label(std::string_view key, const std::string& value) {
  using nlohmann::json;
  const std::string valid_utf8 = json::parse(json_text(json(value)));
  std::string text = fmt::format("{}=\"", key);
  for (const char c : valid_utf8)
    text += c == '\n' ? "\\n" : c == '"' || c == '\\' ? std::string{'\\', c} : std::string{c};
  return text + '"';
}

/// Prometheus's text format, which wants the samples of a family together.
class Exposition {
 public:
  void add(std::string_view name, std::string_view help, const std::string& labels, double value) {
    if (!std::isfinite(value)) return;
    std::string& lines = families_[std::string(name)];
    if (lines.empty()) {
      lines = fmt::format("# HELP troupe_{0} {1}\n# TYPE troupe_{0} {2}\n", name, help,
                          name.ends_with("_total") ? "counter" : "gauge");
    }
    lines += fmt::format("troupe_{}{} {}\n", name, labels.empty() ? "" : "{" + labels + "}", value);
  }

  std::string text() const {
    std::string all;
    for (const auto& [name, lines] : families_) all += lines;
    return all;
  }

 private:
  std::map<std::string, std::string> families_;
};

void add_node(Exposition& out, const NodeStatus& node) {
  const std::string of_node = label("node", node.name);
  const bool aside = node.state == "set aside";
  out.add("node_up", "Whether the node is taking part.", of_node, node.state == "up" || aside ? 1 : 0);
  out.add("node_set_aside", "Whether it has no workers because they kept failing.", of_node, aside ? 1 : 0);
  out.add("node_restarts_total", "Times that the node was lost.", of_node,
          static_cast<double>(node.restarts));
  if (node.state == "missing") return;
  out.add("node_memory_bytes", "Resident memory.", of_node, node.usage.memory);
  out.add("node_episode_return", "The mean of its part of the latest episodes.", of_node,
          node.episode_return);
  out.add("node_threads", "Threads.", of_node, static_cast<double>(node.usage.threads));
  out.add("node_descriptors", "Open descriptors.", of_node, static_cast<double>(node.usage.descriptors));
  for (const ActorStatus& actor : node.actors) {
    const std::string of_actor = of_node + "," + label("actor", actor.name);
    out.add("actor_work_total", "Env steps, or a learner's updates.", of_actor, actor.vitals.work);
    out.add("actor_lag_updates", "The age of the weights behind its latest steps.", of_actor,
            actor.vitals.lag);
    out.add("actor_queue_length", "Credits, fragments, batches or episodes that wait for it.", of_actor,
            actor.vitals.queue);
    out.add("actor_memory_bytes", "The weights or steps that it holds.", of_actor, actor.vitals.memory);
    out.add("actor_restarts_total", "Times that it failed or hung.", of_actor,
            static_cast<double>(actor.restarts));
  }
}

std::string prometheus_text(const RunStatus& status, bool healthy) {
  Exposition out;
  const Report& metrics = status.metrics;
  out.add("healthy", "Whether training is making progress, and is being saved.", "", healthy ? 1 : 0);
  out.add("checkpoint_age_seconds", "The training time since the last good checkpoint.", "",
          status.checkpoint.age);
  out.add("checkpoint_failures", "Checkpoints that have failed since the last good one.", "",
          static_cast<double>(status.checkpoint.failures));
  if (const auto& mirror = status.mirror) {
    out.add("mirror_age_seconds", "The training time that the mirror lacks.", "", mirror->age);
    out.add("mirror_failures", "Copies that have failed since the last good one.", "",
            static_cast<double>(mirror->failures));
  }
  // Gauges, since a rollback takes them part of the way back.
  out.add("env_steps", "Env steps so far.", "", metrics["env_steps"]);
  out.add("updates", "Updates so far.", "", metrics["updates"]);
  out.add("episode_return", "The mean over the latest training episodes.", "", metrics["episode_return"]);
  for (const auto& [name, value] : metrics.values()) {
    constexpr std::string_view restarts = "restarts_";
    if (name.starts_with(restarts))
      out.add("restarts_total", "Restarts by their reason.", label("reason", name.substr(restarts.size())),
              value);
    out.add("metric", "The latest value of each name in metrics.jsonl.", label("name", name), value);
  }
  for (const NodeStatus& node : status.nodes) add_node(out, node);
  return out.text();
}

}  // namespace

void StatusBoard::post(const RunStatus& status) {
  const std::scoped_lock lock(mutex_);
  const auto rose = [&](const char* name) { return status.metrics[name] > status_.metrics[name]; };
  if (status.state == "training" && (rose("env_steps") || rose("updates"))) {
    has_progressed_ = true;
    since_progress_.lap();
  }
  status_ = status;
}

void StatusBoard::post(const std::string& state) {
  const std::scoped_lock lock(mutex_);
  status_.state = state;
  status_.nodes.clear();
}

std::string StatusBoard::json() const {
  return snapshot().status.to_json();
}

Page StatusBoard::page(std::string_view path) const {
  const auto [status, idle_seconds, healthy] = snapshot();
  if (path == "/metrics") return {200, prometheus_text(status, healthy)};
  if (path != "/healthz") return {404, "there are /metrics and /healthz\n"};
  if (healthy) return {200, "ok\n"};
  if (!status.report_error.empty() && status.checkpoint.failures <= tolerated_failures)
    return {503, fmt::format("reports are not being saved: {}\n", status.report_error)};
  if (const CheckpointStatus& saving = status.checkpoint; saving.failures > tolerated_failures) {
    return {503, fmt::format("{} checkpoints have failed, and {:.0f} s of training are not saved: {}\n",
                             saving.failures, saving.age, saving.error)};
  }
  return {503, fmt::format("no progress for {:.0f} s: {}\n", idle_seconds, status.state)};
}

StatusBoard::Snapshot StatusBoard::snapshot() const {
  const std::scoped_lock lock(mutex_);
  const double idle_seconds = since_progress_.seconds();
  const bool moves = status_.state == "paused" || (has_progressed_ && idle_seconds <= stall_seconds_);
  return {status_, idle_seconds,
          moves && status_.report_error.empty() && status_.checkpoint.failures <= tolerated_failures};
}

}  // namespace troupe::net
