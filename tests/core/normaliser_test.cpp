#include "core/data/normaliser.hpp"

#include "core/data/reward_sizes.hpp"
#include "tests/support/harness.hpp"

namespace troupe::test {
namespace {

Floats normal_readings(size_t count, double mean, double deviation, uint64_t seed = 1) {
  Rng rng(seed);
  Floats readings(count);
  for (float& reading : readings) reading = static_cast<float>(mean + deviation * rng.normal());
  return readings;
}

/// Of one number, whose readings come eight at a time.
Normaliser counted(const Floats& readings, Normaliser normaliser = Normaliser(1)) {
  for (size_t at = 0; at < readings.size(); at += 8)
    normaliser.add(std::span(readings).subspan(at, std::min<size_t>(8, readings.size() - at)));
  return normaliser;
}

TEST_CASE("ordinary readings have their plain moments, in any units and with a drift") {
  for (const auto& [mean, deviation] : {std::pair(0.0, 1.0), {1e-17, 1e-20}, {-1e10, 1e7}}) {
    Floats readings = normal_readings(3000, mean, deviation);
    for (const float later : normal_readings(1000, mean + 40 * deviation, deviation))
      readings.push_back(later);
    Moments plain(1);
    for (const float reading : readings) plain.add(&reading);
    const Moments found = counted(readings).moments();
    CHECK(found.count() == 4000);
    CHECK(std::abs(found.mean(0) - plain.mean(0)) < 1e-6 * deviation);
    CHECK(found.scale(0) * std::sqrt(plain.variance(0)) == doctest::Approx(1));
  }
}

TEST_CASE("a set's entities share their moments, and its empty places do not count") {
  Normaliser normaliser(5);
  const std::array sets{SetLeaf{.first = 1, .entity_size = 1, .limit = 3}};
  normaliser.pool_entities(sets);
  normaliser.add(Floats{7, 2, 1, 3, 50, 9, 1, 5, 50, 50, 8, 0, 50, 50, 50});
  Normaliser restored(normaliser.moments(), normaliser.pools());
  restored.pool_entities(sets);
  for (const Moments& moments : {normaliser.moments(), restored.moments()}) {
    CHECK(moments.mean(0) == doctest::Approx(8));
    for (const size_t place : {2, 3, 4}) {
      CHECK(moments.mean(place) == doctest::Approx(3));
      CHECK(moments.variance(place) == doctest::Approx(8.0 / 3));
    }
  }
}

TEST_CASE("outliers are left out, whenever they come") {
  for (const size_t first : {0, 500, 1020, 2900}) {
    Floats readings = normal_readings(3000, 1e5, 200);
    std::fill_n(&readings[first], 15, -3e38F);
    readings[1500] = 0;
    const Normaliser normaliser = counted(readings);
    CHECK(normaliser.moments().mean(0) == doctest::Approx(1e5).epsilon(1e-3));
    CHECK(1 / normaliser.moments().scale(0) == doctest::Approx(200).epsilon(0.05));
    CHECK(normaliser.farthest_outlier().value_or(Normaliser::Outlier()).value == -3e38F);
  }
}

TEST_CASE("a rare reading of a number that is otherwise constant is no outlier") {
  Floats readings(5000, 0);
  CHECK(counted(readings).moments().scale(0) == 0);
  readings[4000] = 3;
  CHECK(counted(readings).moments().variance(0) == doctest::Approx(9.0 / 5000).epsilon(1e-3));
}

TEST_CASE("what keeps recurring stops being an outlier") {
  const Normaliser resting = counted(normal_readings(2000, 0, 1e-6));
  const Normaliser touched = counted(normal_readings(10, 0, 1), resting);
  CHECK(touched.moments().variance(0) < 2e-12);
  CHECK(counted(normal_readings(100, 0, 1), touched).moments().variance(0) > 0.03);
}

TEST_CASE("a restored normaliser goes on bit for bit") {
  for (const size_t before : {100, 2000}) {
    Floats readings = normal_readings(before, 5, 2);
    readings[7] = 1e9;
    const Normaliser first = counted(readings);
    const Normaliser restored(Moments(first.moments().state()), first.pools());
    const Floats more = normal_readings(2000, 9, 3, 2);
    CHECK(counted(more, restored).moments().state() == counted(more, first).moments().state());
  }
}

TEST_CASE("the unit of rewards is the root mean square of those that are not 0") {
  RewardSizes sizes;
  CHECK(sizes.summary().unit == 0);
  sizes.add(Floats{0, 0, 3e-4F, 0, -4e-4F});
  CHECK(sizes.summary().unit * 1e4 == doctest::Approx(std::sqrt(12.5)));
  CHECK(RewardSizes(sizes.state()).summary().unit == sizes.summary().unit);
}

TEST_CASE("a large reward is an outlier only while it is out of all proportion to how often it comes") {
  const auto after = [](float large, size_t times) {
    RewardSizes sizes;
    sizes.add(Floats(5000, -0.01F));
    sizes.add(Floats(times, large));
    return sizes.summary();
  };
  CHECK(after(50, 1).limit == INFINITY);
  CHECK(after(1000, 1).limit == doctest::Approx(0.1));
  CHECK(after(1000, 1).unit == doctest::Approx(0.01));
  CHECK(after(1000, 4).limit == INFINITY);
  CHECK(after(-1e9, 50).largest_outlier == 1e9);
}

}  // namespace
}  // namespace troupe::test
