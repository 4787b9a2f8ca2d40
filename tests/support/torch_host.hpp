#pragma once

#include <cstdint>

// What a host program might do with libtorch. Its CHECK macro collides with doctest's, so tests reach
// it only through these.

namespace troupe::test {

void seed_torch(uint64_t seed);
float draw_from_torch();

}  // namespace troupe::test
