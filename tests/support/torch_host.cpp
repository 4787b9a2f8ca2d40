#include "tests/support/torch_host.hpp"

#include <ATen/Context.h>
#include <ATen/ops/rand.h>

namespace troupe::test {

void seed_torch(uint64_t seed) {
  at::manual_seed(seed);
}

float draw_from_torch() {
  return at::rand({1}).item<float>();
}

}  // namespace troupe::test
