#pragma once

#include "core/rollout/sampler.hpp"

namespace troupe {

/// A worker's environments, divided among samplers that run side by side. Its fragments are those that one
/// sampler would make of them all.
class SamplerTeam final : public FragmentSource {
 public:
  /// If the environment cannot be made in several Python processes, all its copies are made in one.
  SamplerTeam(const RunSpec& spec, const WorkerId& id, const WorkerThreads& threads,
              Sampler::Inference inference = Sampler::Inference::local);
  ~SamplerTeam() override { dismiss(); }
  SamplerTeam(const SamplerTeam&) = delete;

  void begin(const Credit& credit, const Weights& weights) override;
  bool advance(double seconds) override;
  Fragment finish() override;

  /// Under central inference it is the only one.
  Sampler& first() { return *samplers_.front(); }

 private:
  template <class Visit>
  void for_each_sampler(const Visit& visit);
  void dismiss();

  /// It outlasts the samplers, since a Python process ends with the thread that started it.
  std::shared_ptr<ThreadPool> pool_;
  std::vector<std::unique_ptr<Sampler>> samplers_;
  double slice_seconds_;
  size_t refused_processes_ = 0;
};

}  // namespace troupe
