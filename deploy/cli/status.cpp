#include <nlohmann/json.hpp>

#include "core/support/text.hpp"
#include "deploy/cli/console.hpp"
#include "deploy/cli/operating.hpp"
#include "net/cluster/questions.hpp"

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

std::string return_in(const json& object, const char* otherwise) {
  const double value = number(object, "episode_return");
  return std::isnan(value) ? otherwise : shown_return(value);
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
    text += printable(row.back().empty() ? line.substr(0, line.find_last_not_of(' ') + 1)
                                         : line + "  " + row.back()) +
            "\n";
  }
  return text;
}

std::string describe_saving(const json& checkpoint, const char* what) {
  const double age = number(checkpoint, "age"), failures = number(checkpoint, "failures");
  if (std::isnan(age)) return "";
  const std::string text = duration(age) + " of training since the last good " + what;
  if (failures == 0) return text + "\n";
  return fmt::format("{}; {} FAILED since: {}\n", text, count(failures),
                     printable(checkpoint.at("error").get<std::string>()));
}

std::string describe(const json& status) {
  const json& metrics = status.at("metrics");
  std::vector<Row> rows{{"", "rate", "lag", "queue", "restarts", "memory", "return", ""}};
  for (const json& node : status.at("nodes")) {
    rows.push_back(
        {node.at("name"), "", "", "", count(number(node, "restarts")), memory(node), return_in(node, ""),
         fmt::format("{}: {}", node.at("state").get<std::string>(), node.at("roles").get<std::string>())});
    for (const json& actor : node.at("actors")) {
      const std::string name = actor.at("name");
      rows.push_back(
          {"  " + name,
           count(number(actor, "rate")) + (name.starts_with("learner") ? " updates/s" : "   steps/s"),
           count(number(actor, "lag")), count(number(actor, "queue")), count(number(actor, "restarts")),
           memory(actor), "", ""});
    }
  }
  const std::string error = printable(status.value("report_error", ""));
  const std::string unwritten = error.empty() ? "" : "reports are NOT being saved: " + error + "\n";
  return fmt::format(
      "{} | {} | {} steps | {} updates | return {}\n{}\n{}", printable(status.at("state").get<std::string>()),
      std::isnan(number(metrics, "seconds")) ? "-" : duration(number(metrics, "seconds")),
      count(number(metrics, "env_steps")), count(number(metrics, "updates")), return_in(metrics, "-"),
      describe_saving(status.at("checkpoint"), "checkpoint") +
          describe_saving(status.value("mirror", json::object()), "copy to the mirror") + unwritten,
      aligned(rows));
}

}  // namespace

int status(const Arguments& arguments) {
  const LiveCluster cluster = live_cluster(arguments);
  const std::string answer = net::Questions(*cluster.settings, cluster.secret).status();
  print_result(arguments.json ? answer + "\n" : describe(json::parse(answer)));
  return 0;
}

}  // namespace troupe::cli
