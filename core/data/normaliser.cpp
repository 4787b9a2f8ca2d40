#include "core/data/normaliser.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/support/error.hpp"

namespace troupe {
namespace {

/// Until there are this many, no reading joins the bulk, from which it could not be taken back.
constexpr size_t settling_rows = 1024;
constexpr double ordinary_share = 0.98;
constexpr double outlier_factor = 100;
constexpr double bulk_share = 0.75;
constexpr double bulk_factor = 10;
/// A saved pool: its number's index, key, count, mean and squares.
constexpr size_t pool_columns = 5;
constexpr size_t most_pools = 513;

/// For each of a vector's numbers: how many readings lie within a radius of its centre, and the sum and the
/// squares of them all. Those are taken about the centre, so that a large mean costs no precision.
struct Bulks {
  explicit Bulks(size_t size) : centres(size), radii(size), counts(size), sums(size), squares(size) {}

  void add(std::span<const float> rows) {
    for (size_t at = 0; at < rows.size(); at += centres.size())
      add_row(&rows[at], counts.data(), sums.data(), squares.data());
  }

  void add_row(const float* __restrict row, double* __restrict count, double* __restrict sum,
               double* __restrict square) const {
    const double* __restrict centre = centres.data(), * __restrict radius = radii.data();
    for (size_t i = 0, size = centres.size(); i < size; ++i) {
      const double distance = row[i] - centre[i];
      count[i] += std::abs(distance) <= radius[i] ? 1.0 : 0.0;
      sum[i] += distance;
      square[i] += distance * distance;
    }
  }

