#include "actors/links.hpp"

#include <algorithm>

namespace troupe {

void Links::want(const Dial& order) {
  for (size_t i = 0; i < order.nodes.size(); ++i) {
    wanted_[order.nodes[i]] = order.sessions.at(i);
    addresses_[order.nodes[i]] = order.addresses.at(i);
    pursue(order.nodes[i]);
  }
}

void Links::on_dialled(const std::string& node, const std::string& session) {
  links_[session] = {node};
  on_unreached({node, node + " has started afresh"});
}

void Links::on_unreached(const Unreached& unreached) {
  const auto call = dialling_.extract(unreached.node);
  if (!call || links_.contains(wanted_.at(unreached.node))) return;
  call.mapped() == wanted_.at(unreached.node) ? on_failure_({call.mapped(), unreached.why})
                                              : pursue(unreached.node);
}

void Links::on_greeted(const std::string& session) {
  if (const auto link = links_.find(session); link != links_.end()) link->second.greeted = true;
}

std::optional<std::string> Links::close(const std::string& session) {
  const auto link = links_.extract(session);
  return link ? std::optional(link.mapped().node) : std::nullopt;
}

std::vector<std::string> Links::open() const {
  std::vector<std::string> sessions;
  for (const auto& [session, link] : links_) {
    if (link.greeted) sessions.push_back(session);
  }
  return sessions;
}

bool Links::complete() const {
  return std::ranges::all_of(wanted_, [this](const auto& wanted) {
    const auto link = links_.find(wanted.second);
    return link != links_.end() && link->second.greeted;
  });
}

void Links::pursue(const std::string& node) {
  const std::string& session = wanted_.at(node);
  if (!links_.contains(session) && dialling_.try_emplace(node, session).second)
    dial_(node, addresses_.at(node));
}

}  // namespace troupe
