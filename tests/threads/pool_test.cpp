#include <array>
#include <fstream>
#include <latch>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include <doctest/doctest.h>
#include <unistd.h>

#include "core/support/machine.hpp"
#include "core/support/stopwatch.hpp"
#include "core/support/thread_pool.hpp"

namespace troupe::test {
namespace {

TEST_CASE(
    "a pool runs each task once, on no more threads than were asked for, however jobs follow each other") {
  ThreadPool pool(9);
  std::array<size_t, 9> by_thread{};
  size_t expected = 0;
  for (size_t job = 0; job < 5000; ++job) {
    const size_t tasks = job * 7 % 40, threads = job % 11 + 1;
    std::vector<size_t> calls(tasks), thread_of(tasks);
    pool.run(tasks, threads, [&](size_t index, size_t thread) {
      ++calls[index];
      ++by_thread.at(thread_of[index] = thread);
    });
    REQUIRE(std::ranges::all_of(calls, [](size_t count) { return count == 1; }));
    REQUIRE(std::ranges::all_of(thread_of, [&](size_t thread) { return thread < threads; }));
    expected += tasks;
  }
  for (const size_t count : by_thread) expected -= count;
  CHECK(expected == 0);
}

TEST_CASE("its tasks run at once, and what the first of them throws is passed on") {
  ThreadPool pool(7);
  for (size_t first = 0; first < 7; ++first) {
    std::latch all_begun(7);
    const auto task = [&](size_t index, size_t /*thread*/) {
      all_begun.arrive_and_wait();
      if (index >= first) throw std::runtime_error(std::to_string(index));
    };
    CHECK_THROWS_WITH(pool.run(7, 7, task), std::to_string(first).c_str());
  }
  pool.run(7, 7, [](size_t /*index*/, size_t /*thread*/) {});
}

TEST_CASE("a thread that is held up leaves the rest of its tasks to the others") {
  ThreadPool pool(2);
  for (const size_t slow : {0, 1}) {
    std::latch others_done(9);
    size_t waited = 0;
    pool.run(10, 2, [&](size_t index, size_t /*thread*/) {
      if (index != slow) return others_done.count_down();
      others_done.wait();
      ++waited;
    });
    CHECK(waited == 1);
  }
}

TEST_CASE("threads start when there is work for them, and sleep when there is none") {
  // The sanitizer starts a thread of its own with the first.
  std::thread([] {}).join();
  ThreadPool pool(64, 100);
  CHECK(pool.threads_for(199) == 1);
  CHECK(pool.threads_for(300) == 3);
  CHECK(pool.threads_for(1'000'000) == 64);
  const int64_t before = ProcessUsage::read().threads;
  std::latch begun(3);
  std::array<pid_t, 3> ids{};
  pool.run(3, 3, [&](size_t /*index*/, size_t thread) {
    ids.at(thread) = gettid();
    begun.arrive_and_wait();
  });
  CHECK(ProcessUsage::read().threads <= before + 2);

  const auto sleeps = [](pid_t id) {
    std::string number, name, state;
    std::ifstream("/proc/self/task/" + std::to_string(id) + "/stat") >> number >> name >> state;
    return state == "S";
  };
  bool both_sleep = false;
  for (const Stopwatch waited; !both_sleep && waited.seconds() < 20;)
    both_sleep = sleeps(ids[1]) && sleeps(ids[2]);
  CHECK(both_sleep);
}

}  // namespace
}  // namespace troupe::test
