#include "core/rollout/sampler_team.hpp"

#include "core/support/thread_pool.hpp"

namespace troupe {
namespace {

/// Samplers that stop for their worker's mailbox wait for each other's last step, so they seldom do.
constexpr double long_slice_seconds = 0.5;

}  // namespace

template <class Visit>
void SamplerTeam::for_each_sampler(const Visit& visit) {
  pool_->run(samplers_.size(), samplers_.size(), [&](size_t index, size_t /*thread*/) { visit(index); });
}

SamplerTeam::SamplerTeam(const RunSpec& spec, const WorkerId& id, const WorkerThreads& threads,
                         Sampler::Inference inference)
    : pool_(std::make_shared<ThreadPool>(std::max(threads.samplers, threads.acting))),
      slice_seconds_(std::min(long_slice_seconds, spec.config().workers.timeout_seconds / 10)) {
  const auto hire = [&](size_t count, size_t processes) {
    samplers_.resize(count);
    for_each_sampler([&](size_t index) {
      samplers_[index] = std::make_unique<Sampler>(
          spec, id, inference, Sampler::Share{{index, count}, processes, count == 1 ? pool_ : nullptr});
    });
  };
  try {
    hire(threads.samplers, threads.processes);
  } catch (const Error&) {
    if (!spec.config().env.is_python() || threads.samplers * threads.processes == 1) throw;
    // Each process may claim the same port, file or licence.
    refused_processes_ = threads.samplers * threads.processes;
    dismiss();
    hire(1, 1);
  }
}

/// Their processes close side by side.
void SamplerTeam::dismiss() {
  for_each_sampler([this](size_t index) { samplers_[index].reset(); });
}

void SamplerTeam::begin(const Credit& credit, const Weights& weights) {
  for (const auto& sampler : samplers_) sampler->begin(credit, weights);
}

bool SamplerTeam::advance(double seconds) {
  if (samplers_.size() == 1) return first().advance(seconds);
  for_each_sampler([&](size_t index) { samplers_[index]->advance(std::max(seconds, slice_seconds_)); });
  return std::ranges::all_of(samplers_, &Sampler::full);
}

Fragment SamplerTeam::finish() {
  Fragment whole = first().finish();
  if (refused_processes_ > 0)
    whole.metrics.max("env_processes_refused", static_cast<double>(refused_processes_));
  if (samplers_.size() == 1) return whole;

  std::vector<std::vector<Batch>> parts;
  parts.reserve(whole.trajectories.size());
  for (const Batch& trajectory : whole.trajectories) parts.push_back({trajectory});
  for (const auto& sampler : std::span(samplers_).subspan(1)) {
    const Fragment own = sampler->finish();
    for (size_t p = 0; p < parts.size(); ++p) parts[p].push_back(own.trajectories[p]);
    whole.env_steps += own.env_steps;
    whole.episodes.insert(whole.episodes.end(), own.episodes.begin(), own.episodes.end());
    whole.metrics.merge(own.metrics);
  }
  for (size_t p = 0; p < parts.size(); ++p) whole.trajectories[p] = concatenate(parts[p]);
  std::ranges::stable_sort(whole.episodes, {}, &Episode::ended_at);
  return whole;
}

}  // namespace troupe
