#pragma once

#include <cstddef>
#include <string>

// A stand-in for a GPU: two libtorch devices, `privateuseone:0` and `privateuseone:1`. They compute
// real numbers, and are as strict as CUDA: an operation that mixes devices fails, and a copy to the host is
// not there until it has been waited for.

namespace troupe::test {

/// The stand-in's name; or `TROUPE_TEST_DEVICE`, such as `cuda`, with which there is no stand-in.
std::string test_device();

/// How often the host would have waited for a GPU: at a copy that is blocking or not of pinned memory, and
/// when it synchronises with work outstanding.
size_t host_waits();
size_t uploaded_bytes();

/// Whether a CPU tensor in an operation with a stand-in's is refused.
bool stray_tensor_is_refused();

}  // namespace troupe::test
