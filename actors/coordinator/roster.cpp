#include "actors/coordinator/roster.hpp"

#include <algorithm>

#include "core/support/text.hpp"

namespace troupe {
namespace {

NodeEntry unlisted_entry(const Enlist& request) {
  NodeEntry entry = Nodes::unlisted(request.node, Address::parse(request.address));
  if (request.count == 0) return entry;
  if (entry.has(Role::learner)) entry.own.learners = request.count;
  if (entry.has(Role::worker)) entry.own.workers = Count{request.count, /*is_auto=*/false};
  return entry;
}

}  // namespace

void Roster::enlist(const Enlist& request) {
  if (!request.host || !request.relay) return;
  if (find(request.node)) {
    return self_->send(request.host, Farewell{Farewell::Then::rejoin, fmt::format("another node is called {}",
                                                                                  in_quotes(request.node))});
  }
  Member& member = members_.emplace_back();
  member.listed = nodes_.lists(request.node);
  member.entry = member.listed ? nodes_[request.node] : unlisted_entry(request);
  member.serial = next_serial_++;
  member.host = request.host;
  member.session = session_of(request.host.address());
  member.relay = request.relay;
  by_name_[request.node] = by_host_[request.host.address()] = &member;
  self_->monitor(request.host);
  closed_ ? self_->send(request.host, *closed_) : start_dialling();
}

void Roster::remove(const Member& member, const Farewell& farewell) {
  self_->send(member.host, farewell);
  for (Member& other : members_) other.unreached.erase(member.session);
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

Member* Roster::find_session(const std::string& session) {
  const auto found = std::ranges::find(members_, session, &Member::session);
  return found == members_.end() ? nullptr : &*found;
}

bool Roster::reached(const Member& member) const {
  return member.linked && std::ranges::none_of(members_, [&](const Member& other) {
           return other.linked && other.unreached.contains(member.session);
         });
}

std::vector<const Member*> Roster::linked_with(Role role) const {
  const auto serves = [&](const Member& member) {
    return member.linked && (!member.aside || role == Role::coordinator);
  };
  std::vector<const Member*> found;
  for (const std::string& name : nodes_.with(role)) {
    if (const Member* member = find(name); member && serves(*member)) found.push_back(member);
  }
  for (const Member& member : members_) {
    if (serves(member) && member.entry.has(role) && !member.listed) found.push_back(&member);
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
  const auto is_awaited = [this](const NodeEntry& node) { return node.is_essential() && !find(node.name); };
  assembled_ = assembled_ || std::ranges::none_of(nodes_.listed(), is_awaited);
  if (!assembled_) return;
  // Every node has dialled the coordinator's already.
  std::vector<const Member*> essential;
  std::vector<const Member*> newcomers;
  for (Member& member : members_) {
    if (!member.entry.is_essential()) continue;
    const bool is_head = member.entry.has(Role::coordinator);
    if (!member.dialling) {
      send_to_dial(member, is_head ? std::vector<const Member*>() : essential);
      if (!is_head) newcomers.push_back(&member);
    }
    if (!is_head) essential.push_back(&member);
  }
  for (Member& member : members_) {
    if (member.entry.is_essential() || (member.dialling && newcomers.empty())) continue;
    send_to_dial(member, member.dialling ? newcomers : essential);
  }
}

void Roster::send_to_dial(Member& caller, const std::vector<const Member*>& called) {
  Dial dial;
  for (const Member* member : called) {
    dial.nodes.push_back(member->entry.name);
    dial.sessions.push_back(member->session);
    dial.addresses.push_back(member->entry.address.value().text());
    caller.unreached.insert(member->session);
  }
  caller.dialling = true;
  self_->send(caller.host, std::move(dial));
}

}  // namespace troupe
