#include "core/learner/standardiser.hpp"

#include <algorithm>
#include <cmath>

#include "core/support/error.hpp"
#include "core/support/text.hpp"

namespace troupe {

void Standardiser::add_columns(Batch& trajectory, const Space& observation) {
  constexpr float limit = 5;
  for (size_t c = 0; c < columns_.size(); ++c) {
    const Array raw = columns_[c].numbers(trajectory, observation);
    const auto from = raw.view<float>();
    const size_t width = raw.row_bytes() / sizeof(float);
    Normaliser& normaliser = normalisers_[c];
    if (normaliser.size() == 0) normaliser = Normaliser(width);
    if (normaliser.size() != width)
      fail("the saved scale of {} has {} numbers, not {}", in_quotes(columns_[c].name), normaliser.size(),
           width);
    normaliser.add(from);

    const Moments moments = normaliser.moments();
    std::vector<float> shift(width), scale(width);
    for (size_t i = 0; i < width; ++i) {
      shift[i] = static_cast<float>(moments.mean(i));
      scale[i] = moments.scale(i);
    }
    const auto to = trajectory.add<float>(columns_[c].name, raw.shape());
    for (size_t at = 0; at < from.size(); at += width) {
      for (size_t i = 0; i < width; ++i)
        to[at + i] = std::min(std::max((from[at + i] - shift[i]) * scale[i], -limit), limit);
    }
  }
}

void Standardiser::save(Batch& state) const {
  for (size_t c = 0; c < columns_.size(); ++c) {
    if (normalisers_[c].size() == 0) continue;
    state.add_section(columns_[c].name, normalisers_[c].moments().state());
    state.add_section(columns_[c].name + "_outliers", normalisers_[c].pools());
  }
}

void Standardiser::restore(const Batch& state) {
  for (size_t c = 0; c < columns_.size(); ++c) {
    const Batch own = state.section(columns_[c].name);
    normalisers_[c] =
        own.empty() ? Normaliser() : Normaliser(Moments(own), state.section(columns_[c].name + "_outliers"));
  }
}

}  // namespace troupe
