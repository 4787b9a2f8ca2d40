#include <algorithm>

#include "core/support/text.hpp"
#include "deploy/cli/console.hpp"
#include "deploy/cli/operating.hpp"
#include "net/cluster/questions.hpp"

namespace troupe::cli {

int control(const Arguments& arguments) {
  const std::vector<std::string> orders{"pause", "resume", "checkpoint", "set"};
  constexpr std::array outcomes{"paused, at a checkpoint", "resumed", "saved a checkpoint",
                                "changed, from a checkpoint on"};
  const std::string& order = arguments.order.at(0);
  const auto known = std::ranges::find(orders, order);
  if (known == orders.end())
    fail<UsageError>("unknown order {}{}", in_quotes(order.substr(0, 100)),
                     suggestion(order.substr(0, 100), orders));
  if (order == "set" && arguments.order.size() == 1)
    fail<UsageError>("`set` needs KEY=VALUE; see `troupe control --help`");
  if (order != "set" && arguments.order.size() > 1) fail<UsageError>("`{}` takes nothing after it", order);
  for (const std::string& assignment : arguments.overrides) {
    if (!assignment.starts_with("cluster.") && !assignment.starts_with("nodes"))
      fail<UsageError>(
          "--set says only how to reach the cluster; to change the run, give the order `set {:.200}`",
          assignment);
  }
  const LiveCluster cluster = live_cluster(arguments);
  net::Questions(*cluster.settings, cluster.secret).order(arguments.order);
  print_result(fmt::format("{}\n", outcomes.at(static_cast<size_t>(known - orders.begin()))));
  return 0;
}

}  // namespace troupe::cli
