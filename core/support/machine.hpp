#pragma once

#include <optional>

#include "core/support/files.hpp"

namespace troupe {

/// The tightest limits of this process's control group and of those above it, under version 1 or 2.
struct ContainerLimits {
  std::optional<double> cpus;
  std::optional<double> memory;  ///< In bytes.

  /// `root` stands for `/`.
  static ContainerLimits read(const fs::path& root = "/");
};

/// The machine's memory in bytes, or its container's limit where that is lower.
double memory_limit();

/// The same, less what other programs have.
double available_memory();

/// The cores that this process may run on, or where they are fewer, its container's quota, rounded up, or its
/// Slurm task's. `TROUPE_CORES` takes their place. Throws `UsageError` if that is no count.
size_t cpu_limit();

/// As far as this process may. The usual 1,024 would end at a few hundred nodes or Python workers.
void raise_descriptor_limit();

/// Whether a descriptor that was just opened leaves the process this many more, or a quarter of all if that
/// is fewer.
bool leaves_descriptors(int descriptor, size_t wanted);

/// What this process holds now.
struct ProcessUsage {
  double memory = 0;  ///< Resident, in bytes.
  int64_t threads = 0;
  int64_t descriptors = 0;

  static ProcessUsage read();
  auto fields() { return std::tie(memory, threads, descriptors); }
};

}  // namespace troupe
