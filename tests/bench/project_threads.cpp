// Works out how fast a config's updates would be on many threads, from the time of each task on one.
//
// Usage: project_threads CONFIG UPDATES THREADS. It prints JSON with how many times as fast as one thread
// they would be, and the share of one thread's time that is in no task.

#include <deque>

#include <fmt/format.h>

#include "core/learner/update_path.hpp"
#include "core/replay/replay_shard.hpp"
#include "core/rollout/sampler.hpp"
#include "core/support/thread_pool.hpp"

namespace {

using namespace troupe;

/// What the projection charges for calling threads to a job and hearing that they are done.
constexpr double meeting_seconds = 3e-6;

/// Has the work cut as for many threads, runs each task itself, and works out when those threads would have
/// finished. That leaves out what they would lose in their shared caches and memory.
class ProjectingPool final : public ThreadPool {
 public:
  using ThreadPool::ThreadPool;

  double in_tasks = 0, side_by_side = 0;

 private:
  void share(const Job& job) override {
    std::vector<std::deque<double>> hands(job.threads);
    for (size_t index = 0; index < job.tasks; ++index) {
      const Stopwatch task;
      job.call(job.task, index, index % job.threads);
      in_tasks += hands[index % job.threads].emplace_back(task.seconds());
    }
    std::vector<double> free_at(job.threads);
    for (size_t left = job.tasks; left > 0; --left) {
      const auto thread = static_cast<size_t>(std::ranges::min_element(free_at) - free_at.begin());
      size_t from = thread;
      while (hands[from].empty()) from = (from + 1) % job.threads;
      free_at[thread] += from == thread ? hands[from].front() : hands[from].back();
      from == thread ? hands[from].pop_front() : hands[from].pop_back();
    }
    side_by_side += std::ranges::max(free_at) + meeting_seconds;
  }
};

/// The first draws that have something to learn from.
std::vector<Draw> sample_draws(const RunSpec& spec) {
  UpdatePath path(spec, {}, 0);
  Sampler sampler(spec, {});
  ReplayShard shard(spec, 0);
  std::vector<Draw> draws;
  while (draws.size() < (spec.plan.replay ? 8U : 1U)) {
    const Weights weights = path.publish();
    sampler.begin({.version = weights.version}, weights);
    sampler.advance(infinity);
    shard.offer(sampler.finish());
    shard.admit();
    while (const std::optional<Draw> draw = shard.draw()) {
      path.begin(*draw);
      if (path.pending()) draws.push_back(*draw);
      shard.learned(path.finish());
    }
  }
  return draws;
}

struct Contestant {
  Contestant(const RunSpec& spec, const std::shared_ptr<ThreadPool>& pool)
      : path(spec, {}, 0, UpdatePath::Site::learner, "", pool) {}

  double update(const std::vector<Draw>& draws) {
    if (!path.pending()) path.begin(draws[draws_taken++ % draws.size()]);
    const Stopwatch watch;
    path.gradients();
    path.apply();
    const double taken = watch.seconds();
    if (!path.pending()) path.finish();
    return taken;
  }

  UpdatePath path;
  size_t draws_taken = 0;
  std::vector<double> seconds;
};

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 4) fail("give a config, a number of updates and one of threads");
  const auto spec = RunSpec::load(argv[1]);
  const std::vector<Draw> draws = sample_draws(*spec);
  const auto projecting = std::make_shared<ProjectingPool>(std::stoul(argv[3]));
  Contestant one(*spec, nullptr), many(*spec, projecting);
  std::vector<double> serial;
  // They take turns, so that a noisy machine treats them alike.
  constexpr size_t turns = 6;
  const size_t updates = std::stoul(argv[2]) / turns + 1;
  for (size_t turn = 0; turn < turns; ++turn) {
    for (Contestant* contestant : {&one, &many}) {
      for (size_t i = 0; i <= updates; ++i) {
        projecting->in_tasks = projecting->side_by_side = 0;
        const double taken = contestant->update(draws);
        const double outside_tasks = taken - projecting->in_tasks;
        if (i == 0) continue;
        contestant->seconds.push_back(outside_tasks + projecting->side_by_side);
        if (contestant == &many) serial.push_back(outside_tasks);
      }
    }
  }
  fmt::print("{{\"times_as_fast\": {}, \"serial\": {}}}\n", median(one.seconds) / median(many.seconds),
             median(serial) / median(one.seconds));
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
