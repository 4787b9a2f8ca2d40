#pragma once

#include <deque>

#include "core/algorithm/learner.hpp"
#include "core/backends/parameter_store.hpp"
#include "core/learner/training.hpp"

namespace troupe {

/// The half of an update that does not depend on the loss: exchanging gradients, clipping, Adam, target
/// networks, metrics and saving. What derives from it adds `prepare` and `gradients`.
class OptimisingLearner : public Learner {
 public:
  Batch last_rows() const final { return data_.select(rows_); }
  Batch take_gradients() final;
  void set_gradients(const Batch& gradients) final;
  void apply(const Clock& clock, Metrics& metrics) override;
  size_t unsettled() const final { return kept_.size(); }
  void settle(Metrics& metrics) final;
  std::span<const float> errors() const override;
  Array parameters(size_t count) const final;
  void set_parameters(std::span<const float> parameters) final;
  void before_take_gradients() final;
  void before_apply(const Clock& clock) final;
  void before_parameters(size_t count) const final { store_->request(Buffer::weights, count); }
  Batch state() const override;
  void restore(const Batch& state) override;

 protected:
  /// Throws if the groups overlap, or name what the model lacks.
  OptimisingLearner(const LearnerContext& context, std::span<const ParameterGroup> groups);

  /// The constructor must call this. The store's results are these metrics, the errors, and the gradient's
  /// norm. `reads_results` says whether the next update depends on one of those metrics.
  void optimise(ParameterStore& store, std::vector<std::string> metrics, bool reads_results);
  /// Whether a group keeps a target for the parameter at this place, or with none given, for any.
  bool has_targets(std::optional<size_t> offset = {}) const;

  /// The weights of the groups that take no step in the next update.
  std::span<const ParameterStore::Range> resting();

  /// The weights of all the groups that ever rest.
  std::vector<ParameterStore::Range> periodic() const;
  /// Whether they all do in the next update.
  bool all_rest() const;

  /// One of the last update's metrics. Throws if the loss reports none of that name.
  double result(std::string_view metric) const;

  const PolicySpec& spec_;
  const Encoder& encoder_;
  Partition shard_;
  Rng rng_;
  Batch data_;                  ///< The last batch.
  std::vector<uint32_t> rows_;  ///< Those of it that the last `gradients` used.
  double rate_share_ = 1;       ///< Multiplies every group's learning rate.
  std::vector<bool> paused_;    ///< By metric: those that such an update does not work out.

 private:
  using Buffer = ParameterStore::Buffer;

  struct Group : ParameterGroup {
    std::vector<ParameterStore::Range> ranges;
    /// Those of its ranges that Adam steps, that shrink, and that are buffers.
    std::vector<ParameterStore::Range> trained = {}, decayed = {}, assigned = {};
    std::vector<ParameterStore::Table> unit = {}, sparse = {};
  };

  /// What it takes to log an update's results.
  struct Circumstances {
    double unit = 1;  ///< Of the rewards.
    bool all_rested = false;
  };

  /// Weights that were given out, and are given again once nobody else holds them.
  struct Copy {
    Array values;
    int64_t version = 0;
  };

  Array read(Buffer buffer) const;
  void write(Buffer buffer, const Batch& from, const char* name);
  double rate_of(const Group& group, const Clock& clock) const;
  void take_results();
  void log_results(const Circumstances& then, Metrics& metrics) const;
  void move_targets(const Clock& clock);

  std::vector<Group> groups_;
  std::vector<ParameterStore::GroupStep> due_;
  std::vector<ParameterStore::Range> resting_;
  ParameterStore* store_ = nullptr;
  mutable std::vector<Copy> copies_;  ///< Only of a model with sparse tables.
  std::vector<std::string> metrics_;
  std::vector<float> results_;
  Batch given_;           ///< What `set_gradients` sent to a device, which need not be read back.
  bool stepped_ = false;  ///< Between `before_apply` and `apply`.
  bool may_keep_ = false;
  bool is_kept_ = false;            ///< The last step's results.
  bool all_rested_ = false;         ///< In that step.
  std::deque<Circumstances> kept_;  ///< Of each update whose results the store keeps.
  int64_t steps_ = 0;
  int64_t targets_moved_at_ = 0;  ///< In env steps.
};

}  // namespace troupe
