#include "core/replay/table.hpp"

#include <cmath>
#include <numeric>

#include "core/algorithm/learner.hpp"
#include "core/data/trajectory.hpp"
#include "core/replay/hindsight.hpp"
#include "core/replay/priority_tree.hpp"
#include "core/replay/sequences.hpp"
#include "core/replay/step_store.hpp"

namespace troupe {
namespace {

class QueueTable final : public Table {
 public:
  void insert(const Batch& trajectory) override { trajectories_.push_back(trajectory); }
  size_t size() const override { return trajectories_.size(); }

  Batch draw(size_t /*minibatches*/, const Clock& /*clock*/, Rng& /*rng*/) override {
    Batch all = concatenate(trajectories_);
    trajectories_.clear();
    return all;
  }

 private:
  std::vector<Batch> trajectories_;
};

class UniformTable : public Table {
 public:
  /// A data set's steps come without recurrent states. Its sequences start from zeros, and have no next
  /// states.
  UniformTable(ReplayPlan plan, const AgentSpec& agent, Hindsight* hindsight, bool is_data_set = false)
      : plan_(std::move(plan)),
        store_(agent, plan_.shard_capacity(), plan_.frames, is_data_set ? 0 : plan_.state_size),
        hindsight_(hindsight) {
    if (is_data_set && recurrent()) store_.link_backwards();
    for (const std::string& name : plan_.columns) store_.add_column(name);
  }

  void insert(const Batch& trajectory) override { store_.insert(trajectory); }
  size_t size() const final { return store_.size(); }

  Batch draw(size_t minibatches, const Clock& /*clock*/, Rng& rng) override {
    return gather(minibatches, rng, [&](size_t /*row*/) { return rng.below(store_.size()); });
  }

  void send_frames(std::optional<size_t> shard) final {
    const size_t slots = plan_.shard_capacity();
    if (!shard) sent_.reset();
    if (shard && !sent_) sent_.emplace(slots, store_.frame_bytes(), *shard * slots);
  }

  Batch take_frames() final {
    if (sent_) return sent_->take(2 * (recurrent() ? sequences_.slots : slots_).size());
    Batch offer;
    const std::array<uint64_t, 2> room{plan_.shards * plan_.shard_capacity(), store_.frame_bytes()};
    if (!hindsight_ && room[0] <= INT32_MAX) offer.add("room", Array::of(room));
    return offer;
  }

  Batch state() const override { return store_.state(); }
  void append(Batch&& state) override { store_.append(std::move(state)); }

 protected:
  bool recurrent() const { return plan_.state_size > 0; }
  /// The steps that are drawn for a minibatch. For a recurrent model each brings a sequence.
  size_t draws() const { return recurrent() ? plan_.sequences() : plan_.batch_size; }

  template <class Select>
  Batch gather(size_t minibatches, Rng& rng, Select select) {
    slots_.resize(store_.size() > 0 ? minibatches * draws() : 0);
    for (size_t row = 0; row < slots_.size(); ++row) slots_[row] = select(row);
    if (slots_.empty()) return {};
    if (recurrent()) return gather_sequences(rng);
    Batch batch = store_.gather(slots_, plan_.n_step, plan_.gamma, sent_ ? &*sent_ : nullptr);
    if (hindsight_) hindsight_->relabel(store_, slots_, batch, rng);
    return batch;
  }

  Batch gather_sequences(Rng& rng) {
    sequences_ = {};
    for (const size_t slot : slots_) sequences_.add_around(slot, store_, plan_, rng);
    Batch batch = store_.gather(sequences_.slots, plan_.n_step, plan_.gamma, sent_ ? &*sent_ : nullptr);
    if (!batch.find(column::state))
      batch.add(column::state, Array::zeros(DType::f32, {batch.rows(), plan_.state_size}));
    batch.add(column::trained, Array::of(sequences_.trained));
    return batch;
  }

  ReplayPlan plan_;
  StepStore store_;
  Hindsight* hindsight_;
  std::vector<size_t> slots_;
  Sequences sequences_;
  std::optional<SentFrames> sent_;
};

/// Proportional prioritised replay (Schaul et al. 2016).
class PrioritizedTable final : public UniformTable {
 public:
  PrioritizedTable(const ReplayPlan& plan, const AgentSpec& agent, Hindsight* hindsight)
      : UniformTable(plan, agent, hindsight), tree_(plan.shard_capacity()) {}

  void insert(const Batch& trajectory) override {
    const int64_t first_new = store_.end_key();
    store_.insert(trajectory);
    favour_from(first_new);
  }

  Batch draw(size_t minibatches, const Clock& clock, Rng& rng) override {
    // Each minibatch takes one step from each of as many equal ranges of the total priority.
    const double range = tree_.total() / static_cast<double>(draws());
    Batch batch = gather(minibatches, rng, [&](size_t row) {
      return tree_.find((static_cast<double>(row % draws()) + rng.uniform()) * range);
    });
    if (batch.empty()) return batch;
    const auto weights = batch.add<float>(column::weight, {batch.rows()});
    const auto keys = batch.add<int64_t>(column::key, {batch.rows()});
    const auto beta = static_cast<float>(plan_.beta.at(clock.env_steps));
    const size_t each = batch.rows() / slots_.size();
    for (size_t i = 0; i < slots_.size(); ++i) {
      std::fill_n(&weights[i * each], each, std::pow(tree_.lowest() / tree_[slots_[i]], beta));
      keys[i] = store_.key_in(slots_[i]);
    }
    if (recurrent()) std::ranges::copy(sequences_.keys, keys.begin());
    return batch;
  }

