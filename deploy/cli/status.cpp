#include <nlohmann/json.hpp>

#include "core/support/text.hpp"
#include "deploy/cli/folders.hpp"
#include "deploy/cli/training.hpp"
#include "net/cluster/node.hpp"

namespace troupe::cli {
namespace {

using nlohmann::json;
using Row = std::vector<std::string>;

double number(const json& object, const char* key) {
  const auto found = object.find(key);
  return found != object.end() && found->is_number() ? found->get<double>() : NAN;
}

std::string memory(const json& object) {
  return number(object, "memory") > 0 ? byte_size(number(object, "memory")) : "-";
}

/// The first and the last column are words, and the rest are numbers.
std::string aligned(const std::vector<Row>& rows) {
  std::vector<size_t> widths(rows.front().size());
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const Row& row : rows) {
    std::string line = fmt::format("{:<{}}", row.front(), widths.front());
    for (size_t i = 1; i + 1 < row.size(); ++i) line += fmt::format("  {:>{}}", row[i], widths[i]);
    text += printable(row.back().empty() ? line : line + "  " + row.back()) + "\n";
  }
  return text;
}

std::string describe_checkpoint(const json& checkpoint) {
  const double age = number(checkpoint, "age"), failures = number(checkpoint, "failures");
  if (std::isnan(age)) return "";
  const std::string text = duration(age) + " of training since the last good checkpoint";
  if (failures == 0) return text + "\n";
  return fmt::format("{}; {} FAILED since: {}\n", text, count(failures),
                     printable(checkpoint.at("error").get<std::string>()));
}

std::string describe(const json& status) {
  const json& metrics = status.at("metrics");
  const double episode_return = number(metrics, "episode_return");
  std::vector<Row> rows{{"", "rate", "lag", "queue", "restarts", "memory", ""}};
  for (const json& node : status.at("nodes")) {
    rows.push_back(
        {node.at("name"), "", "", "", count(number(node, "restarts")), memory(node),
         fmt::format("{}: {}", node.at("state").get<std::string>(), node.at("roles").get<std::string>())});
    for (const json& actor : node.at("actors")) {
      const std::string name = actor.at("name");
      rows.push_back(
          {"  " + name,
           count(number(actor, "rate")) + (name.starts_with("learner") ? " updates/s" : "   steps/s"),
           count(number(actor, "lag")), count(number(actor, "queue")), count(number(actor, "restarts")),
           memory(actor), ""});
    }
  }
  const std::string error = printable(status.value("report_error", ""));
  const std::string unwritten = error.empty() ? "" : "reports are NOT being saved: " + error + "\n";
  return fmt::format("{} | {} | {} steps | {} updates | return {}\n{}\n{}",
                     printable(status.at("state").get<std::string>()),
                     std::isnan(number(metrics, "seconds")) ? "-" : duration(number(metrics, "seconds")),
                     count(number(metrics, "env_steps")), count(number(metrics, "updates")),
                     std::isnan(episode_return) ? "-" : fmt::format("{:.1f}", episode_return),
                     describe_checkpoint(status.at("checkpoint")) + unwritten, aligned(rows));
}

}  // namespace

int status(const Arguments& arguments) {
  const fs::path given = arguments.path;
  const bool is_run = fs::is_directory(given);
  const auto config = cluster_settings(is_run ? given / "config.toml" : given, arguments.overrides);
  const net::Secret secret = require_secret(*config, is_run ? given : latest_folder(given));
  const NodeEntry& head = config->nodes.head();
  std::string answer;
  try {
    answer = net::ask_status(*config, head, secret);
  } catch (const Error& error) {
    fail("cannot ask {} at {}: {}", head.name, head.address.value().text(), error.what());
  }
  print_result(arguments.json ? answer + "\n" : describe(json::parse(answer)));
  return 0;
}

}  // namespace troupe::cli
