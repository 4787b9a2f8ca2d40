#pragma once

#include <memory>
#include <optional>

#include "algorithms/common/parameters.hpp"
#include "core/algorithm/learner.hpp"
#include "core/options/options.hpp"

namespace troupe {

struct OptimiserOptions {
  Schedule learning_rate{3e-4};
  double max_gradient_norm = 0.5;
  double adam_epsilon = 1e-5;

  void declare(Options& options);
};

struct TargetOptions {
  int64_t period = 500;
  double tau = 1;

  void declare(Options& options);
};

/// The half of an update that every algorithm shares: exchanging gradients, clipping, Adam, target
/// networks, metrics, saving. An algorithm adds `prepare` and `gradients`.
class GradientLearner : public Learner {
 public:
  Batch last_rows() const final { return data_.select(rows_); }
  Batch take_gradients() final;
  void set_gradients(const Batch& gradients) final;
  void apply(const Clock& clock, Metrics& metrics) final;
  std::span<const float> errors() const final;
  Array parameters(size_t count) const final;
  void set_parameters(std::span<const float> parameters) final;
  Batch state() const override;
  void restore(const Batch& state) override;

 protected:
  GradientLearner(const LearnerContext& context, std::unique_ptr<Loss> loss, OptimiserOptions optimiser,
                  std::optional<TargetOptions> targets = {});

  /// The loss that was passed in, whose type the algorithm knows.
  template <class T>
  T& loss() {
    return static_cast<T&>(*loss_);
  }

  const PolicySpec& spec_;
  const Encoder& encoder_;
  Partition shard_;
  Rng rng_;
  Batch data_;                  ///< The last draw.
  std::vector<uint32_t> rows_;  ///< Those of it that the last `gradients` used.

 private:
  using Buffer = Parameters::Buffer;

  Array read(Buffer buffer) const;
  void write(Buffer buffer, const Batch& from, const char* name);
  void move_targets(const Clock& clock);

  std::unique_ptr<Loss> loss_;
  Parameters& parameters_;
  const LossLayout& layout_;
  OptimiserOptions optimiser_;
  std::optional<TargetOptions> targets_;
  int64_t steps_ = 0;
  int64_t targets_moved_at_ = 0;  ///< In env steps.
  std::vector<float> results_;
};

}  // namespace troupe
