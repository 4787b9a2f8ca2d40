#pragma once

#include "actors/protocols/sampling.hpp"
#include "core/learner/update_path.hpp"
#include "core/reporting/report.hpp"
#include "tests/simulation/session.hpp"

namespace troupe::simulation {

/// What must hold after every step. It keeps books of its own, from the messages that actors take.
class Rules {
 public:
  Rules(const RunSpec& spec, fs::path folder) : spec_(spec), folder_(std::move(folder)) {}

  void on_attempt(const Session& head) { attempts_[head.attempt].env_steps = saved_steps_.value_or(0); }
  void on_message(const Session& session, caf::actor_id actor, const Message& message);
  void on_update(const Session& session, const UpdatePath& path, int64_t generation);
  void on_report(const Session& head, const Report& report);
  /// As a coordinator that died now would find it.
  void open_checkpoint();

  /// The disk has been wiped, and then filled from a mirror whose newest checkpoint had these steps.
  void on_restored(std::optional<int64_t> steps);
  std::optional<int64_t> saved_steps() const { return saved_steps_; }
  /// From when a pause has its checkpoint.
  void set_paused(bool paused) { paused_ = paused; }

  bool has_trained() const { return has_trained_; }
  /// Forgets who has been seen at work.
  void watch_anew();
  /// What has not been seen since then: workers that have all their credit, every learner and shard at work,
  /// a checkpoint and an evaluation. Nothing if all have.
  std::string unseen(size_t workers, size_t learners) const;

 private:
  using Actor = std::pair<uint32_t, caf::actor_id>;
  enum class Stage : uint8_t { granted, sampled, offered, settled };

  struct Ticket {
    Stage stage;
    std::pair<Actor, Version> holder;
    int64_t watch;
  };

  /// The time of one coordinator.
  struct Attempt {
    std::map<int64_t, Ticket> tickets;
    std::map<Version, uint64_t> weights;                     ///< Their hashes.
    std::map<std::pair<int64_t, int64_t>, uint64_t> states;  ///< The same, by generation and update.
    int64_t accepted = 0;
    int64_t env_steps = 0;
  };

  void on_grant(const Session& session, const Grant& grant);
  void on_receipt(const Session& session, const Receipt& receipt);
  void on_weights(const Session& session, caf::actor_id actor, const Weights& weights);
  Ticket& advance(const Session& session, const Credit& credit, Stage from, Stage to);

  const RunSpec& spec_;
  fs::path folder_;
  std::map<uint32_t, Attempt> attempts_;
  std::map<std::pair<Actor, Version>, size_t> held_;
  std::map<std::pair<Actor, int64_t>, int64_t> publications_;  ///< The newest, by generation.
  std::map<uint32_t, int64_t> updates_;                        ///< By the learner's session.
  std::optional<int64_t> saved_steps_;
  bool has_trained_ = false;
  bool paused_ = false;

  int64_t watch_ = 0;
  struct Seen {
    std::map<Actor, size_t> credit;
    std::set<size_t> workers, shards;
    std::set<uint32_t> learners;
    bool checkpoint = false;
    bool evaluation = false;
  } seen_;
};

}  // namespace troupe::simulation
