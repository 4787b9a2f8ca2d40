#include "core/data/moments.hpp"

#include <cmath>

#include "core/support/error.hpp"

namespace troupe {

Moments::Moments(const Batch& state) : count_(state["count"].value<double>()) {
  const auto mean = state.view<double>("mean");
  const auto squares = state.view<double>("squares");
  if (mean.size() != squares.size())
    fail("saved moments have {} means and {} variances", mean.size(), squares.size());
  const auto finite = [](double x) { return std::isfinite(x); };
  const auto sound = [](double x) { return std::isfinite(x) && x >= 0; };
  if (!sound(count_) || !std::ranges::all_of(mean, finite) || !std::ranges::all_of(squares, sound))
    fail(
        "saved moments have a count or variance that is negative or not finite, or a mean that is not "
        "finite");
  mean_.assign(mean.begin(), mean.end());
  squares_.assign(squares.begin(), squares.end());
  if (const Array* epsilon = state.find("epsilon")) epsilon_ = epsilon->value<double>();
  if (!sound(epsilon_)) fail("saved moments have an epsilon that is negative or not finite");
}

float Moments::scale(size_t i) const {
  const double spread = variance(i) + epsilon_;
  return spread > 0 ? static_cast<float>(std::min(1 / std::sqrt(spread), 1e38)) : 0;
}

void Moments::merge(const Moments& other) {
  if (other.count_ == 0) return;
  if (other.size() != size())
    fail("moments of {} numbers cannot be merged with those of {}", other.size(), size());
  const double share = other.count_ / (count_ + other.count_);
  for (size_t i = 0; i < size(); ++i) {
    const double distance = other.mean_[i] - mean_[i];
    mean_[i] += distance * share;
    squares_[i] += other.squares_[i] + distance * distance * count_ * share;
  }
  count_ += other.count_;
}

Batch Moments::state() const {
  Batch state;
  state.add("count", Array::scalar(count_));
  state.add("mean", Array::of(mean_));
  state.add("squares", Array::of(squares_));
  if (epsilon_ != usual_epsilon) state.add("epsilon", Array::scalar(epsilon_));
  return state;
}

}  // namespace troupe
