#include <map>
#include <numeric>

#include "algorithms/networks/observed_parts.hpp"

namespace troupe {
namespace {

/// One that is seldom seen should say little.
constexpr float first_deviation = 0.1F;

/// The inputs that some of an observation's numbers make, on the last axis.
class Inputs {
 public:
  /// From `place` on, for these numbers of the encoder's vector. Returns the place after them.
  size_t add(const Encoder& encoder, size_t first, size_t end, size_t place) {
    for (size_t i = first; i < end; place += encoder.inputs_of(i++))
      add(encoder.stays_index(i) ? encoder.choices()[i] : 0, place, encoder.inputs_of(i));
    return place;
  }

  /// With no `choices`, they are taken as they are.
  void add(size_t choices, size_t place, size_t count) {
    std::vector<Run>& runs = runs_[choices];
    if (runs.empty() || runs.back().first + runs.back().count != place) runs.push_back({place, 0});
    runs.back().count += count;
  }

  bool empty() const { return runs_.empty(); }

  /// Indices of as many choices share a table, as a stack's frames and a sentence's words should.
  Value embedded(const Scope& s, const Value& x, size_t width) const {
    std::vector<Value> parts;
    for (const auto& [choices, runs] : runs_) {
      std::vector<Value> slices;
      slices.reserve(runs.size());
      for (const auto& [first, count] : runs) slices.push_back(slice(x, first, count));
      parts.push_back(concatenate(slices));
      if (choices == 0) continue;
      const Value table = (s / "embedding")
                              .parameter(std::to_string(choices), {choices, width},
                                         {.deviation = first_deviation}, RowRule::sparse);
      Shape shape = parts.back().shape();
      shape.back() *= width;
      parts.back() = reshape(embedding(table, parts.back()), shape);
    }
    return concatenate(parts);
  }

 private:
  struct Run {
    size_t first, count;
  };

  std::map<size_t, std::vector<Run>> runs_;
};

struct Set {
  size_t place;  ///< Of its count.
  size_t limit;
  size_t entity_width;
  Inputs entity;
};

/// Each entity is seen beside the rest of the observation, attends to the others (Vaswani et al. 2017), and
/// is pooled (Zaheer et al. 2017). So the result does not depend on their order, nor on the empty places.
Value summary(const Scope& s, const Value& x, const Set& set, const std::optional<Value>& rest,
              const Config& config) {
  const size_t width = config.model.set_width;
  std::vector<float> places(set.limit);
  std::iota(places.begin(), places.end(), 0.0F);
  const Value count = slice(x, set.place);
  const Value present = reshape(s.constant(std::move(places)), {set.limit, 1}) < count;
  const Value given =
      reshape(slice(x, set.place + 1, set.limit * set.entity_width), {set.limit, set.entity_width});

  Value each =
      linear(s / "entity", set.entity.embedded(s, where(present, given, 0), config.model.embedding), width);
  if (rest) each = each + linear(s / "rest", *rest, width, 1);
  each = linear(s / "hidden", relu(each), width);
  if (config.model.sets == "attention") {
    const size_t heads = width % 16 == 0 ? width / 16 : 1;
    each = each + attention(s / "attention", layer_norm(s / "norm", each), heads, present);
    each = linear(s / "mixed", relu(each), width, 1);
  }
  each = where(present, relu(each), 0);
  return concatenate({reshape(highest(each, 0), {width}), reshape(sum(each, 0), {width}) / max(count, 1),
                      log(1 + count) - 1});
}

}  // namespace

bool add_sets_and_embeddings(NetworkSpec& trunk, const Config& config, const Encoder& encoder) {
  const size_t numbers = encoder.choices().size();
  bool has_indices = false;
  for (size_t i = 0; i < numbers; ++i) has_indices = has_indices || encoder.stays_index(i);
  if (!has_indices) return false;

  Inputs others;
  std::vector<Set> sets;
  size_t place = trunk.inputs() - encoder.vector_width(), next = 0;
  if (place > 0) others.add(0, 0, place);
  for (const SetLeaf& leaf : encoder.layout().sets()) {
    Set& set = sets.emplace_back(others.add(encoder, next, leaf.first, place), leaf.limit, 0, Inputs());
    set.entity_width = set.entity.add(encoder, leaf.first + 1, leaf.first + 1 + leaf.entity_size, 0);
    place = set.place + 1 + set.limit * set.entity_width;
    next = leaf.end();
  }
  others.add(encoder, next, numbers, place);

  trunk.add(
      "",
      [&](const Scope& s, const Value& x) {
        std::vector<Value> parts;
        std::optional<Value> rest;
        if (!others.empty()) rest = parts.emplace_back(others.embedded(s, x, config.model.embedding));
        for (size_t i = 0; i < sets.size(); ++i)
          parts.push_back(summary(s / "set" / std::to_string(i), x, sets[i], rest, config));
        return concatenate(parts);
      },
      sets.empty() ? "embedded," : fmt::format("sets by {},", config.model.sets));
  return true;
}

}  // namespace troupe
