#pragma once

#include <cstdint>
#include <string>

// What a host program might do with libtorch. Its CHECK macro collides with doctest's, so tests reach
// it only through these.
//
// The model `test:stateful` is registered here too. It leaves its input in a member and reads it back
// later, and its metric `mixed_up` is 1 for a row that came back from another call.

namespace troupe::test {

void seed_torch(uint64_t seed);
float draw_from_torch();

/// Those of libtorch's switches for CUDA that are on.
std::string torch_switches();

}  // namespace troupe::test
