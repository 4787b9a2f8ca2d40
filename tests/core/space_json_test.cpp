#include "core/data/space_json.hpp"

#include <nlohmann/json.hpp>

#include "tests/support/harness.hpp"

namespace troupe::test {
namespace {

Floats read(const char* text) {
  const Space space = Space::dict(
      {{"z", Space::multi_binary(2)}, {"a", Space::tuple({Space::discrete(3), Space::box({0, 0}, {9, 9})})}});
  const Array value = value_from_json(nlohmann::json::parse(text), space, "obs");
  return {value.view<float>().begin(), value.view<float>().end()};
}

TEST_CASE("a nested value is read in the space's order, and an error names the part") {
  CHECK(read(R"({"a": [2, [4, 5]], "z": [true, 0]})") == Floats{1, 0, 2, 4, 5});
  CHECK(read("[1, 0, 2, 4, 5]") == Floats{1, 0, 2, 4, 5});
  CHECK(error_of([] { read(R"({"a": [2, [4, 5]]})"); }) == R"("obs" has no "z")");
  CHECK(error_of([] { read(R"({"a": [2, [4]], "z": [1, 0]})"); }) ==
        R"("obs.a.1" has 1 numbers, and the policy needs 2)");
}

}  // namespace
}  // namespace troupe::test
