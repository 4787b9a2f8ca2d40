#include "actors/coordinator/supervisor.hpp"

#include <algorithm>
#include <ranges>

namespace troupe {
namespace {

constexpr double ping_seconds = 1;

}  // namespace

void Supervisor::watch(const SupervisedActor& actor, std::string name, double timeout_seconds,
                       OnFailure on_failure, double quit_seconds) {
  const size_t id = next_id_++;
  children_[id] = {actor, std::move(name), timeout_seconds, quit_seconds, std::move(on_failure)};
  self_->monitor(actor);
  self_->send(actor, Ping{id});
}

void Supervisor::dismiss(const SupervisedActor& actor) {
  for (Child& child : std::views::values(children_)) {
    if (child.actor == actor) dismiss(child);
  }
}

void Supervisor::dismiss_all() {
  for (Child& child : std::views::values(children_)) dismiss(child);
}

void Supervisor::dismiss(Child& child) {
  if (!std::exchange(child.on_failure, nullptr)) return;
  child.seconds = 0;
  self_->send_exit(child.actor, caf::exit_reason::user_shutdown);
}

void Supervisor::on_pong(const Pong& pong) {
  const auto found = children_.find(pong.child);
  if (found == children_.end()) return;
  Child& child = found->second;
  child.started = true;
  child.pinged = false;
  child.seconds = 0;
}

void Supervisor::on_down(const caf::down_msg& down) {
  const auto found = std::ranges::find_if(
      children_, [&](const auto& entry) { return entry.second.actor.address() == down.source; });
  if (found == children_.end()) return;
  const Child child = std::move(found->second);
  children_.erase(found);
  if (child.on_failure) child.on_failure({child.name, reason_text(self_->system(), down.reason), false});
}

void Supervisor::on_tick(double seconds) {
  // A long gap means that the whole process was stopped, which is no child's fault.
  seconds = std::min(seconds, 1.0);
  for (auto& [id, child] : children_) {
    child.seconds += seconds;
    if (!child.on_failure) continue;
    if (!child.pinged && child.seconds >= std::min(ping_seconds, child.timeout_seconds)) {
      child.pinged = true;
      child.seconds = 0;
      self_->send(child.actor, Ping{id});
    } else if (child.pinged && child.seconds >= child.timeout_seconds) {
      const OnFailure on_failure = child.on_failure;
      dismiss(child);
      on_failure({child.name, fmt::format("it has not answered for {} s", child.timeout_seconds), true});
    }
  }
}

bool Supervisor::all_started() const {
  return std::ranges::all_of(std::views::values(children_),
                             [](const Child& child) { return child.started || !child.on_failure; });
}

bool Supervisor::all_gone() const {
  return std::ranges::all_of(std::views::values(children_), [](const Child& child) {
    return !child.on_failure && child.seconds >= child.quit_seconds;
  });
}

std::vector<std::string> Supervisor::remaining() const {
  std::vector<std::string> names;
  for (const Child& child : std::views::values(children_)) names.push_back(child.name);
  return names;
}

}  // namespace troupe
