#pragma once

#include <deque>
#include <set>

#include "actors/coordinator/sampling_group.hpp"
#include "core/data/moments.hpp"
#include "core/reporting/status.hpp"
#include "core/support/log.hpp"

namespace troupe {

/// Each node's mean return over the run's latest episodes, so that all are of the same weights. It warns once
/// of a node whose returns are far from the others'.
class NodeReturns {
 public:
  /// Without a log it warns of none, for workers that are meant to differ.
  NodeReturns(const SamplingGroup& samplers, Log log) : samplers_(samplers), log_(std::move(log)) {}

  void on_receipt(const Receipt& receipt);
  /// Only where several nodes have episodes.
  void report(Report& report);
  void fill(std::vector<NodeStatus>& nodes) const;

 private:
  std::map<std::string, Moments> by_node() const;
  void judge(const std::string& node, const Moments& own);

  const SamplingGroup& samplers_;
  Log log_;
  std::deque<std::pair<std::string, float>> latest_;
  std::map<std::string, size_t> counts_;  ///< Among those.
  std::set<std::string> named_;
};

}  // namespace troupe
