#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>

#include <troupe/actors.hpp>

namespace troupe {

class Handover;

/// Where the host's threads meet a node's. One thread leads: it starts each `Run`, waits for it, and starts
/// the next after a rollback or a change. Any other may steer. It outlives a trainer that has given up.
class Steering : public std::enable_shared_from_this<Steering> {
 public:
  /// On the coordinator's node, the spec takes what it inherits.
  Steering(const std::shared_ptr<const RunSpec>& given, const NodeEntry& node, Trainer::Options options);

  const std::shared_ptr<const RunSpec>& spec() const;
  /// Null unless drivers play the episodes.
  const std::shared_ptr<Handover>& handover() const { return handover_; }
  const std::string& place() const { return place_; }
  /// Where the run's folder is now.
  fs::path folder() const;
  bool has_workers() const { return has_workers_; }
  /// The host's, one call at a time.
  Log log();

  // For the leader.

  struct Outcome {
    Ending ending;
    bool stragglers = false;
    bool was_steered = false;  ///< Whether it ended so as to go on with a change.
  };

  /// Throws as `Run` does.
  NodeManagerActor start(caf::actor_system& system, std::function<void(const RunStatus&)> on_status = {});
  /// Nothing once it is abandoned.
  std::optional<Outcome> await_run();
  void end(Result result);

  // For the host: see `Trainer`.

  Report latest() const;
  void subscribe(const caf::actor& subscriber);
  void checkpoint(double seconds);
  void hold(bool held);
  void change(std::span<const std::string> settings, double seconds);
  void load_weights(const fs::path& run, double seconds);
  void export_policy(const fs::path& file, double seconds, const std::string& policy);
  void interrupt();
  /// Null if the run has not ended within the time.
  const Result* result(double seconds);
  /// No more calls to the host's functions begin.
  void silence();
  bool silenced() const { return silenced_; }
  /// Lets go of the run's actors, and wakes the leader.
  void abandon();

 private:
  template <class Call>
  void call_host(Call call);
  template <class Change>
  void tell(Change change);
  /// Needs the lock.
  template <class Message>
  void send(Message message);
  void remember(const Report& report);
  Trainer::Options options_for_run();
  void require_coordinator() const;
  Weights current_weights(double seconds);
  void reopen(const std::function<void()>& prepare, double seconds);

  Trainer::Options options_;
  bool coordinates_;
  bool has_workers_;
  std::string place_;
  std::shared_ptr<Handover> handover_;

  std::timed_mutex calling_;
  std::atomic<bool> silenced_ = false;
  std::mutex one_change_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::shared_ptr<const RunSpec>> specs_;
  std::shared_ptr<const RunSpec> running_;  ///< The leader's own.
  std::optional<Run> run_;
  std::shared_ptr<const Folder> folder_;  ///< From the first run on.
  std::vector<caf::actor_addr> subscribers_;
  Report latest_;
  int64_t saves_asked_ = 0;
  int64_t saves_done_ = 0;
  std::string save_error_;
  int64_t copies_asked_ = 0;
  int64_t copies_done_ = 0;
  Weights copy_;
  int64_t reopenings_asked_ = 0;
  int64_t reopenings_done_ = 0;
  std::vector<Batch> new_weights_;  ///< Kept until a checkpoint has them.
  int64_t weights_asked_at_ = 0;    ///< The reopening that brings them.
  std::optional<Result> result_;
  bool started_ = false;
  bool run_ended_ = false;
  bool run_trains_ = false;  ///< Until then it has nothing to lose, and saves no checkpoint.
  bool held_ = false;
  bool interrupted_ = false;
  bool abandoned_ = false;
};

/// What a `Trainer` is made of: a steering, and whatever leads it.
class TrainerRuntime {
 public:
  virtual ~TrainerRuntime() = default;
  virtual Steering& steering() const = 0;
  virtual void interrupt() { steering().interrupt(); }
};

}  // namespace troupe
