// Starts and stops a trainer 100 times, and fails if a thread or descriptor is left behind.
// AddressSanitizer fails it if any memory is.

#include <iostream>
#include <thread>

#include <troupe/actors.hpp>
#include <troupe/trainer.hpp>
#include <unistd.h>

extern "C" size_t __sanitizer_get_current_allocated_bytes();  // NOLINT(bugprone-reserved-identifier)

/// On some processors libtorch's OpenMP runtime keeps one block until the process ends.
extern "C" const char* __lsan_default_suppressions() {  // NOLINT(bugprone-reserved-identifier)
  return "leak:___kmp_allocate";
}

namespace {

using namespace troupe;

void cycle(size_t number, caf::actor_system& host, const fs::path& folder) {
  const std::array<std::vector<std::string>, 5> kinds{{
      {"algorithm.name=ppo", "evaluation.episodes=1"},
      {"algorithm.name=apex", "algorithm.warmup_steps=100"},
      {"algorithm.name=a3c"},
      {"algorithm.name=a2c", "model.backend=torch"},
      {"algorithm.name=impala", "env.id=host", "env.observation={kind='box',size=1}",
       "env.action={kind='discrete',n=2}"},
  }};
  const auto spec =
      RunSpec::parse("env.id = 'CartPole-v1'\nreport.every_env_steps = 1", kinds[number % kinds.size()]);
  Trainer trainer(spec, {.folder = folder,
                         .system = number % 4 == 1 ? &host : nullptr,
                         .threads = number % 4 == 2 ? size_t{2} : 0});
  std::optional<Driver> driver;
  if (spec->config().env.is_external()) driver.emplace(trainer);
  // Some are stopped before they have even begun.
  while (number % 7 != 0 && !(trainer.latest()["updates"] > 0) && !trainer.wait_for(driver ? 0 : 0.001)) {
    if (driver) driver->observe(0, {std::array{1.0F}}), driver->act();
  }
  const Result result = trainer.stop(120).value();
  if (result.stopped_by != "signal") fail("cycle {} ended with {}", number, result.to_json());
  fs::remove_all(folder);
}

/// Threads that have been told to end are not waited for by CAF.
ProcessUsage settled(int64_t most_threads) {
  const Stopwatch waited;
  while (ProcessUsage::read().threads > most_threads && waited.seconds() < 60)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  return ProcessUsage::read();
}

}  // namespace

int main() try {
  const fs::path folder = fs::temp_directory_path() / fmt::format("troupe-cycles-{}", ::getpid());
  const ProcessUsage before = ProcessUsage::read();
  size_t warm_bytes = 0;
  for (size_t first = 0; first < 100; first += 20) {
    if (first == 20) warm_bytes = __sanitizer_get_current_allocated_bytes();
    caf::actor_system_config settings;
    configure_scheduler(settings);
    caf::actor_system host(settings);
    for (size_t number = first; number < first + 20; ++number) cycle(number, host, folder);
  }
  const ProcessUsage after = settled(before.threads);
  const size_t bytes = __sanitizer_get_current_allocated_bytes();
  std::cout << fmt::format(
      "threads: {} and then {}; descriptors: {} and then {}; heap bytes: {} after 20 cycles and {} after "
      "100\n",
      before.threads, after.threads, before.descriptors, after.descriptors, warm_bytes, bytes);
  return after.threads == before.threads && after.descriptors == before.descriptors &&
                 bytes < warm_bytes + 100'000
             ? 0
             : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
