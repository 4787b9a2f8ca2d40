#include "actors/supervisor.hpp"

#include <algorithm>
#include <ranges>

namespace troupe {
namespace {

constexpr double ping_seconds = 1;
constexpr double quit_seconds = 3;

}  // namespace

Supervisor::Supervisor(NodeManagerActor::pointer self, OnStarted on_started, OnFailure on_failure)
    : self_(self), on_started_(std::move(on_started)), on_failure_(std::move(on_failure)) {}

void Supervisor::watch(int64_t job, const SupervisedActor& actor, std::string name, double timeout_seconds) {
  const size_t id = next_id_++;
  Child& child = children_[id];
  child.job = job;
  child.actor = actor;
  child.timeout_seconds = timeout_seconds;
  child.status.name = std::move(name);
  self_->monitor(actor);
  self_->send(actor, Ping{id});
}

void Supervisor::dismiss(int64_t job) {
  for (Child& child : std::views::values(children_)) {
    if (child.job != job || std::exchange(child.dismissed, true)) continue;
    child.seconds = 0;
    self_->send_exit(child.actor, caf::exit_reason::user_shutdown);
  }
}

void Supervisor::dismiss_all() {
  for (const Child& child : std::views::values(children_)) dismiss(child.job);
}

void Supervisor::on_pong(const Pong& pong) {
  const auto found = children_.find(pong.child);
  if (found == children_.end() || found->second.dismissed) return;
  Child& child = found->second;
  child.pinged = false;
  child.seconds = 0;
  child.status.rate = (pong.vitals.work - child.status.vitals.work) / child.since_answer.lap();
  child.status.vitals = pong.vitals;
  if (std::exchange(child.started, true)) return;
  const auto ready = [&](const Child& other) { return other.job != child.job || other.started; };
  if (std::ranges::all_of(std::views::values(children_), ready)) on_started_(child.job);
}

bool Supervisor::on_down(const caf::down_msg& down) {
  const auto found = std::ranges::find_if(
      children_, [&](const auto& entry) { return entry.second.actor.address() == down.source; });
  if (found == children_.end()) return false;
  if (!found->second.dismissed) fail(found->second, reason_text(self_->system(), down.reason), false);
  children_.erase(found);
  return true;
}

void Supervisor::on_tick(double seconds) {
  for (auto& [id, child] : children_) {
    child.seconds += seconds;
    if (child.dismissed) continue;
    if (!child.pinged && child.seconds >= std::min(ping_seconds, child.timeout_seconds)) {
      child.pinged = true;
      child.seconds = 0;
      self_->send(child.actor, Ping{id});
    } else if (child.pinged && child.seconds >= child.timeout_seconds) {
      fail(child, fmt::format("it has not answered for {} s", child.timeout_seconds), true);
    } else if (child.pinged && child.seconds >= 2 * ping_seconds) {
      child.status.rate = 0;
    }
  }
}

bool Supervisor::all_gone() const {
  return std::ranges::all_of(std::views::values(children_), [](const Child& child) {
    return child.dismissed && child.seconds >= quit_seconds;
  });
}

std::vector<std::string> Supervisor::remaining() const {
  std::vector<std::string> names;
  for (const Child& child : std::views::values(children_)) names.push_back(child.status.name);
  return names;
}

std::vector<ActorStatus> Supervisor::status() const {
  std::vector<ActorStatus> all;
  for (const Child& child : std::views::values(children_)) {
    if (!child.dismissed) all.push_back(child.status);
  }
  return all;
}

void Supervisor::fail(const Child& child, std::string text, bool hung) {
  dismiss(child.job);
  on_failure_({child.job, child.status.name, std::move(text), hung});
}

}  // namespace troupe
