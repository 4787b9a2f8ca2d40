#include "core/data/observation_keys.hpp"

#include <fmt/format.h>

#include "core/data/observation_layout.hpp"
#include "core/support/error.hpp"
#include "core/support/text.hpp"

namespace troupe {
namespace {

Space newest_frame(const Space& space) {
  return space.is_stack() ? newest_frame(space.parts().back().space) : space;
}

/// What is left of a key within the part of this name, if it leads there.
std::optional<std::string_view> key_within(std::string_view key, const std::string& name) {
  return key.starts_with(name + ".") ? std::optional(key.substr(name.size() + 1)) : std::nullopt;
}

std::optional<Space> picked_parts(const Space& space, std::span<const std::string> keys) {
  if (space.is_stack()) {
    const std::optional<Space> frame = picked_parts(space.parts()[0].space, keys);
    return frame ? std::optional(frame->stacked(space.parts().size())) : std::nullopt;
  }
  if (space.kind() != Space::Kind::dict) return {};
  std::vector<Space::Part> kept;
  for (const Space::Part& part : space.parts()) {
    std::vector<std::string> inner;
    for (const std::string& key : keys) {
      if (const auto rest = key_within(key, part.name)) inner.emplace_back(*rest);
    }
    if (std::ranges::count(keys, part.name) > 0) {
      kept.push_back(part);
    } else if (std::optional<Space> own = picked_parts(part.space, inner)) {
      kept.push_back({part.name, std::move(*own)});
    }
  }
  return kept.empty() ? std::nullopt : std::optional(Space::dict(std::move(kept)));
}

/// A part of an observation that is no Dict or stack.
struct KeyedLeaf {
  std::string field;
  const Space* space;
  size_t first;
};

/// In their order, and so each one's frames from the oldest.
void add_keyed_leaves(const Space& space, const std::string& field, size_t first,
                      std::vector<KeyedLeaf>& leaves) {
  if (space.kind() != Space::Kind::dict && !space.is_stack()) return leaves.push_back({field, &space, first});
  for (const auto& [name, part] : space.parts()) {
    add_keyed_leaves(part, space.is_stack() ? field : fmt::format("{}[{}]", field, in_quotes(name)), first,
                     leaves);
    first += part.size();
  }
}

/// A stack of images has their channels one after another.
bool ends_in(const Space& whole, const Space& part) {
  if (whole.kind() != Space::Kind::image || part.kind() != whole.kind())
    return whole.describe() == part.describe();
  return part.size() <= whole.size() && std::equal(part.image_shape().begin() + 1, part.image_shape().end(),
                                                   whole.image_shape().begin() + 1);
}

}  // namespace

std::vector<std::string> keys_of(const Space& observation) {
  const Space frame = newest_frame(observation);
  std::vector<std::string> keys;
  for (size_t i = 0; frame.kind() == Space::Kind::dict && i < frame.parts().size(); ++i)
    keys.push_back(frame.parts()[i].name);
  return keys;
}

bool has_key(const Space& observation, std::string_view key) {
  return picked_parts(observation, std::array{std::string(key)}).has_value();
}

Space only_keys(const Space& observation, std::span<const std::string> keys) {
  if (keys.empty() || keys_of(observation).empty()) return observation;
  const std::optional<Space> part = picked_parts(observation, keys);
  if (!part) fail("the observation has the keys [{}], and none of these", quoted_list(keys_of(observation)));
  if (part->size() == observation.size()) return observation;
  const std::vector<std::string> possible = possible_images(*part);
  std::vector<std::string> images;
  std::vector<PixelRange> ranges;
  for (size_t i = 0; i < observation.images().size(); ++i) {
    if (std::ranges::count(possible, observation.images()[i]) == 0) continue;
    images.push_back(observation.images()[i]);
    if (!observation.pixel_ranges().empty()) ranges.push_back(observation.pixel_ranges()[i]);
  }
  return part->seeing(std::move(images), std::move(ranges)).one_hot_up_to(observation.largest_one_hot());
}

std::vector<size_t> places_in(const Space& whole, const Space& part) {
  std::vector<KeyedLeaf> given, wanted;
  add_keyed_leaves(whole, "the observation", 0, given);
  add_keyed_leaves(part, "the observation", 0, wanted);
  std::map<std::string, std::vector<const KeyedLeaf*>> frames;
  for (const KeyedLeaf& leaf : given) frames[leaf.field].push_back(&leaf);
  std::map<std::string, size_t> left;
  for (const KeyedLeaf& leaf : wanted) ++left[leaf.field];
  std::vector<size_t> places;
  for (const auto& [field, space, first] : wanted) {
    const std::vector<const KeyedLeaf*>& own = frames[field];
    if (own.empty()) fail("it needs {}, and the observation is {}", field, whole.describe());
    if (left[field] > own.size())
      fail("it needs {} frames of {}, which has {}", left[field], field, own.size());
    const KeyedLeaf& source = *own[own.size() - left[field]--];
    if (!ends_in(*source.space, *space))
      fail("it needs {} as {}, which is {}", space->describe(), field, source.space->describe());
    for (size_t i = source.space->size() - space->size(); i < source.space->size(); ++i)
      places.push_back(source.first + i);
  }
  return places;
}

Space with_history(const Space& observation, const std::map<std::string, size_t>& frames) {
  if (observation.kind() != Space::Kind::dict) return observation;
  std::vector<Space::Part> parts = observation.parts();
  for (Space::Part& part : parts) {
    std::map<std::string, size_t> inner;
    for (const auto& [key, count] : frames) {
      if (const auto rest = key_within(key, part.name)) inner.emplace(*rest, count);
    }
    const auto own = frames.find(part.name);
    part.space = own != frames.end() && own->second > 1 ? part.space.stacked(own->second)
                                                        : with_history(part.space, inner);
  }
  return Space::dict(std::move(parts));
}

std::vector<HistoryRun> history_runs(const Space& observation) {
  if (observation.is_stack()) return {{observation.parts()[0].space.size(), observation.parts().size()}};
  if (observation.kind() != Space::Kind::dict) return {{observation.size()}};
  std::vector<HistoryRun> runs;
  for (const Space::Part& part : observation.parts()) {
    for (const HistoryRun& run : history_runs(part.space)) {
      if (runs.empty() || runs.back().frames > 1 || run.frames > 1) runs.push_back({0, run.frames});
      runs.back().size += run.size;
    }
  }
  return runs;
}

}  // namespace troupe
