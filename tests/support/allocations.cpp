// Counts each thread's allocations, and the bytes that the process holds.

#include <cstdlib>
#include <new>

#include <malloc.h>

namespace {

thread_local size_t count = 0;

}  // namespace

#ifdef __SANITIZE_ADDRESS__

// The sanitizer has its own allocator, which must see every call.
extern "C" size_t __sanitizer_get_current_allocated_bytes();
extern "C" int __sanitizer_install_malloc_and_free_hooks(void (*)(const volatile void*, size_t),
                                                         void (*)(const volatile void*));

const int hooked = __sanitizer_install_malloc_and_free_hooks([](const volatile void*, size_t) { ++count; },
                                                             [](const volatile void*) {});

#else

namespace {

void* counted(void* memory) {
  ++count;
  if (!memory) throw std::bad_alloc();
  return memory;
}

}  // namespace

void* operator new(size_t size) {
  return counted(std::malloc(size));
}
void* operator new(size_t size, std::align_val_t alignment) {
  const auto unit = static_cast<size_t>(alignment);
  return counted(std::aligned_alloc(unit, (size + unit - 1) / unit * unit));
}
void operator delete(void* memory) noexcept {
  std::free(memory);
}
void operator delete(void* memory, size_t /*size*/) noexcept {
  std::free(memory);
}
void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept {
  std::free(memory);
}

#endif

namespace troupe::test {

size_t allocations() {
  return count;
}

size_t heap_bytes() {
#ifdef __SANITIZE_ADDRESS__
  return __sanitizer_get_current_allocated_bytes();
#else
  const auto usage = mallinfo2();
  return usage.uordblks + usage.hblkhd;
#endif
}

}  // namespace troupe::test
