#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include <troupe/env.hpp>

#include "core/data/batch.hpp"
#include "core/data/trajectory.hpp"
#include "core/replay/row_blocks.hpp"
#include "core/replay/sent_frames.hpp"

namespace troupe {

/// A ring of the newest steps, in preallocated columns.
///
/// Each observation is stored once. A step links to the next step of its episode, wherever that
/// lies, or else to a *tail*: the observation that the episode ended on or has reached so far. Links
/// only point to newer steps, so eviction never leaves one dangling.
///
/// Of a stack of frames, a step keeps only the oldest. The others are the oldest of the steps that follow
/// it, or lie in the tail. A stack that the next observation does not continue is kept whole.
///
/// A step's *key* is the number of steps inserted before it.
class StepStore {
 public:
  StepStore(const AgentSpec& agent, size_t capacity, size_t frames = 1, size_t state_size = 0,
            size_t block_bytes = RowBlocks::usual_block_bytes);

  /// Observations that fill no more blocks than this are saved whole, as a copy.
  static constexpr size_t most_blocks_copied = 4;

  /// The memory that one step takes.
  static size_t step_bytes(const AgentSpec& agent, size_t frames = 1, size_t state_size = 0);

  /// Before any step comes: stores this column of floats too. The first steps give it its width.
  void add_column(const std::string& name);
  /// Before any step comes: makes `earlier` known, though it stores no states.
  void link_backwards() { gaps_ = Array(DType::i32, {static_cast<size_t>(capacity_)}); }
  /// What saved contents call a column.
  static std::string saved_name(const std::string& column) { return "column." + column; }

  /// Joins each lane's first segment to the one that its last trajectory left cut.
  void insert(const Batch& trajectory);

  size_t size() const { return static_cast<size_t>(end_key_ - first_key()); }
  int64_t first_key() const { return std::max<int64_t>(end_key_ - capacity_, 0); }
  int64_t end_key() const { return end_key_; }
  bool holds(int64_t key) const { return key >= first_key() && key < end_key_; }
  size_t slot_of(int64_t key) const { return static_cast<size_t>(key % capacity_); }
  int64_t key_in(size_t slot) const;

  /// The slot of the next step of its episode. The one before is known only where there are recurrent states.
  std::optional<size_t> later(size_t slot) const;
  std::optional<size_t> earlier(size_t slot) const;
  bool terminates(size_t slot) const;

  /// What the step led to, unless that is a stack of frames.
  const std::byte* next_observation(size_t slot) const;

  /// The steps in these slots, each with its n-step window. A window ends early at a tail. With `sent`, the
  /// observations' frames are added to that, and left out of the batch.
  Batch gather(std::span<const size_t> slots, size_t n_step, double gamma, SentFrames* sent = nullptr) const;
  size_t frame_bytes() const { return frames_.row_bytes(); }

  /// The contents, oldest first: see `SavedObservations`.
  Batch state() const;
  /// Adds saved contents as the newest steps, as many as fit. It lets go of their frames as it goes.
  void append(Batch state);
  /// Some rows of saved contents. A step whose successor is left out gets its observation as a tail.
  static Batch slice(Batch state, size_t begin, size_t end);

 private:
  /// A slot where it is 0 or more, and otherwise the complement of a tail's index.
  using Link = int32_t;

  struct Cut {
    int64_t key = 0;
    int32_t time = 0;
  };

  struct Source;

  int64_t add_step(const Source& from, size_t row, const std::byte* observation,
                   const std::byte* next_observation);
  void save_observations(Batch& state) const;
  /// Calls `in_ring(slot)` for each of an observation's frames that has one, and `apart(frames, bytes)` for
  /// the rest.
  template <class InRing, class Apart>
  void visit_frames(Link link, const InRing& in_ring, const Apart& apart) const;
  void copy_observation(size_t slot, std::byte* to) const;
  void send_observation(Link link, SentFrames& sent) const;
  Link add_tail(RowKind kind, const std::byte* observation, const std::byte* mask, const std::byte* state);
  void join(int64_t key, int64_t next);
  void set_link(int64_t key, Link link);
  int64_t continued_step(int32_t lane, int32_t time, const std::byte* observation) const;
  const std::byte* tail(Link link) const { return &tails_[static_cast<size_t>(~link) * tail_bytes_]; }

  int64_t capacity_;
  size_t observation_bytes_;
  size_t mask_size_;
  size_t tail_bytes_;
  size_t block_bytes_;
  int64_t end_key_ = 0;
  Array observations_;  ///< Has no rows: it only says what they look like.
  RowBlocks frames_;
  Array masks_, actions_, rewards_, links_, states_;
  Array gaps_;  ///< With states: how many keys back the episode's last step lies, or 0.
  std::vector<Column> columns_;
  std::unordered_map<size_t, std::vector<std::byte>> whole_stacks_;  ///< By slot.

  std::vector<std::byte> tails_;  ///< Each is an observation, its mask and its recurrent state.
  std::vector<RowKind> tail_kinds_;
  std::vector<Link> free_tails_;
  std::unordered_map<int32_t, Cut> cuts_;  ///< By lane.
};

}  // namespace troupe
