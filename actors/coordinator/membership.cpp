#include "actors/coordinator/membership.hpp"

#include <algorithm>

#include <fmt/format.h>

namespace troupe {
namespace {

/// A little longer than a host gives its actors to quit.
constexpr double parting_seconds = 5;

/// A node that waits for the coordinator calls it at least once a second.
constexpr double calling_seconds = 3;

/// A node that reports this often after another has lost its link to it is alive. One report may have been on
/// its way.
constexpr int reports_that_prove_life = 3;

}  // namespace

Membership::Membership(CoordinatorActor::pointer self, const Workplace& place,
                       const std::shared_ptr<const Folder>& run_folder, Provisions provisions, Tally& tally,
                       RestartLog& restarts, Log log, Troubles troubles)
    : self_(self),
      config_(place.spec->config()),
      tally_(tally),
      restarts_(restarts),
      log_(std::move(log)),
      troubles_(std::move(troubles)),
      roster_(self, config_.nodes),
      jobs_(self),
      subscriptions_(self),
      context_{self,
               place.spec,
               place.courier,
               roster_,
               jobs_,
               tally,
               [this](const Failure& failure) { return may_restart(failure); }},
      learning_(context_, std::move(provisions),
                {[this] { has_learners_ = true, start_jobs_on_nodes(); },
                 [this](const Failure& failure) { on_learning_failure(failure); }, [this] { on_regrouped(); },
                 [this] { self_->send(checkpointer_.writer(), Recall{}); }}),
      checkpointer_(context_, learning_, run_folder),
      samplers_(context_, learning_),
      budget_(tally.seconds) {
  if (config_.evaluation.enabled) evaluators_.emplace(context_);
}

void Membership::on_subscribe(const Subscriber& subscriber) {
  subscriptions_.add(subscriber);
  start_jobs_on_nodes();
}

void Membership::on_linked(const Linked& linked) {
  Member* member = sender();
  if (!member || disbanding_) return;
  for (const std::string& session : linked.sessions) member->unreached.erase(session);
  follow_links();
}

void Membership::on_link_lost(const LinkLost& lost) {
  const Member* member = sender();
  Member* other = roster_.find_session(lost.session);
  if (member && other) other->complaints.try_emplace(member->session, Member::Complaint{lost.why});
}

void Membership::on_recalled(const Recalled& recalled) {
  if (!recalled.error.empty()) log_(Severity::warning, "a lost shard will start empty: " + recalled.error);
  learning_.on_recalled(recalled.replay);
  if (!disbanding_) checkpointer_.fill_gaps();
}

void Membership::follow_links() {
  for (Member& member : roster_.members()) {
    if (member.linked || !member.dialling || !member.unreached.empty()) continue;
    member.linked = true;
    if (!member.entry.has(Role::coordinator))
      log_(Severity::info, fmt::format("{} has joined as {}", member.entry.name, member.entry.role_names()));
    // Nodes come in crowds, and staffing goes through all of them, so it waits for the next tick.
    newcomers_ = has_learners_;
  }
  if (has_hubs_ || !roster_.missing(true).empty()) return;
  has_hubs_ = true;
  seconds_ = 0;
  learning_.spawn();
}

void Membership::on_leaving() {
  const Member* member = sender();
  if (!member || disbanding_) return;
  const bool has_steps = member->entry.has(Role::replay) && context_.spec->plan.replay;
  if (member->entry.is_essential() && (has_steps || !learning_.can_spare(member->entry.name)))
    return troubles_.on_essential_node_leaving(member->entry.name);
  log_(Severity::info, member->entry.name + " has left");
  drop(*member, {}, "node_left");
}

void Membership::on_report(const NodeReport& report) {
  Member* member = sender();
  if (!member) return;
  member->report = report;
  member->silent_seconds = 0;
  if (disbanding_) return;
  // Both ends of a lost link are alive, and a link is never opened twice, so one of them must begin a new
  // session.
  std::vector<std::pair<std::string, std::string>> proven;
  for (auto& [session, complaint] : member->complaints) {
    if (++complaint.reports_since == reports_that_prove_life) proven.emplace_back(session, complaint.why);
  }
  for (const auto& [session, why] : proven) {
    member->complaints.erase(session);
    const Member* other = roster_.find_session(session);
    if (!other || disbanding_) continue;
    if (importance(*member) < importance(*other))
      return lose(*member, fmt::format("{} says: {}", other->entry.name, why));
    lose(*other, why);
  }
}

void Membership::on_down(const caf::down_msg& down) {
  if (subscriptions_.on_down(down)) return start_jobs_on_nodes();
  const std::string why = reason_text(self_->system(), down.reason);
  if (down.source == checkpointer_.writer().address()) {
    checkpointer_.on_written();
    return troubles_.on_fatal("the checkpoint writer failed: " + why);
  }
  const Member* member = roster_.find(down.source);
  if (member) disbanding_ ? roster_.remove(*member, {}) : lose(*member, why);
}

void Membership::on_tick(double seconds, bool paused) {
  seconds_ += seconds;
  jobs_.on_tick(seconds);
  if (newcomers_) start_jobs_on_nodes();
  if (disbanding_ || !config_.nodes.clustered()) return;
  learning_.follow_roster();
  for (Member& member : roster_.members()) {
    if (!member.aside || budget_.failures(member.entry.name) > 0) continue;
    log_(Severity::info, fmt::format("trying {} again", member.entry.name));
    member.aside = false;
    newcomers_ = true;
  }

  deserted_seconds_ = stranded() && !paused ? deserted_seconds_ + seconds : 0;
  const double patience = config_.cluster.patience_seconds;
  if (!has_hubs_ && seconds_ > patience)
    return troubles_.on_fatal(fmt::format("gave up after {} s of {}", patience, awaited(false)));
  if (deserted_seconds_ > patience)
    return troubles_.on_spent(
        fmt::format("there has been no {} node for {} s", lacks_shard() ? "replay" : "worker", patience));

  // A silent link is cut much sooner. This is for a host that is stuck behind a link that is alive.
  const double timeout = std::max(config_.learners.timeout_seconds, config_.cluster.timeout_seconds);
  for (Member& member : roster_.members()) {
    member.silent_seconds += seconds;
    if (member.silent_seconds > timeout)
      return lose(member, fmt::format("it has not reported for {} s", timeout));
  }
}

bool Membership::ready_to_train() const {
  return learning_.ready() && !newcomers_ && samplers_.all_spawned() && !samplers_.deserted() &&
         (seconds_ >= config_.cluster.gather_seconds || roster_.missing(false).empty());
}

bool Membership::ready_to_end() const {
  return learning_.ready() && (!config_.nodes.clustered() || seconds_ >= calling_seconds);
}

std::string Membership::awaited(bool training) const {
  const std::vector<std::string> missing = roster_.missing(!has_hubs_ || lacks_shard());
  if (!missing.empty() && (!training || samplers_.deserted() || lacks_shard()))
    return fmt::format("waiting for {}", fmt::join(missing, ", "));
  return has_learners_ && samplers_.deserted() ? "waiting for a worker node" : "";
}

std::vector<NodeStatus> Membership::status() const {
  std::vector<NodeStatus> nodes;
  const auto add = [&](const NodeEntry& entry, const Member* member) {
    const NodeReport report = member ? member->report : NodeReport();
    nodes.push_back({entry.name, entry.role_names(),
                     !member          ? "missing"
                     : member->aside  ? "set aside"
                     : member->linked ? "up"
                                      : "joining",
                     restarts_.of_node(entry.name), report.usage, report.actors});
    for (ActorStatus& actor : nodes.back().actors) actor.restarts = restarts_.of_actor(actor.name);
  };
  for (const NodeEntry& entry : config_.nodes.listed()) add(entry, roster_.find(entry.name));
  for (const Member& member : roster_.members()) {
    if (!member.listed) add(member.entry, &member);
  }
  return nodes;
}

void Membership::disband(const Farewell& farewell) {
  disbanding_ = true;
  seconds_ = 0;
  stop_sampling();
  jobs_.dismiss_all();
  roster_.send_all_away(farewell);
}

bool Membership::disbanded() const {
  const bool own_node_is_there = roster_.find(config_.nodes.head().name) != nullptr;
  return !checkpointer_.writing() &&
         (roster_.members().empty() || (!own_node_is_there && seconds_ > parting_seconds));
}

Member* Membership::sender() {
  return roster_.find(caf::actor_cast<caf::actor_addr>(self_->current_sender()));
}

void Membership::start_jobs_on_nodes() {
  newcomers_ = false;
  if (!has_learners_ || disbanding_) return;
  samplers_.follow_roster(subscriptions_.audience());
  if (evaluators_) evaluators_->follow_roster();
}

int Membership::importance(const Member& member) const {
  if (!member.entry.is_essential()) return 1;
  if (!learning_.can_spare(member.entry.name)) return 3;
  const bool is_needed = member.entry.has(Role::replay) && !learning_.shard_for(0);
  return is_needed || learning_.employs(member.entry.name) ? 2 : 0;
}

void Membership::lose(const Member& member, const std::string& why, Farewell::Then then) {
  const bool rolls_back = member.entry.is_essential() && !learning_.can_spare(member.entry.name);
  const Restart restart{rolls_back ? "rollback" : "node_lost", member.entry.name, "", why};
  const Farewell farewell{then, why};
  if (rolls_back) {
    roster_.remove(member, farewell);
    return troubles_.on_hub_lost(restart);
  }
  log_(Severity::warning, fmt::format("going on without {}: {}", restart.node, why));
  if (member.linked && importance(member) > 0) restarts_.add(restart);
  tally_.worker_restarts += static_cast<int64_t>(drop(member, farewell, "node_lost"));
}

size_t Membership::drop(const Member& member, const Farewell& farewell, const std::string& drop_reason) {
  learning_.lose(member.entry.name);
  checkpointer_.fill_gaps();
  const size_t workers = samplers_.lose(member.entry.name, drop_reason);
  roster_.remove(member, farewell);
  follow_links();
  start_jobs_on_nodes();
  return workers;
}

bool Membership::may_restart(const Failure& failure) {
  const int64_t budget = config_.workers.max_restarts;
  const int64_t failures = budget_.on_failure(failure.node, tally_.seconds);
  if (failures > budget) {
    const std::string text =
        fmt::format("{} failed, and the {} restarts of workers.max_restarts are spent: {}", name_of(failure),
                    budget, failure.text);
    if (budget == 0 || !can_set_aside(failure)) return troubles_.on_spent(text), false;
    log_(Severity::warning, fmt::format("setting {} aside: {}", failure.node, text));
    restarts_.add({"set_aside", failure.node, "", failure.text});
    roster_.find(roster_.find(failure.node)->host.address())->aside = true;
    samplers_.lose(failure.node, "set_aside");
    start_jobs_on_nodes();
    return false;
  }
  ++tally_.worker_restarts;
  restarts_.add({failure.hung ? "hung" : "failed", failure.node, failure.actor, failure.text});
  log_(Severity::warning,
       fmt::format("replacing {} (restart {} of {}): {}", name_of(failure), failures, budget, failure.text));
  // Only a new process is rid of a hung thread, and that of a node without state costs nothing.
  if (const Member* node = roster_.find(failure.node); failure.hung && node && !node->entry.is_essential())
    drop(*node, {Farewell::Then::rejoin, failure.actor + " is hung"}, "worker_hung");
  return true;
}

/// A listed node that is only away for now counts as one that can sample.
bool Membership::can_set_aside(const Failure& failure) const {
  if (failure.role == Role::evaluator && failure.node == config_.nodes.head().name) return false;
  if (!config_.nodes[failure.node].has(Role::worker) || !context_.spec->plan.samples()) return true;
  return samplers_.has_workers_beside(failure.node) ||
         std::ranges::any_of(config_.nodes.with(Role::worker), [&](const std::string& name) {
           const Member* other = roster_.find(name);
           return name != failure.node && (!other || !other->aside);
         });
}

void Membership::on_regrouped() {
  if (disbanding_) return;
  start_jobs_on_nodes();
  samplers_.regroup();
  checkpointer_.on_regrouped();
  troubles_.on_regrouped();
}

void Membership::on_learning_failure(const Failure& failure) {
  // If the fault is the run's and not that machine's, the listed learners meet it too.
  if (!failure.hung && !config_.nodes.lists(failure.node) && learning_.can_spare(failure.node)) {
    return lose(*roster_.find(failure.node), fmt::format("{} failed: {}", failure.actor, failure.text),
                Farewell::Then::fail);
  }
  if (!failure.hung || !config_.nodes.clustered())
    return troubles_.on_fatal(fmt::format("{} failed: {}", name_of(failure), failure.text));
  if (!learning_.can_spare(failure.node))
    return troubles_.on_hub_lost({"rollback", failure.node, failure.actor, failure.text});
  lose(*roster_.find(failure.node), fmt::format("{} is hung: {}", failure.actor, failure.text));
}

std::string Membership::name_of(const Failure& failure) const {
  return config_.nodes.clustered() ? fmt::format("{} on {}", failure.actor, failure.node) : failure.actor;
}

}  // namespace troupe
