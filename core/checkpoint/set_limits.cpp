#include "core/checkpoint/set_limits.hpp"

#include "core/data/moments.hpp"
#include "core/data/observation_layout.hpp"
#include "core/support/error.hpp"

namespace troupe {
namespace {

bool are_alike(const Space& one, const Space& other) {
  if (!one.has_sets() || one.kind() != other.kind()) return one.plain() == other.plain();
  if (one.kind() == Space::Kind::sequence) return one.entity().plain() == other.entity().plain();
  return std::ranges::equal(one.parts(), other.parts(), are_alike, &Space::Part::space, &Space::Part::space);
}

}  // namespace

bool differ_in_limits(const Space& one, const Space& other) {
  return one.plain() != other.plain() && are_alike(one, other);
}

Batch filter_for_limits(const Batch& filter, const Space& saved, const Space& own) {
  if (filter.empty() || !differ_in_limits(saved, own)) return filter;
  const Moments moments(filter);
  const ObservationLayout before(saved.seeing(own.images())), now(own);
  if (moments.size() != before.vector_size()) fail("its normaliser does not fit its observation");
  std::vector<double> mean, squares;
  const auto take = [&](size_t first, size_t end) {
    for (size_t i = first; i < end; ++i) {
      mean.push_back(moments.mean(i));
      squares.push_back(moments.variance(i) * moments.count());
    }
  };
  size_t done = 0;
  for (size_t i = 0; i < before.sets().size(); ++i) {
    const SetLeaf& set = before.sets()[i];
    take(done, set.first + 1);
    for (size_t place = 0; place < now.sets()[i].limit; ++place)
      take(set.first + 1, set.first + 1 + set.entity_size);
    done = set.end();
  }
  take(done, moments.size());
  return Moments(moments.count(), std::move(mean), std::move(squares), moments.epsilon()).state();
}

}  // namespace troupe
