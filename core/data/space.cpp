#include "core/data/space.hpp"

#include <cmath>
#include <functional>
#include <numeric>

#include "core/support/error.hpp"

namespace troupe {

Space Space::box(std::vector<float> low, std::vector<float> high) {
  if (low.empty() || low.size() != high.size()) {
    fail("a Box needs as many lower bounds as upper ones, and got {} and {}", low.size(), high.size());
  }
  for (size_t i = 0; i < low.size(); ++i) {
    if (!(low[i] <= high[i])) fail("bounds {} of a Box run from {} to {}", i, low[i], high[i]);
  }
  Space space;
  space.choices_.resize(low.size());
  space.low_ = std::move(low);
  space.high_ = std::move(high);
  return space;
}

Space Space::discrete(size_t choices) {
  constexpr size_t exact_in_a_float = size_t{1} << 24;
  if (choices < 1 || choices > exact_in_a_float) {
    fail("a Discrete space has from 1 to {} choices, not {}", exact_in_a_float, choices);
  }
  Space space = box({0}, {static_cast<float>(choices - 1)});
  space.kind_ = Kind::discrete;
  space.choices_ = {choices};
  return space;
}

size_t Space::total_choices() const {
  return std::accumulate(choices_.begin(), choices_.end(), size_t{0});
}

bool Space::leaves_a_choice(std::span<const uint8_t> mask) const {
  for (const size_t choices : choices_) {
    if (std::ranges::none_of(mask.first(choices), std::identity())) return false;
    mask = mask.subspan(choices);
  }
  return true;
}

std::string Space::objection(std::span<const float> value) const {
  if (value.size() != size())
    return fmt::format("has {} numbers where {} has {}", value.size(), describe(), size());
  for (size_t i = 0; i < size(); ++i) {
    const float x = value[i];
    if (!std::isfinite(x)) return fmt::format("has {} at index {}", std::isnan(x) ? NAN : x, i);
    if (x < low_[i] || x > high_[i])
      return fmt::format("has {} at index {}, outside [{}, {}]", x, i, low_[i], high_[i]);
    if (choices_[i] > 0 && x != std::floor(x))
      return fmt::format("has {} at index {}, not a whole number", x, i);
  }
  return {};
}

std::string Space::describe() const {
  return kind_ == Kind::box ? fmt::format("Box({})", size()) : fmt::format("Discrete({})", choices_[0]);
}

}  // namespace troupe
