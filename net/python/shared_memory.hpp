#pragma once

#include <cerrno>
#include <span>
#include <system_error>

#include <sys/mman.h>
#include <unistd.h>

#include "core/support/error.hpp"
#include "core/support/process.hpp"

namespace troupe::net {

/// Memory that a child process sizes, and both write. It has no name, so nothing is left behind
/// and a container's small `/dev/shm` does not limit it.
class SharedMemory {
 public:
  SharedMemory() : file_(::memfd_create("troupe", MFD_CLOEXEC)) {}
  ~SharedMemory() { unmap(); }
  SharedMemory(const SharedMemory&) = delete;
  SharedMemory& operator=(const SharedMemory&) = delete;

  int descriptor() const { return file_.get(); }

  /// Once the child has given it this size.
  void map(size_t size) {
    if (::lseek(file_.get(), 0, SEEK_END) != static_cast<off_t>(size))
      fail("the bridge's memory has the wrong size");
    void* start = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file_.get(), 0);
    if (start == MAP_FAILED)
      fail("cannot map the bridge's memory: {}", std::generic_category().message(errno));
    unmap();
    bytes_ = {static_cast<std::byte*>(start), size};
  }

  std::span<std::byte> bytes() const { return bytes_; }

 private:
  void unmap() {
    if (!bytes_.empty()) ::munmap(bytes_.data(), bytes_.size());
  }

  Descriptor file_;
  std::span<std::byte> bytes_;
};

}  // namespace troupe::net
