#include "core/reporting/status.hpp"

#include <nlohmann/json.hpp>

#include "core/support/json.hpp"

namespace troupe {

std::string RunStatus::to_json() const {
  using Json = nlohmann::ordered_json;
  Json all{{"state", state}, {"metrics", Json::parse(metrics.to_json())}, {"nodes", Json::array()}};
  const auto of = [](const CheckpointStatus& saving) {
    return Json{{"age", saving.age}, {"failures", saving.failures}, {"error", saving.error}};
  };
  all["checkpoint"] = of(checkpoint);
  if (mirror) all["mirror"] = of(*mirror);
  if (!report_error.empty()) all["report_error"] = report_error;
  for (const NodeStatus& node : nodes) {
    Json actors = Json::array();
    for (const ActorStatus& actor : node.actors) {
      actors.push_back({{"name", actor.name},
                        {"rate", actor.rate},
                        {"lag", actor.vitals.lag},
                        {"queue", actor.vitals.queue},
                        {"restarts", actor.restarts},
                        {"memory", actor.vitals.memory}});
    }
    all["nodes"].push_back({{"name", node.name},
                            {"roles", node.roles},
                            {"state", node.state},
                            {"restarts", node.restarts},
                            {"episode_return", node.episode_return},
                            {"memory", node.usage.memory},
                            {"threads", node.usage.threads},
                            {"descriptors", node.usage.descriptors},
                            {"actors", std::move(actors)}});
  }
  return json_text(all);
}

}  // namespace troupe
