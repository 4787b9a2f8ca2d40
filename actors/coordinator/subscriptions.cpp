#include "actors/coordinator/subscriptions.hpp"

#include "actors/subscription.hpp"

namespace troupe {

Subscriptions::~Subscriptions() {
  for (const auto& [id, actor] : all_) caf::anon_send_exit(actor, caf::exit_reason::user_shutdown);
}

void Subscriptions::add(const Subscriber& subscriber) {
  if (subscriber) self_->monitor(all_[next_id_--] = spawn_subscription(self_->system(), subscriber));
}

bool Subscriptions::on_down(const caf::down_msg& down) {
  return std::erase_if(all_, [&](const auto& entry) { return entry.second.address() == down.source; }) > 0;
}

void Subscriptions::report(const Report& report) const {
  for (const auto& [id, actor] : all_)
    self_->send(actor, Reported{{report.values().begin(), report.values().end()}});
}

Audience Subscriptions::audience() const {
  Audience audience;
  for (const auto& [id, actor] : all_) audience.relays[id] = actor;
  return audience;
}

}  // namespace troupe
