#include "actors/coordinator/jobs.hpp"

namespace troupe {

int64_t Jobs::spawn(const Member& node, const Job& job, Handlers handlers, double delay_seconds) {
  const int64_t id = next_id_++;
  entries_[id] = {node.entry.name, node.host, job, std::move(handlers), delay_seconds};
  if (delay_seconds == 0) self_->send(node.host, Spawn{id, job});
  return id;
}

void Jobs::dismiss(int64_t id) {
  if (const auto entry = entries_.extract(id)) self_->send(entry.mapped().host, Dismiss{id});
}

void Jobs::dismiss_all() {
  while (!entries_.empty()) dismiss(entries_.begin()->first);
}

void Jobs::on_spawned(const Spawned& spawned) {
  const auto found = entries_.find(spawned.id);
  // Without a handle it has died already, and word of that follows.
  if (found != entries_.end() && spawned.actor)
    std::exchange(found->second.handlers.on_spawned, {})(spawned.actor);
}

void Jobs::on_failed(const JobFailed& failed) {
  if (const auto entry = entries_.extract(failed.id))
    entry.mapped().handlers.on_failure(
        {entry.mapped().node, failed.actor, failed.text, failed.hung, entry.mapped().job.role});
}

void Jobs::on_tick(double seconds) {
  for (auto& [id, entry] : entries_) {
    if (entry.delay_seconds <= 0) continue;
    entry.delay_seconds -= seconds;
    if (entry.delay_seconds <= 0) self_->send(entry.host, Spawn{id, entry.job});
  }
}

}  // namespace troupe
