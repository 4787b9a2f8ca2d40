#include "core/model/key_view.hpp"

#include "core/data/observation_keys.hpp"
#include "core/model/encoder.hpp"
#include "core/support/error.hpp"

namespace troupe {

KeyView::KeyView(const Space& whole, Space part) : space(std::move(part)) {
  const Encoder encoder(whole);
  std::vector<bool> seen(whole.size());
  for (const size_t place : places_in(whole, space)) seen[place] = true;
  size_t number = 0, column = 0;
  for (const ObservationLayout::Run& run : encoder.layout().vector()) {
    for (size_t i = run.first; i < run.first + run.count; ++i, column += encoder.inputs_of(number++)) {
      if (!seen[i]) continue;
      numbers.push_back(number);
      if (vector.empty() || vector.back().first + vector.back().count != column) vector.push_back({column});
      vector.back().count += encoder.inputs_of(number);
    }
  }
  const std::vector<ImageLeaf>& all = encoder.layout().images();
  for (size_t i = 0; i < all.size(); column += all[i++].size()) {
    if (!seen[all[i].numbers[0]]) continue;
    images.push_back(i);
    pixels.push_back({column, all[i].size()});
  }
}

Batch KeyView::own_filter(const Batch& filter) const {
  if (filter.empty() || numbers.empty()) return {};
  Batch own = filter;
  for (auto& [name, array] : own.columns()) {
    if (name != "mean" && name != "squares") continue;
    const auto all = array.view<double>();
    if (all.size() <= numbers.back()) fail("the observation normaliser has only {} numbers", all.size());
    std::vector<double> picked;
    picked.reserve(numbers.size());
    for (const size_t number : numbers) picked.push_back(all[number]);
    array = Array::of(picked);
  }
  return own;
}

}  // namespace troupe
