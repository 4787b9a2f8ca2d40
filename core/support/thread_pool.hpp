#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>

namespace troupe {

/// Shares tasks between its owner's thread and some of its own. All are over when `run` returns, so the owner
/// is still the only one that anybody talks to. A thread is started when there is first work for it, and
/// sleeps when there is none.
///
/// *Work* is an estimate of time, counted in the multiplications of a matrix product.
class ThreadPool {
 public:
  /// Less than this is done before another core has fetched its data.
  static constexpr size_t usual_least_work = 1 << 19;

  /// `threads` counts the owner's.
  explicit ThreadPool(size_t threads, size_t least_work = usual_least_work);
  virtual ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  size_t threads() const { return threads_; }
  /// Those that pay for this much work.
  size_t threads_for(size_t work) const { return std::clamp<size_t>(work / least_work_, 1, threads_); }

  /// Calls `task(index, thread)` for each index, on up to that many threads, of which the owner's is 0. The
  /// tasks are dealt out in turn, and a thread that has done its own takes over others' last ones, so put
  /// long ones first. They must write to different memory, and not use the pool. It throws what the first to
  /// fail, by index, has thrown.
  template <class Task>
  void run(size_t tasks, size_t threads, const Task& task) {
    threads = std::min({tasks, threads, threads_});
    if (threads > 1) {
      const auto call = [](const void* erased, size_t index, size_t thread) {
        (*static_cast<const Task*>(erased))(index, thread);
      };
      return share({tasks, threads, call, &task});
    }
    for (size_t index = 0; index < tasks; ++index) task(index, size_t{0});
  }

 protected:
  struct Job {
    size_t tasks = 0;
    size_t threads = 0;
    void (*call)(const void* task, size_t index, size_t thread) = nullptr;
    const void* task = nullptr;
  };

  virtual void share(const Job& job);

 private:
  class Crew;

  size_t threads_;
  size_t least_work_;
  std::unique_ptr<Crew> crew_;
};

}  // namespace troupe
