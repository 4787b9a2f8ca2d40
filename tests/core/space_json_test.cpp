#include "core/data/space_json.hpp"

#include <nlohmann/json.hpp>

#include "core/envs/spec_json.hpp"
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

std::string agent_seeing(const std::string& observation) {
  return R"({"name":"a","masked":false,"action":{"kind":"discrete","n":2},"observation":)" + observation +
         "}";
}

std::string refusal(const std::string& observation) {
  return error_of([&] { env_spec_from_json(R"({"agents":[)" + agent_seeing(observation) + "]}"); });
}

std::string nested(std::string space, int depth) {
  for (int i = 0; i < depth; ++i) space.insert(0, R"({"kind":"tuple","parts":[)").append("]}");
  return space;
}

TEST_CASE("a space past the limits is refused before its memory is taken") {
  const std::string small = R"({"kind":"box","size":1})";
  CHECK(refusal(nested(small, 16)) == "nothing was thrown");
  CHECK_HAS(refusal(nested(small, 17)), "deeper than the limit of 16");
  CHECK_HAS(refusal(R"({"kind":"box","size":16777217})"), "from 1 to 16777216");
  CHECK_HAS(refusal(R"({"kind":"image","shape":[2,4096,4096]})"), "more than 16777216 numbers");
  CHECK_HAS(refusal(nested(R"({"kind":"box","size":16777216})", 4)), "the limit of 67108864 numbers");
  CHECK_HAS(refusal(R"({"kind":"box","low":1e300,"size":1})"), "holds no finite number");
  std::string agents;
  for (int i = 0; i < 65'536; ++i) agents += "0,";
  CHECK_HAS(error_of([&] { env_spec_from_json(R"({"agents":[)" + agents + "0]}"); }),
            "more agents than the limit of 65536");
  CHECK_HAS(error_of([] { env_spec_from_json(R"({"agents":[],"time_limit":1e300})"); }),
            "\"time_limit\" must be a whole number");
}

TEST_CASE("a bound is neither followed nor repeated unless it is a number") {
  const auto box = [](const std::string& low) {
    return R"({"kind":"box","size":16777216,"low":)" + low + "}";
  };
  CHECK_HAS(refusal(box(std::string(500'000, '[') + std::string(500'000, ']'))), "nests deeper");
  CHECK_HAS(refusal(box(in_quotes(std::string(100'000, 'a')))), "\"low\" must hold numbers");
}

}  // namespace
}  // namespace troupe::test
