#include "core/support/thread_pool.hpp"

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <mutex>
#include <optional>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "core/support/stopwatch.hpp"

namespace troupe {
namespace {

/// The jobs of an update follow each other within microseconds, and waking a thread takes tens of them. So a
/// thread looks for this long before it sleeps.
constexpr double awake_seconds = 300e-6;
/// From then on, any other thread that wants the core gets it.
constexpr double selfish_seconds = 3e-6;
/// Each thread that is called to a job calls this many more.
constexpr size_t fan_out = 4;

/// One thread waits here, until others have changed some atomics and called `wake`.
class Waiter {
 public:
  template <class Done>
  void await(const Done& done) {
    for (const Stopwatch waited; !done();) {
      const double seconds = waited.seconds();
      if (seconds > awake_seconds) return sleep_until(done);
      if (seconds > selfish_seconds) std::this_thread::yield();
    }
  }

  void wake() {
    if (!sleeps_) return;
    mutex_.lock();
    mutex_.unlock();
    changed_.notify_one();
  }

 private:
  template <class Done>
  void sleep_until(const Done& done) {
    std::unique_lock lock(mutex_);
    // This comes before the last look, so a change is seen here or the sleeper is seen in `wake`.
    sleeps_ = true;
    changed_.wait(lock, done);
    sleeps_ = false;
  }

  std::atomic<bool> sleeps_ = false;
  std::mutex mutex_;
  std::condition_variable changed_;
};

/// Those of a thread's tasks that nobody has begun. Its task `i` is the job's `thread + i * threads`.
struct alignas(8) Hand {
  uint32_t next : 24;
  uint32_t last_thread : 8;
  uint32_t end;
};

}  // namespace

class ThreadPool::Crew {
 public:
  explicit Crew(size_t threads) : seats_(std::min<size_t>(threads, 256)), most_threads_(seats_.size()) {}
  ~Crew() {
    closed_ = true;
    for (Seat& seat : seats_) {
      seat.waiter.wake();
      if (seat.thread.joinable()) seat.thread.join();
    }
  }
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;

  void run(const Job& job) {
    const size_t threads = start_threads(job.threads);
    job_ = job;
    unfinished_ = job.tasks;
    for (size_t thread = 0; thread < threads; ++thread) {
      const auto end = static_cast<uint32_t>((job.tasks - thread + threads - 1) / threads);
      seats_[thread].hand.store({0, static_cast<uint8_t>(threads - 1), end}, std::memory_order_release);
    }
    work(0, ++jobs_ << 16 | threads);
    seats_[0].waiter.await([this] { return unfinished_ == 0; });
    if (thrown_) std::rethrow_exception(std::exchange(thrown_, nullptr));
  }

 private:
  struct alignas(64) Seat {
    std::atomic<Hand> hand{};
    /// The number of the last job that it was called to, above 16 bits with that job's threads.
    std::atomic<uint64_t> call = 0;
    Waiter waiter;
    std::thread thread;
  };

  /// Returns how many there are of them, since a container may allow no more.
  size_t start_threads(size_t wanted) {
    try {
      for (; started_ < std::min(wanted, most_threads_); ++started_)
        seats_[started_].thread = std::thread([this, thread = started_] { serve(thread); });
    } catch (const std::system_error&) {
      most_threads_ = started_;
    }
    return std::min(wanted, started_);
  }

  void serve(size_t thread) {
    Seat& seat = seats_[thread];
    for (uint64_t answered = 0;;) {
      seat.waiter.await([&] { return seat.call != answered || closed_; });
      if (closed_) return;
      work(thread, answered = seat.call);
    }
  }

  /// Nobody waits for a thread that has not begun a task. So one may come late, to a later job or to none.
  void work(size_t thread, uint64_t call) {
    const size_t threads = call & 0xFFFF;
    for (size_t other = thread * fan_out + 1; other < std::min((thread + 1) * fan_out + 1, threads);
         ++other) {
      seats_[other].call = call;
      seats_[other].waiter.wake();
    }
    for (size_t i = 0; i < threads && unfinished_ > 0; ++i) {
      while (const std::optional<size_t> index = take((thread + i) % threads, thread)) {
        perform(*index, thread);
        if (--unfinished_ == 0 && thread > 0) seats_[0].waiter.wake();
      }
    }
  }

  std::optional<size_t> take(size_t from, size_t thread) {
    std::atomic<Hand>& shared = seats_[from].hand;
    for (Hand hand = shared; hand.next < hand.end && thread <= hand.last_thread;) {
      Hand left = hand;
      const size_t position = from == thread ? left.next++ : --left.end;
      if (shared.compare_exchange_weak(hand, left)) return from + position * (hand.last_thread + size_t{1});
    }
    return std::nullopt;
  }

  void perform(size_t index, size_t thread) {
    try {
      job_.call(job_.task, index, thread);
    } catch (...) {
      const std::scoped_lock lock(throwing_);
      if (thrown_ && thrower_ < index) return;
      thrown_ = std::current_exception();
      thrower_ = index;
    }
  }

  std::vector<Seat> seats_;
  size_t most_threads_;
  size_t started_ = 1;
  std::atomic<bool> closed_ = false;
  std::mutex throwing_;
  std::exception_ptr thrown_;
  size_t thrower_ = 0;
  alignas(64) std::atomic<size_t> unfinished_ = 0;
  Job job_;
  uint64_t jobs_ = 0;
};

ThreadPool::ThreadPool(size_t threads, size_t least_work)
    : threads_(std::max<size_t>(threads, 1)), least_work_(least_work) {}

ThreadPool::~ThreadPool() = default;

void ThreadPool::share(const Job& job) {
  if (!crew_) crew_ = std::make_unique<Crew>(threads_);
  crew_->run(job);
}

}  // namespace troupe
