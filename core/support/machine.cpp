#include "core/support/machine.hpp"

#include <charconv>
#include <cmath>
#include <cstdlib>
#include <fstream>

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include "core/support/error.hpp"
#include "core/support/text.hpp"

namespace troupe {
namespace {

void tighten(std::optional<double>& limit, double value) {
  if (value > 0) limit = std::min(limit.value_or(value), value);
}

/// 0 where the file is missing or says `max`.
double number_in(const fs::path& file) {
  double number = 0;
  return std::ifstream(file) >> number ? number : 0;
}

void read_group(const fs::path& group, ContainerLimits& limits) {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    quota = number_in(group / "cpu.cfs_quota_us");
    period = number_in(group / "cpu.cfs_period_us");
  }
  if (period > 0) tighten(limits.cpus, quota / period);
  tighten(limits.memory, number_in(group / "memory.max"));
  tighten(limits.memory, number_in(group / "memory.limit_in_bytes"));
}

/// 0 unless the variable holds a number.
size_t count_in(const char* variable) {
  const char* value = std::getenv(variable);
  const std::string_view text = value ? value : "";
  size_t count = 0;
  return std::from_chars(text.begin(), text.end(), count).ptr == text.end() ? count : 0;
}

int64_t count_entries(const char* folder) {
  std::error_code missing;
  return std::distance(fs::directory_iterator(folder, missing), fs::directory_iterator());
}

}  // namespace

ContainerLimits ContainerLimits::read(const fs::path& root) {
  ContainerLimits limits;
  std::ifstream groups(root / "proc/self/cgroup");
  // Each line is `ID:CONTROLLERS:PATH`. In a container, the mount may begin part of the way down that path.
  for (std::string id, controllers, path; std::getline(groups, id, ':') &&
                                          std::getline(groups, controllers, ':') &&
                                          std::getline(groups, path);) {
    fs::path group = root / "sys/fs/cgroup" / controllers;
    read_group(group, limits);
    for (const fs::path& part : fs::path(path).relative_path()) read_group(group /= part, limits);
  }
  return limits;
}

double memory_limit() {
  const double physical =
      static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
  return std::min(physical, ContainerLimits::read().memory.value_or(physical));
}

double available_memory() {
  std::ifstream lines("/proc/meminfo");
  for (std::string word; lines >> word;) {
    if (double kilobytes = 0; word == "MemAvailable:" && lines >> kilobytes)
      return std::min(1024 * kilobytes, memory_limit());
  }
  return memory_limit();
}

size_t cpu_limit() {
  if (const char* given = std::getenv("TROUPE_CORES"); given && *given) {
    const size_t count = count_in("TROUPE_CORES");
    if (count == 0 || count > 4096)
      fail<UsageError>("TROUPE_CORES must be a whole number from 1 to 4096, not {}", in_quotes(given));
    return count;
  }
  cpu_set_t allowed;
  const auto cores = static_cast<double>(sched_getaffinity(0, sizeof allowed, &allowed) == 0
                                             ? CPU_COUNT(&allowed)
                                             : sysconf(_SC_NPROCESSORS_ONLN));
  std::optional<double> limit = ContainerLimits::read().cpus;
  tighten(limit, cores);
  for (const char* variable : {"SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE"})
    tighten(limit, static_cast<double>(count_in(variable)));
  return static_cast<size_t>(std::ceil(limit.value_or(1)));
}

void raise_descriptor_limit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  // Some programs that are started from here go through every number below the limit.
  limit.rlim_cur = std::max(limit.rlim_cur, std::min<rlim_t>(limit.rlim_max, 1 << 16));
  setrlimit(RLIMIT_NOFILE, &limit);
}

bool leaves_descriptors(int descriptor, size_t wanted) {
  // The system hands out the lowest number that is free.
  const auto limit = static_cast<size_t>(sysconf(_SC_OPEN_MAX));
  return static_cast<size_t>(descriptor) + std::min(wanted, limit / 4) < limit;
}

ProcessUsage ProcessUsage::read() {
  double pages = 0;
  double resident = 0;
  std::ifstream("/proc/self/statm") >> pages >> resident;
  return {resident * static_cast<double>(sysconf(_SC_PAGESIZE)), count_entries("/proc/self/task"),
          count_entries("/proc/self/fd")};
}

}  // namespace troupe
