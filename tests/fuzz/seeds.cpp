// Runs every target on its seeds, without libFuzzer. So the tests notice a target that could not start.

#include <fmt/format.h>

#include "tests/fuzz/target.hpp"

int main() {
  using namespace troupe::fuzz;
  for (const auto& [name, target] : all_targets()) {
    fmt::print(stderr, "{}\n", name);
    accepted_seeds(target);
  }
}
