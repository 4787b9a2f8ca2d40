#include "actors/coordinator/roster.hpp"

#include <algorithm>

#include "core/support/text.hpp"

namespace troupe {

void Roster::enlist(const Enlist& request) {
  if (!request.host || !request.relay) return;
  if (find(request.node)) {
    return self_->send(request.host, Farewell{Farewell::Then::rejoin, fmt::format("another node is called {}",
                                                                                  in_quotes(request.node))});
  }
  Member& member = members_.emplace_back();
  member.entry = nodes_[request.node];
  member.serial = next_serial_++;
  member.host = request.host;
  member.relay = request.relay;
  member.listed = nodes_.lists(request.node);
  by_name_[request.node] = by_host_[request.host.address()] = &member;
  self_->monitor(request.host);
  closed_ ? self_->send(request.host, *closed_) : start_dialling();
}

void Roster::remove(const Member& member, const Farewell& farewell) {
  self_->send(member.host, farewell);
  by_name_.erase(member.entry.name);
  by_host_.erase(member.host.address());
  members_.remove_if([serial = member.serial](const Member& one) { return one.serial == serial; });
}

void Roster::send_all_away(const Farewell& farewell) {
  closed_ = farewell;
  for (const Member& member : members_) self_->send(member.host, farewell);
}

Member* Roster::find(const caf::actor_addr& host) {
  const auto found = by_host_.find(host);
  return found == by_host_.end() ? nullptr : found->second;
}

const Member* Roster::find(const std::string& name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : found->second;
}

std::vector<const Member*> Roster::linked_with(Role role) const {
  std::vector<const Member*> found;
  for (const std::string& name : nodes_.with(role)) {
    if (const Member* member = find(name); member && member->linked) found.push_back(member);
  }
  for (const Member& member : members_) {
    if (member.linked && member.entry.has(role) && !member.listed) found.push_back(&member);
  }
  return found;
}

std::vector<std::string> Roster::missing(bool essential) const {
  std::vector<std::string> absent;
  std::vector<std::string> unlinked;
  for (const NodeEntry& node : nodes_.listed()) {
    if (node.is_essential() != essential) continue;
    const Member* member = find(node.name);
    if (!member) absent.push_back(node.name);
    if (!member || !member->linked) unlinked.push_back(node.name);
  }
  return essential && !absent.empty() ? absent : unlinked;
}

void Roster::start_dialling() {
  std::vector<std::string> essential;
  for (const NodeEntry& node : nodes_.listed()) {
    if (node.is_essential() && !find(node.name)) return;
    if (node.is_essential() && !node.has(Role::coordinator)) essential.push_back(node.name);
  }
  for (Member& member : members_) {
    if (std::exchange(member.dialling, true)) continue;
    // Every node has dialled the coordinator's already.
    const auto end = member.entry.has(Role::coordinator) ? essential.begin()
                                                         : std::ranges::find(essential, member.entry.name);
    self_->send(member.host, Dial{{essential.begin(), end}});
  }
}

}  // namespace troupe
