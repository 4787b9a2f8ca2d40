#include "core/support/tandem.hpp"

#include <atomic>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>

#include "core/support/stopwatch.hpp"

namespace troupe {
namespace {

/// Halves last microseconds, and waking a thread takes tens of them. So a thread looks for this long
/// before it sleeps, which also bridges the sampling between two short rounds.
constexpr double awake_seconds = 2e-3;

/// Polls until `done`, or until it is time to sleep. Any other thread that wants the core gets it.
template <class Done>
bool poll(const Done& done) {
  const Stopwatch waited;
  for (double seconds = 0; !done(); seconds = waited.seconds()) {
    if (seconds > awake_seconds) return false;
    if (seconds > 10e-6) std::this_thread::yield();
  }
  return true;
}

}  // namespace

class Tandem::Partner {
 public:
  Partner() : thread_([this] { serve(); }) {}
  ~Partner() {
    enter(State::closed);
    thread_.join();
  }
  Partner(const Partner&) = delete;
  Partner& operator=(const Partner&) = delete;

  void offer(Call call, const void* half) {
    call_ = call;
    half_ = half;
    enter(State::offered);
  }

  /// A half that the partner has not begun is taken back, so a busy machine costs no waiting.
  std::exception_ptr collect() {
    if (!work_if_offered()) await([this] { return state_ == State::idle; });
    return std::exchange(thrown_, nullptr);
  }

 private:
  enum class State : unsigned char { idle, offered, taken, closed };

  void serve() {
    while (state_ != State::closed) {
      await([this] { return state_ == State::offered || state_ == State::closed; });
      work_if_offered();
    }
  }

  bool work_if_offered() {
    State expected = State::offered;
    if (!state_.compare_exchange_strong(expected, State::taken)) return false;
    try {
      call_(half_, 1);
    } catch (...) {
      thrown_ = std::current_exception();
    }
    enter(State::idle);
    return true;
  }

  /// A sleeper is counted before it looks at the state, so it sees the change or is seen here.
  void enter(State state) {
    state_ = state;
    if (sleepers_ == 0) return;
    const std::lock_guard lock(mutex_);
    changed_.notify_all();
  }

  template <class Done>
  void await(const Done& done) {
    while (!poll(done)) {
      std::unique_lock lock(mutex_);
      ++sleepers_;
      if (!done()) changed_.wait(lock);
      --sleepers_;
    }
  }

  alignas(64) std::atomic<State> state_ = State::idle;
  std::atomic<int> sleepers_ = 0;
  Call call_ = nullptr;
  const void* half_ = nullptr;
  std::exception_ptr thrown_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::thread thread_;
};

Tandem::Tandem(size_t threads) : partner_(threads > 1 ? std::make_unique<Partner>() : nullptr) {}

Tandem::~Tandem() = default;

void Tandem::share(Call call, const void* half) {
  partner_->offer(call, half);
  try {
    call(half, 0);
  } catch (...) {
    partner_->collect();
    throw;
  }
  if (const std::exception_ptr thrown = partner_->collect()) std::rethrow_exception(thrown);
}

}  // namespace troupe