  void update_priorities(const Batch& errors) override {
    const auto keys = errors.view<int64_t>(column::key);
    const auto sizes = errors.view<float>(column::error);
    for (size_t i = 0; i < std::min(keys.size(), sizes.size()); ++i) {
      if (!store_.holds(keys[i])) continue;
      set(keys[i],
          std::pow(std::abs(sizes[i]) + static_cast<float>(plan_.epsilon), static_cast<float>(plan_.alpha)));
    }
  }

  Batch state() const override {
    Batch state = store_.state();
    int64_t key = store_.first_key();
    for (float& priority : state.add<float>("priority", {store_.size()}))
      priority = tree_[store_.slot_of(key++)];
    return state;
  }

  void append(Batch&& state) override {
    const int64_t first_new = store_.end_key();
    const auto saved = state.find("priority") ? std::optional(state["priority"]) : std::nullopt;
    store_.append(std::move(state));
    if (!saved) return favour_from(first_new);
    const auto added = static_cast<size_t>(store_.end_key() - first_new);
    if (saved->view<float>().size() < added) fail("the saved replay table has too few priorities");
    int64_t key = first_new;
    for (const float priority : saved->view<float>().last(added)) set(key++, priority);
  }

 private:
  /// Gives new steps the highest priority in the table.
  void favour_from(int64_t first_new) {
    const float priority = tree_.total() > 0 ? tree_.highest() : 1;
    const int64_t first = std::max(first_new, store_.first_key());
    const size_t begin = store_.slot_of(first);
    const size_t end = begin + static_cast<size_t>(store_.end_key() - first);
    const size_t ring = plan_.shard_capacity();
    tree_.fill(begin, std::min(end, ring), priority);
    if (end > ring) tree_.fill(0, end - ring, priority);
  }

  /// Priority 0 would mean an empty slot.
  void set(int64_t key, float priority) {
    if (!std::isfinite(priority)) fail("a replay priority is not finite");
    tree_.set(store_.slot_of(key), std::max(priority, 1e-20F));
  }

  PriorityTree tree_;
};

/// Symmetric sampling (Ball et al. 2023), at any share. Demonstrations are drawn uniformly and never evicted.
class MixedTable final : public Table {
 public:
  MixedTable(std::unique_ptr<Table> own, std::unique_ptr<Table> shown)
      : own_(std::move(own)), shown_(std::move(shown)) {}

  void insert(const Batch& trajectory) override { own_->insert(trajectory); }
  size_t size() const override { return own_->size(); }
  void update_priorities(const Batch& errors) override { own_->update_priorities(errors); }
  Batch state() const override { return own_->state(); }
  void append(Batch&& state) override { own_->append(std::move(state)); }

  Batch draw(size_t minibatches, const Clock& clock, Rng& rng) override {
    Batch own = own_->draw(minibatches, clock, rng);
    if (own.empty()) return own;
    Batch shown = shown_->draw(minibatches, clock, rng);
    if (own.find(column::key)) {
      // A demonstration weighs what the minibatch's other steps do on average, so its share is that of the
      // rows.
      const auto weights = shown.add<float>(column::weight, {shown.rows()});
      for (size_t i = 0; i < minibatches; ++i) {
        const Partition part{i, minibatches};
        const auto others = part.of(own.view<float>(column::weight));
        std::ranges::fill(part.of(weights), std::accumulate(others.begin(), others.end(), 0.0F) /
                                                static_cast<float>(others.size()));
      }
      std::ranges::fill(shown.add<int64_t>(column::key, {shown.rows()}), -1);
    }
    Batch shared;
    for (const auto& [name, array] : shown.columns()) shared.add(name, own[name]);
    Batch mixed = shown.with_rows(own.rows() + shown.rows());
    for (size_t i = 0, at = 0; i < minibatches; ++i) {
      for (const Batch* part : {&shared, &shown}) {
        const size_t rows = part->rows() / minibatches;
        copy_rows(*part, i * rows, mixed, at, rows);
        at += rows;
      }
    }
    return mixed;
  }

 private:
  std::unique_ptr<Table> own_, shown_;
};

}  // namespace

std::unique_ptr<Table> make_table(const DataPlan& plan, const AgentSpec& agent, const Batch& data_set,
                                  Hindsight* hindsight) {
  ReplayPlan holding = plan.replay.value();
  holding.shards = 1;
  holding.capacity =
      static_cast<size_t>(std::ranges::count(data_set.view<RowKind>(column::kind), RowKind::step));
  DataPlan own = plan;
  if (plan.demonstrations) {
    // A recurrent model's minibatch is shared in whole sequences.
    const size_t length = holding.state_size > 0 ? holding.sequence_length : 1;
    const auto count = static_cast<double>(holding.state_size > 0 ? holding.sequences() : holding.batch_size);
    holding.batch_size = length * static_cast<size_t>(std::clamp(
                                      std::round(plan.demonstrations->share * count), 1.0, count - 1));
    own.replay.value().batch_size -= holding.batch_size;
  }
  auto held = std::make_unique<UniformTable>(holding, agent, hindsight, true);
  held->insert(data_set);
  if (!plan.demonstrations) return held;
  return std::make_unique<MixedTable>(make_table(own, agent, hindsight), std::move(held));
}

std::unique_ptr<Table> make_table(const DataPlan& plan, const AgentSpec& agent, Hindsight* hindsight) {
  if (!plan.replay) return std::make_unique<QueueTable>();
  if (plan.replay->prioritized()) return std::make_unique<PrioritizedTable>(*plan.replay, agent, hindsight);
  return std::make_unique<UniformTable>(*plan.replay, agent, hindsight);
}

}  // namespace troupe
