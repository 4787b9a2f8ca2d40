#pragma once

#include "actors/coordinator/crew.hpp"
#include "core/rollout/sampler.hpp"
#include "core/run/credit_ledger.hpp"

namespace troupe {

/// The rollout workers and their credit. A failed worker is replaced, and its credit is written off
/// and issued again.
class SamplingCrew {
 public:
  SamplingCrew(CrewContext context, int64_t generation, std::vector<ReplayActor> shards, RelayActor relay);

  /// Issues the first credit.
  void start();
  /// Books a receipt, and says which workers are due more credit. They get it from `renew`, so that
  /// the run can stop in between.
  std::vector<size_t> settle(const Receipt& receipt);
  void renew(std::span<const size_t> workers);
  /// Dismisses the workers and writes off what they hold.
  void stop();

  const CreditLedger& ledger() const { return ledger_; }

 private:
  struct Worker {
    WorkerId id;
    WorkerActor actor;
    GradientActor gradients;  ///< Only where workers compute them. The two fail together.
  };

  void spawn(size_t index);
  void dismiss(const Worker& worker);
  void replace(size_t index, const Failure& failure);
  void grant(size_t index);

  CrewContext context_;
  std::vector<ReplayActor> shards_;
  RelayActor relay_;
  std::vector<Worker> workers_;
  CreditLedger ledger_;
  Version version_;  ///< What new credit names: in a synchronous run, the round being sampled.
};

}  // namespace troupe
