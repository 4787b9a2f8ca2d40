#include "actors/coordinator/node_returns.hpp"

namespace troupe {
namespace {

constexpr size_t episodes_per_node = 50;
constexpr double least_episodes = 20;
/// It is asked at every report, and must not cry wolf.
constexpr double standard_errors = 7;
constexpr double least_gap = 0.25;

}  // namespace

void NodeReturns::on_receipt(const Receipt& receipt) {
  for (const Episode& episode : receipt.episodes) {
    if (const std::string node = samplers_.node_of(episode.worker); !node.empty())
      ++counts_[latest_.emplace_back(node, episode.total_return).first];
  }
  for (; latest_.size() > episodes_per_node * counts_.size(); latest_.pop_front()) {
    if (--counts_.at(latest_.front().first) == 0) counts_.erase(latest_.front().first);
  }
}

void NodeReturns::report(Report& report) {
  if (counts_.size() < 2) return;
  for (const auto& [node, returns] : by_node()) {
    report.set(node_return_prefix + node, returns.mean(0));
    if (log_ && returns.count() >= least_episodes && !named_.contains(node)) judge(node, returns);
  }
}

void NodeReturns::fill(std::vector<NodeStatus>& nodes) const {
  const auto returns = by_node();
  for (NodeStatus& node : nodes) {
    if (const auto found = returns.find(node.name); found != returns.end())
      node.episode_return = found->second.mean(0);
  }
}

std::map<std::string, Moments> NodeReturns::by_node() const {
  std::map<std::string, Moments> returns;
  for (const auto& [node, value] : latest_) returns.try_emplace(node, 1).first->second.add(&value);
  return returns;
}

void NodeReturns::judge(const std::string& node, const Moments& own) {
  Moments others(1);
  for (const auto& [other, value] : latest_) {
    if (other != node && !named_.contains(other)) others.add(&value);
  }
  if (others.count() < std::max(least_episodes, own.count() / 2)) return;
  const double gap = std::abs(own.mean(0) - others.mean(0));
  // The larger spread, since a node may have missed the few episodes that make all of it.
  const double error =
      std::sqrt(std::max(own.variance(0), others.variance(0)) * (1 / own.count() + 1 / others.count()));
  if (gap <= standard_errors * error ||
      gap <= least_gap * std::max(std::abs(own.mean(0)), std::abs(others.mean(0))))
    return;
  // Of three nodes or more, only the one that is farthest from the rest.
  const auto returns = by_node();
  const double middle =
      (own.mean(0) * own.count() + others.mean(0) * others.count()) / (own.count() + others.count());
  for (const auto& [other, its] : returns) {
    if (returns.size() > 2 && its.count() >= least_episodes && !named_.contains(other) &&
        std::abs(its.mean(0) - middle) > std::abs(own.mean(0) - middle))
      return;
  }
  named_.insert(node);
  log_(Severity::warning,
       fmt::format("episodes on {} return {:.4g}, and those on the other nodes {:.4g}; see that all have "
                   "the same environment",
                   node, own.mean(0), others.mean(0)));
}

}  // namespace troupe
