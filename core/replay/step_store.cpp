#include "core/replay/step_store.hpp"

#include <cstring>
#include <map>
#include <utility>

#include "core/replay/saved_observations.hpp"
#include "core/support/text.hpp"

namespace troupe {
namespace {

constexpr int32_t unlinked = INT32_MAX;
constexpr int64_t no_step = -1;

/// The slot or tail that a link names.
size_t index_of(int32_t link) {
  const int32_t index = link < 0 ? ~link : link;
  return static_cast<size_t>(index);
}

template <size_t half>
void copy_both_ends(const std::byte* from, std::byte* to, size_t size) {
  std::memcpy(to, from, half);
  std::memcpy(to + size - half, from + size - half, half);
}

/// Rows are often a few numbers, for which a call would cost more than the copy.
inline void copy_bytes(const std::byte* from, std::byte* to, size_t size) {
  if (size < 4 || size > 32) {
    if (size > 0) std::memcpy(to, from, size);
  } else if (size >= 16) {
    copy_both_ends<16>(from, to, size);
  } else {
    size >= 8 ? copy_both_ends<8>(from, to, size) : copy_both_ends<4>(from, to, size);
  }
}

inline void copy_row(const std::byte* from, std::span<std::byte> to, size_t row, size_t size) {
  copy_bytes(from, to.data() + row * size, size);
}

}  // namespace

/// A trajectory or saved contents, but for their observations, checked against the store's.
struct StepStore::Source {
  Source(const Batch& batch, StepStore& store, bool is_saved)
      : masks(store.mask_size_ > 0 ? batch[column::mask]
                                   : Array(DType::u8, {batch[column::reward].rows(), 0})),
        states(store.states_.row_bytes() > 0 ? batch[column::state] : Array(DType::f32, {masks.rows(), 0})),
        actions(batch[column::action]),
        rewards(batch.view<float>(column::reward)) {
    require(masks, store.masks_);
    require(states, store.states_);
    require(actions, store.actions_);
    if (rewards.empty()) return;
    for (auto& [name, own] : store.columns_) {
      const Array& given = columns.emplace_back(batch[is_saved ? saved_name(name) : name]);
      if (own.rows() == 0) own = given.with_rows(static_cast<size_t>(store.capacity_));
      if (given.rows() != rewards.size() || given.row_bytes() != own.row_bytes())
        fail("the column {} has another width than in the replay table", in_quotes(name));
    }
  }

  void require(const Array& given, const Array& own) const {
    if (given.rows() != rewards.size() || given.type() != own.type() || given.row_bytes() != own.row_bytes())
      fail("the steps do not have the replay table's observations and actions");
  }

