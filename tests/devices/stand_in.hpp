#pragma once

#include <cstddef>

// A stand-in for a GPU: two libtorch devices, `privateuseone:0` and `privateuseone:1`. They compute
// real numbers, and are as strict as CUDA: an operation that mixes devices fails.

namespace troupe::test {

/// The calling thread's copies that would make the host wait for a GPU: any from the device, and any to
/// it that is blocking or not from pinned memory.
size_t host_waits();

/// Whether a CPU tensor in an operation with a stand-in's is refused.
bool stray_tensor_is_refused();

}  // namespace troupe::test
