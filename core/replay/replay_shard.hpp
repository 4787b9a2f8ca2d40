#pragma once

#include <deque>
#include <optional>
#include <unordered_set>
#include <vector>

#include "core/data/observation_layout.hpp"
#include "core/replay/hindsight.hpp"
#include "core/replay/limiter.hpp"
#include "core/replay/table.hpp"
#include "core/spec/run_spec.hpp"

namespace troupe {

/// A table for each policy, and the rules for when fragments go in and draws come out.
///
/// Fragments wait until there is room, and their credit returns only then, which is what slows the
/// workers down. In a synchronous run a whole round goes in at once, in the workers' order, once the
/// last round's feedback is all in. Replay keeps one draw ahead of the learner.
class ReplayShard {
 public:
  ReplayShard(const RunSpec& spec, size_t index);

  /// Takes the run's data set, before all else. In an offline run, each `admit` then makes another draw due.
  void hold(const Batch& data_set);

  /// The workers at work, whose fragments make a synchronous round. At first, all that the config lists.
  void set_roll(std::vector<size_t> workers) { roll_ = std::move(workers); }

  /// Returns a receipt only if it turns the fragment down.
  std::optional<Receipt> offer(const Fragment& fragment);
  /// Inserts what is waiting, if there is room for it, or drops a fragment that has grown stale.
  std::optional<Receipt> admit();
  /// The next draw, if one is due and the learner has room for it.
  std::optional<Draw> draw();
  /// In an offline run, whose clock the updates move, it returns a receipt for them.
  std::optional<Receipt> learned(const Feedback& feedback);

  /// Whether the learner has dealt with every draw that is due.
  bool settled() const { return in_flight_ == 0 && !draw_due(); }

  /// Gives up the updates that replay owes, so that a run can stop at once.
  void forgive() { limiter_.forgive(); }

  /// Goes on with the learners of a new generation, who know of no draw so far. Rounds count from 0 again.
  void regroup(int64_t generation);

  size_t waiting() const { return waiting_.size(); }
  /// The bytes of the steps in a replay table.
  double memory() const;

  Batch state() const;
  /// Takes over a saved shard's steps. It can take parts of several: see `share_of_saved`.
  void absorb(Batch state);
  void set_clock(const Clock& clock) { clock_ = clock; }

 private:
  struct Unsent {
    std::vector<float> observations, rewards;
    std::vector<int32_t> lanes;
  };

  bool round_is_whole();
  bool is_stale(const Fragment& fragment) const;
  bool draw_due() const;
  size_t most_in_flight() const;
  void insert(const Fragment& fragment, Receipt& receipt);
  void take_readings(size_t policy, const Batch& trajectory);
  void clear_news();

  const RunSpec& spec_;
  const DataPlan& plan_;
  size_t index_;
  size_t minibatches_per_draw_;
  bool offers_frames_;
  std::unique_ptr<Env> judge_;
  std::vector<std::unique_ptr<Hindsight>> hindsight_;  ///< By policy; null without.
  std::vector<std::unique_ptr<Table>> tables_;         ///< Null for a frozen policy.
  std::vector<ObservationLayout> layouts_;
  Limiter limiter_;
  Rng rng_;
  Clock clock_;  ///< The learner's, at its last feedback.
  std::deque<Fragment> waiting_;
  std::vector<size_t> roll_;
  double
      lag_per_worker_;  ///< Where the limit on lag was not chosen, it grows with workers that are not listed.
  int64_t generation_ = 0;
  int64_t round_ = 0;
  std::unordered_set<size_t> in_round_;  ///< The workers whose fragments for it have come.
  Draw news_;                            ///< What the learner has yet to be told.
  std::vector<Unsent> unsent_;           ///< Likewise, each policy's `Readings`.
  std::vector<Batch> games_;             ///< Likewise, a league's.
  size_t in_flight_ = 0;
  double seconds_ = 0;
  std::optional<size_t> offline_draw_;  ///< The minibatches in the one that is due.
};

}  // namespace troupe