  Array masks, states;
  const Array& actions;
  std::span<const float> rewards;
  std::vector<Array> columns;
};

StepStore::StepStore(const AgentSpec& agent, size_t capacity, size_t frames, size_t state_size,
                     size_t block_bytes)
    : capacity_(static_cast<int64_t>(capacity)),
      observation_bytes_(agent.observation.stored_bytes()),
      mask_size_(agent.mask_size()),
      tail_bytes_(observation_bytes_ + mask_size_ + state_size * sizeof(float)),
      block_bytes_(block_bytes),
      observations_(agent.observation.stored_dtype(), {0, agent.observation.stored_size()}),
      frames_(capacity, observation_bytes_ % frames == 0 ? observation_bytes_ / frames : observation_bytes_,
              block_bytes),
      masks_(DType::u8, {capacity, mask_size_}),
      actions_(DType::f32, {capacity, agent.action.size()}),
      rewards_(DType::f32, {capacity}),
      links_(DType::i32, {capacity}),
      states_(DType::f32, {capacity, state_size}),
      gaps_(DType::i32, {state_size > 0 ? capacity : 0}) {}

size_t StepStore::step_bytes(const AgentSpec& agent, size_t frames, size_t state_size) {
  const StepStore one(agent, 1, frames, state_size);
  return one.frames_.row_bytes() + one.mask_size_ + one.actions_.row_bytes() + sizeof(float) + sizeof(Link) +
         one.states_.row_bytes() + one.gaps_.bytes().size();
}

void StepStore::add_column(const std::string& name) {
  columns_.push_back({name, Array(DType::f32, {0, 0})});
}

int64_t StepStore::key_in(size_t slot) const {
  const int64_t key = end_key_ - end_key_ % capacity_ + static_cast<int64_t>(slot);
  return key < end_key_ ? key : key - capacity_;
}

void StepStore::insert(const Batch& trajectory) {
  const Source source(trajectory, *this, false);
  const Array& observations = trajectory[column::observation];
  source.require(observations, observations_);
  const auto kinds = trajectory.view<RowKind>(column::kind);
  const auto lanes = trajectory.view<int32_t>(column::lane);
  const auto times = trajectory.view<int32_t>(column::time);
  if (kinds.size() != source.rewards.size() || lanes.size() != kinds.size() || times.size() != kinds.size())
    fail("a trajectory's columns have different lengths");
  if (!kinds.empty() && kinds.back() == RowKind::step) fail("a trajectory's last segment has no closing row");
  int64_t previous = no_step;
  for (size_t row = 0; row < kinds.size(); ++row) {
    const std::byte* observation = observations.row(row);
    if (kinds[row] == RowKind::step) {
      if (previous == no_step) previous = continued_step(lanes[row], times[row], observation);
      const int64_t key = add_step(source, row, observation, observations.row(row + 1));
      if (holds(previous)) join(previous, key);
      previous = key;
    } else if (previous != no_step) {
      set_link(previous, add_tail(kinds[row], observation, source.masks.row(row), source.states.row(row)));
      if (kinds[row] == RowKind::cut) cuts_[lanes[row]] = {previous, times[row]};
      previous = no_step;
    }
  }
}

std::optional<size_t> StepStore::later(size_t slot) const {
  const Link link = links_.view<Link>()[slot];
  return link < 0 ? std::nullopt : std::optional(index_of(link));
}

std::optional<size_t> StepStore::earlier(size_t slot) const {
  const int32_t gap = gaps_.view<int32_t>()[slot];
  const int64_t key = key_in(slot) - gap;
  return gap > 0 && holds(key) ? std::optional(slot_of(key)) : std::nullopt;
}

bool StepStore::terminates(size_t slot) const {
  const Link link = links_.view<Link>()[slot];
  return link < 0 && tail_kinds_[index_of(link)] == RowKind::terminated;
}

const std::byte* StepStore::next_observation(size_t slot) const {
  const Link link = links_.view<Link>()[slot];
  return link < 0 ? tail(link) : frames_.row(index_of(link));
}

Batch StepStore::gather(std::span<const size_t> slots, size_t n_step, double gamma, SentFrames* sent) const {
  const size_t rows = slots.size();
  Batch batch;
  const auto add_like = [&](const char* name, const Array& like) {
    return like.row_bytes() > 0 ? batch.add(name, like.with_rows(rows)).edit_bytes() : std::span<std::byte>();
  };
  const auto observations = sent ? std::span<std::byte>() : add_like(column::observation, observations_);
  const auto masks = add_like(column::mask, masks_);
  const auto actions = add_like(column::action, actions_);
  const auto next_observations =
      sent ? std::span<std::byte>() : add_like(column::next_observation, observations_);
  const auto next_masks = add_like(column::next_mask, masks_);
  const auto states = add_like(column::state, states_);
  const auto next_states = add_like(column::next_state, states_);
  const auto returns = batch.add<float>(column::reward, {rows});
  const auto discounts = batch.add<float>(column::discount, {rows});
  const auto rewards = rewards_.view<float>();
  const auto links = links_.view<Link>();

  for (size_t row = 0; sent && row < rows; ++row) send_observation(static_cast<Link>(slots[row]), *sent);
  for (size_t row = 0; row < rows; ++row) {
    if (!sent) copy_observation(slots[row], &observations[row * observation_bytes_]);
    copy_row(masks_.row(slots[row]), masks, row, mask_size_);
    copy_row(actions_.row(slots[row]), actions, row, actions_.row_bytes());
    auto at = static_cast<Link>(slots[row]);
    double sum = 0;
    double discount = 1;
    for (size_t step = 0; step < n_step && at >= 0; ++step) {
      sum += discount * rewards[static_cast<size_t>(at)];
      discount *= gamma;
      at = links[static_cast<size_t>(at)];
    }
    const bool ended = at < 0;
    const auto index = index_of(at);
    sent    ? send_observation(at, *sent)
    : ended ? copy_row(tail(at), next_observations, row, observation_bytes_)
            : copy_observation(index, &next_observations[row * observation_bytes_]);
    copy_row(ended ? tail(at) + observation_bytes_ : masks_.row(index), next_masks, row, mask_size_);
    if (const size_t bytes = states_.row_bytes(); bytes > 0) {
      copy_row(states_.row(slots[row]), states, row, bytes);
      copy_row(ended ? tail(at) + tail_bytes_ - bytes : states_.row(index), next_states, row, bytes);
    }
    returns[row] = static_cast<float>(sum);
    discounts[row] = ended && tail_kinds_[index] == RowKind::terminated ? 0 : static_cast<float>(discount);
  }
  for (const auto& [name, ring] : columns_) {
    const auto drawn = add_like(name.c_str(), ring);
    for (size_t row = 0; row < rows; ++row) copy_row(ring.row(slots[row]), drawn, row, ring.row_bytes());
  }
  return batch;
}

Batch StepStore::state() const {
  Batch state;
  const size_t start = slot_of(first_key());
  const size_t before_wrap = std::min(size(), static_cast<size_t>(capacity_) - start);
  const auto save = [&](const char* name, const Array& ring) {
    if (ring.row_bytes() == 0) return;
    std::byte* to = state.add(name, ring.with_rows(size())).edit_bytes().data();
    to = std::copy_n(ring.row(start), before_wrap * ring.row_bytes(), to);
    std::copy_n(ring.row(0), (size() - before_wrap) * ring.row_bytes(), to);
  };
  save_observations(state);
  save(column::mask, masks_);
  save(column::action, actions_);
  save(column::reward, rewards_);
  save(column::state, states_);
  for (const auto& [name, ring] : columns_) save(saved_name(name).c_str(), ring);

  // Saved links count rows from the oldest, so that they suit a ring of any size.
  const auto saved_links = state.add<Link>("next", {size()});
  const size_t tail_count = tail_kinds_.size() - free_tails_.size();
  const auto saved_tails = state.add("tails", Array(DType::u8, {tail_count, tail_bytes_})).edit_bytes();
  const auto saved_kinds = state.add<RowKind>("tail_kinds", {tail_count});
  const auto links = links_.view<Link>();
  size_t tails = 0;
  for (size_t row = 0; row < size(); ++row) {
    const size_t slot = slot_of(first_key() + static_cast<int64_t>(row));
    const Link link = links[slot];
    if (link >= 0) {
      saved_links[row] = static_cast<Link>(key_in(static_cast<size_t>(link)) - first_key());
      continue;
    }
    copy_row(tail(link), saved_tails, tails, tail_bytes_);
    saved_kinds[tails] = tail_kinds_[index_of(link)];
    saved_links[row] = ~static_cast<Link>(tails++);
  }
  return state;
}

void StepStore::save_observations(Batch& state) const {
  if (size() * observation_bytes_ <= most_blocks_copied * block_bytes_) {
    const auto whole = state.add(column::observation, observations_.with_rows(size())).edit_bytes();
    for (size_t row = 0; row < size(); ++row)
      copy_observation(slot_of(first_key() + static_cast<int64_t>(row)), &whole[row * observation_bytes_]);
    return;
  }
  std::vector<Array> frames;
  frames_.share(slot_of(first_key()), size(), frames);
  frames_.share(0, slot_of(first_key()), frames);
  std::map<int32_t, const std::byte*> by_row;
  for (const auto& [slot, stack] : whole_stacks_)
    by_row[static_cast<int32_t>(key_in(slot) - first_key())] = stack.data();
  std::vector<int32_t> rows;
  Array stacks(DType::u8, {by_row.size(), observation_bytes_});
  for (const auto& [row, stack] : by_row) {
    copy_row(stack, stacks.edit_bytes(), rows.size(), observation_bytes_);
    rows.push_back(row);
  }
  SavedObservations::add(state, std::move(frames), Array::of(rows), std::move(stacks));
}

void StepStore::append(Batch state) {
  SavedObservations observations(state);
  const Source source(state, *this, true);
  const auto links = state.view<Link>("next");
  const Array& tails = state["tails"];
  const auto kinds = state.view<RowKind>("tail_kinds");
  const size_t rows = source.rewards.size();
  if (links.size() != rows || tails.rows() != kinds.size() || tails.row_bytes() != tail_bytes_ ||
      observations.bytes() != observation_bytes_) {
    fail("the saved replay table's parts do not fit together");
  }
  const size_t first = rows - std::min(rows, static_cast<size_t>(capacity_));
  std::vector<std::byte> own(observation_bytes_), next(observation_bytes_);
  for (size_t row = first; row < rows; ++row) {
    observations.release_before(row);
    const Link link = links[row];
    const auto index = index_of(link);
    if (link < 0 ? index >= kinds.size() : index <= row || index >= rows) {
      fail("step {} of the saved replay table links to nothing", row);
    }
    observations.copy(row, own.data());
    if (link >= 0) observations.copy(index, next.data());
    const int64_t key = add_step(source, row, own.data(), link < 0 ? tails.row(index) : next.data());
    if (link >= 0) continue;
    const std::byte* mask = tails.row(index) + observation_bytes_;
    set_link(key, add_tail(kinds[index], tails.row(index), mask, mask + mask_size_));
  }
  const auto key_of = [&](size_t row) { return end_key_ - static_cast<int64_t>(rows - row); };
  for (size_t row = first; row < rows; ++row) {
    if (links[row] >= 0) join(key_of(row), key_of(index_of(links[row])));
  }
}

Batch StepStore::slice(Batch state, size_t begin, size_t end) {
  const SavedObservations observations(state);
  const auto links = state.view<Link>("next");
  const Array& tails = state["tails"];
  const auto kinds = state.view<RowKind>("tail_kinds");
  Batch part;
  observations.share(begin, end, part);
  for (const auto& [name, array] : state.columns()) {
    if (name == "next" || name.starts_with("tail")) continue;
    if (array.rows() != links.size()) fail("the saved replay table's parts do not fit together");
    Shape shape = array.shape();
    shape.at(0) = end - begin;
    part.add(name, array.part(begin * array.row_bytes(), array.type(), shape));
  }

  std::vector<std::byte> new_tails;
  std::vector<RowKind> new_kinds;
  const auto copy = [&](const Array* from, size_t row) {
    if (from && row >= from->rows()) fail("a step of the saved replay table links to nothing");
    if (from) new_tails.insert(new_tails.end(), from->row(row), from->row(row) + from->row_bytes());
  };
  const auto new_links = part.add<Link>("next", {end - begin});
  for (size_t row = begin; row < end; ++row) {
    const size_t index = index_of(links[row]);
    const bool ended = links[row] < 0;
    if (!ended && index < end) {
      new_links[row - begin] = static_cast<Link>(index - begin);
      continue;
    }
    if (ended) {
      copy(&tails, index);
    } else {
      new_tails.resize(new_tails.size() + observations.bytes());
      observations.copy(index, &new_tails[new_tails.size() - observations.bytes()]);
      copy(state.find(column::mask), index);
      copy(state.find(column::state), index);
    }
    new_links[row - begin] = ~static_cast<Link>(new_kinds.size());
    new_kinds.push_back(ended && index < kinds.size() ? kinds[index] : RowKind::cut);
  }
  const auto bytes = part.add("tails", tails.with_rows(new_kinds.size())).edit_bytes();
  if (bytes.size() != new_tails.size()) fail("the saved replay table's parts do not fit together");
  std::ranges::copy(new_tails, bytes.begin());
  part.add("tail_kinds", Array::of(new_kinds));
  return part;
}

int64_t StepStore::add_step(const Source& from, size_t row, const std::byte* observation,
                            const std::byte* next_observation) {
  const size_t slot = slot_of(end_key_);
  if (end_key_ >= capacity_) set_link(end_key_, unlinked);
  links_.edit<Link>()[slot] = unlinked;
  const size_t frame = frames_.row_bytes();
  frames_.set(slot, observation);
  whole_stacks_.erase(slot);
  if (std::memcmp(observation + frame, next_observation, observation_bytes_ - frame) != 0)
    whole_stacks_[slot].assign(observation, observation + observation_bytes_);
  copy_row(from.masks.row(row), masks_.edit_bytes(), slot, mask_size_);
  copy_row(from.actions.row(row), actions_.edit_bytes(), slot, actions_.row_bytes());
  if (states_.row_bytes() > 0)
    copy_row(from.states.row(row), states_.edit_bytes(), slot, states_.row_bytes());
  if (gaps_.rows() > 0) gaps_.edit<int32_t>()[slot] = 0;
  for (size_t i = 0; i < columns_.size(); ++i)
    copy_row(from.columns[i].row(row), columns_[i].array.edit_bytes(), slot, from.columns[i].row_bytes());
  rewards_.edit<float>()[slot] = from.rewards[row];
  return end_key_++;
}

template <class InRing, class Apart>
void StepStore::visit_frames(Link link, const InRing& in_ring, const Apart& apart) const {
  for (size_t left = observation_bytes_;; left -= frame_bytes()) {
    if (link < 0) return apart(tail(link), left);
    const size_t slot = index_of(link);
    if (left == frame_bytes()) return in_ring(slot);
    if (const auto whole = whole_stacks_.find(slot); whole != whole_stacks_.end())
      return apart(whole->second.data(), left);
    in_ring(slot);
    link = links_.view<Link>()[slot];
  }
}

void StepStore::copy_observation(size_t slot, std::byte* to) const {
  const auto copy = [&](const std::byte* from, size_t bytes) {
    copy_bytes(from, std::exchange(to, to + bytes), bytes);
  };
  visit_frames(static_cast<Link>(slot), [&](size_t own) { copy(frames_.row(own), frame_bytes()); }, copy);
}

void StepStore::send_observation(Link link, SentFrames& sent) const {
  visit_frames(
      link, [&](size_t slot) { sent.add(frames_.row(slot), slot, key_in(slot)); },
      [&](const std::byte* frames, size_t bytes) {
        for (size_t at = 0; at < bytes; at += frame_bytes()) sent.add(frames + at);
      });
}

StepStore::Link StepStore::add_tail(RowKind kind, const std::byte* observation, const std::byte* mask,
                                    const std::byte* state) {
  if (free_tails_.empty()) {
    free_tails_.push_back(~static_cast<Link>(tail_kinds_.size()));
    tail_kinds_.emplace_back();
    tails_.resize(tails_.size() + tail_bytes_);
  }
  const Link link = free_tails_.back();
  free_tails_.pop_back();
  const auto index = index_of(link);
  tail_kinds_[index] = kind;
  std::byte* to = std::copy_n(observation, observation_bytes_, &tails_[index * tail_bytes_]);
  std::copy_n(state, states_.row_bytes(), std::copy_n(mask, mask_size_, to));
  return link;
}

void StepStore::join(int64_t key, int64_t next) {
  set_link(key, static_cast<Link>(slot_of(next)));
  if (gaps_.rows() > 0) gaps_.edit<int32_t>()[slot_of(next)] = static_cast<int32_t>(next - key);
}

void StepStore::set_link(int64_t key, Link link) {
  Link& own = links_.edit<Link>()[slot_of(key)];
  if (own < 0) free_tails_.push_back(own);
  own = link;
}

int64_t StepStore::continued_step(int32_t lane, int32_t time, const std::byte* observation) const {
  const auto cut = cuts_.find(lane);
  if (time == 0 || cut == cuts_.end() || cut->second.time != time || !holds(cut->second.key)) return no_step;
  // After a lost fragment the lane may be at the same time in another episode.
  const Link link = links_.view<Link>()[slot_of(cut->second.key)];
  return link < 0 && std::memcmp(tail(link), observation, observation_bytes_) == 0 ? cut->second.key
                                                                                   : no_step;
}

}  // namespace troupe