  std::vector<double> centres, radii, counts, sums, squares;
};

}  // namespace

void Normaliser::Pool::merge(const Pool& other) {
  if (other.count == 0) return;
  const double share = other.count / (count + other.count);
  const double distance = other.mean - mean;
  mean += distance * share;
  squares += other.squares + distance * distance * count * share;
  count += other.count;
}

double Normaliser::Pool::distance_from(double centre) const {
  return count > 0 ? std::abs(mean - centre) + std::sqrt(squares / count) : 0;
}

void Normaliser::Number::add_apart(float value) {
  const auto key = static_cast<double>(std::bit_cast<uint32_t>(value) >> 23);
  auto pool = std::ranges::find(pools, key, &Pool::key);
  if (pool == pools.end()) pool = pools.insert(pool, {.key = key});
  pool->merge({.count = 1, .mean = value});
}

void Normaliser::Number::estimate(bool settled) {
  // The pool with which a share of the readings is reached.
  const auto quantile = [](std::span<const Pool> sorted, double share) {
    double total = 0;
    for (const Pool& pool : sorted) total += pool.count;
    double left = share * total;
    return *std::ranges::find_if(sorted, [&](const Pool& pool) { return (left -= pool.count) <= 0; });
  };
  std::vector<Pool> sorted = pools;
  std::ranges::stable_sort(sorted, {}, &Pool::mean);
  const double median = quantile(sorted, 0.5).mean;
  const auto distance = [median](const Pool& pool) { return pool.distance_from(median); };
  std::ranges::stable_sort(sorted, {}, distance);

  // A number that is nearly always the same is judged by the readings that differ.
  const std::span<const Pool> differing(std::ranges::upper_bound(sorted, 0.0, {}, distance), sorted.end());
  const double fence = differing.empty() ? 0 : outlier_factor * distance(quantile(differing, ordinary_share));
  ordinary = {};
  farthest.reset();
  for (const Pool& pool : sorted) {
    if (distance(pool) <= fence) {
      ordinary.merge(pool);
    } else {
      farthest = pool;
    }
  }

  centre = median;
  radius = settled ? bulk_factor * distance(quantile(sorted, bulk_share)) : -1;
}

Normaliser::Normaliser(const Moments& moments, const Batch& pools)
    : numbers_(moments.size()), count_(moments.count()), epsilon_(moments.epsilon()) {
  for (size_t i = 0; i < size() && pools.empty(); ++i)
    numbers_[i].pools[0].merge({0, count_, moments.mean(i), moments.variance(i) * count_});
  const auto saved = pools.empty() ? std::span<const double>() : pools.view<double>("pools");
  if (saved.size() % pool_columns != 0 ||
      !std::ranges::all_of(saved, [](double x) { return std::isfinite(x); }))
    fail("the normaliser's saved pools are not rows of {} finite numbers", pool_columns);
  for (size_t at = 0; at < saved.size(); at += pool_columns) {
    const Pool pool{saved[at + 1], saved[at + 2], saved[at + 3], saved[at + 4]};
    if (saved[at] < 0 || saved[at] >= static_cast<double>(size()) || pool.count < 0 || pool.squares < 0)
      fail("the normaliser has a saved pool that fits none of its {} numbers", size());
    std::vector<Pool>& own = numbers_[static_cast<size_t>(saved[at])].pools;
    (pool.key < 0 ? own[0] : own.emplace_back()) = pool;
    if (own.size() > most_pools) fail("the normaliser has over {} saved pools for one number", most_pools);
  }
  for (Number& number : numbers_) number.estimate(count_ >= settling_rows);
}

void Normaliser::pool_entities(std::span<const SetLeaf> sets) {
  for (const SetLeaf& set : sets) {
    for (size_t i = 0; i < set.limit * set.entity_size; ++i) {
      Number& number = numbers_.at(set.first + 1 + i);
      if (i < set.entity_size) {
        number.set = set;
      } else {
        (number = {}).follows = set.first + 1 + i % set.entity_size;
      }
    }
  }
}

void Normaliser::add(std::span<const float> rows) {
  if (size() == 0 ? !rows.empty() : rows.size() % size() != 0)
    fail("{} readings are not rows for a normaliser of {} numbers", rows.size(), size());
  for (size_t at = 0; at < rows.size(); at += settling_rows * size())
    add_some(rows.subspan(at, std::min(settling_rows * size(), rows.size() - at)));
}

void Normaliser::add_some(std::span<const float> rows) {
  const size_t count = rows.size() / size();
  count_ += static_cast<double>(count);
  const bool settled = count_ >= settling_rows;
  Bulks bulks(size());
  std::ranges::transform(numbers_, bulks.centres.begin(), &Number::centre);
  std::ranges::transform(numbers_, bulks.radii.begin(), &Number::radius);
  bulks.add(rows);
  for (size_t i = 0; i < size(); ++i) {
    Number& number = numbers_[i];
    if (number.follows) continue;
    // Most numbers have no reading outside the bulk.
    const bool is_done = !number.set && bulks.counts[i] == static_cast<double>(count);
    double near = is_done ? bulks.counts[i] : 0, sum = is_done ? bulks.sums[i] : 0;
    double squares = is_done ? bulks.squares[i] : 0;
    const auto take = [&](float reading) {
      if (const double distance = reading - number.centre; std::abs(distance) <= number.radius) {
        near += 1, sum += distance, squares += distance * distance;
      } else {
        number.add_apart(reading);
      }
    };
    for (size_t at = i; !is_done && !number.set && at < rows.size(); at += size()) take(rows[at]);
    for (size_t row = 0; number.set && row < rows.size(); row += size()) {
      const auto entities = std::min(static_cast<size_t>(rows[row + number.set->first]), number.set->limit);
      for (size_t k = 0; k < entities; ++k) take(rows[row + i + k * number.set->entity_size]);
    }
    std::vector<Pool>& pools = number.pools;
    if (near > 0)
      pools[0].merge({0, near, number.centre + sum / near, std::max(squares - sum * sum / near, 0.0)});
    // What was pooled apart before the bulk was known, or before that moved, joins it.
    const auto joins = [&](const Pool& pool) {
      return pool.distance_from(number.centre) <= number.radius && (pools[0].merge(pool), true);
    };
    pools.erase(std::remove_if(pools.begin() + 1, pools.end(), joins), pools.end());
    number.estimate(settled);
  }
}

Moments Normaliser::moments() const {
  std::vector<double> mean(size()), squares(size());
  for (size_t i = 0; i < size(); ++i) {
    const Pool& pool = numbers_[numbers_[i].follows.value_or(i)].ordinary;
    mean[i] = pool.mean;
    squares[i] = pool.count > 0 ? pool.squares * (count_ / pool.count) : 0;
  }
  return {count_, std::move(mean), std::move(squares), epsilon_};
}

std::optional<Normaliser::Outlier> Normaliser::farthest_outlier() const {
  std::optional<Outlier> found;
  for (size_t i = 0; i < size(); ++i) {
    const std::optional<Pool>& farthest = numbers_[i].farthest;
    const Pool& ordinary = numbers_[i].ordinary;
    if (!farthest || ordinary.squares == 0) continue;
    const double deviations =
        std::abs(farthest->mean - ordinary.mean) / ordinary.distance_from(ordinary.mean);
    if (!found || deviations > found->deviations) found = {i, farthest->mean, deviations};
  }
  return found;
}

Batch Normaliser::pools() const {
  std::vector<double> rows;
  for (size_t i = 0; i < size(); ++i) {
    for (const Pool& pool : numbers_[i].pools) {
      if (pool.count > 0)
        rows.insert(rows.end(), {static_cast<double>(i), pool.key, pool.count, pool.mean, pool.squares});
    }
  }
  Batch saved;
  if (!rows.empty()) saved.add("pools", Array::of(rows));
  return saved;
}

}  // namespace troupe
