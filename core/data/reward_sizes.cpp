#include "core/data/reward_sizes.hpp"

#include <algorithm>
#include <bit>
#include <limits>

#include "core/support/error.hpp"

namespace troupe {
namespace {

constexpr double largest_float = std::numeric_limits<float>::max();

bool is_size(double size) {
  return size > 0 && size <= largest_float;
}

}  // namespace

RewardSizes::RewardSizes(double unit) {
  constexpr double count = 1000;
  if (!is_size(unit)) fail("the saved unit of rewards is {}", unit);
  bin_of(static_cast<float>(unit)) = {count, count * unit * unit, unit};
}

RewardSizes::RewardSizes(const Batch& state) {
  if (state.empty()) return;
  const auto saved = state.view<double>("bins");
  for (size_t at = 0; at < saved.size(); at += 3) {
    const auto sound = [](double x) { return x > 0 && std::isfinite(x); };
    if (at + 3 > saved.size() || !sound(saved[at]) || !sound(saved[at + 1]) || !is_size(saved[at + 2]))
      fail("the saved sizes of rewards are not rows of three positive numbers");
    bin_of(static_cast<float>(saved[at + 2])) = {saved[at], saved[at + 1], saved[at + 2]};
  }
}

RewardSizes::Bin& RewardSizes::bin_of(float size) {
  return bins_[std::bit_cast<uint32_t>(size) >> 23 & 0xff];
}

void RewardSizes::add(std::span<const float> rewards) {
  // Rewards are often alike, so their bin stays in registers.
  Bin* place = bins_.data();
  Bin bin = *place;
  for (const float reward : rewards) {
    if (reward == 0) continue;
    if (Bin* own = &bin_of(reward); own != place) {
      *std::exchange(place, own) = bin;
      bin = *own;
    }
    const double size = std::abs(reward);
    bin = {bin.count + 1, bin.squares + size * size, std::max(bin.largest, size)};
  }
  *place = bin;
}

RewardSizes::Summary RewardSizes::summary(double tolerance) const {
  double total = 0;
  for (const Bin& bin : bins_) total += bin.count;
  if (total == 0) return {};
  double left = std::floor(0.95 * (total - 1)) + 1;
  const auto usual = std::ranges::find_if(bins_, [&](const Bin& bin) { return (left -= bin.count) < 0.5; });

  Summary summary;
  auto top = bins_.end() - 1;
  for (double above = 0; top > usual; --top) {
    above += top->count;
    if (top->count == 0) continue;
    if (top->largest <= tolerance * above * above * usual->largest) break;
    summary.largest_outlier = std::max(summary.largest_outlier, top->largest);
  }
  Bin ordinary;
  for (auto bin = bins_.begin(); bin <= top; ++bin)
    ordinary.count += bin->count, ordinary.squares += bin->squares;
  summary.unit = std::sqrt(ordinary.squares / ordinary.count);
  if (summary.largest_outlier > 0)
    summary.limit = static_cast<float>(std::min(10 * top->largest, largest_float));
  return summary;
}

Batch RewardSizes::state() const {
  std::vector<double> rows;
  for (const Bin& bin : bins_) {
    if (bin.count > 0) rows.insert(rows.end(), {bin.count, bin.squares, bin.largest});
  }
  Batch state;
  if (!rows.empty()) state.add("bins", Array::of(rows));
  return state;
}

}  // namespace troupe
