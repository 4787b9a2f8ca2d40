#include "core/data/observation_keys.hpp"

#include <fmt/format.h>

#include "core/data/observation_layout.hpp"
#include "core/support/error.hpp"
#include "core/support/text.hpp"

namespace troupe {
namespace {

const Space& newest_frame(const Space& space) {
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

void add_places(const Space& whole, const Space& part, size_t first, const std::string& field,
                std::vector<size_t>& places) {
  const auto frames_of = [](const Space& space) { return space.is_stack() ? space.parts().size() : 1; };
  const auto frame_of = [](const Space& space) -> const Space& {
    return space.is_stack() ? space.parts()[0].space : space;
  };
  if (frames_of(part) > frames_of(whole))
    fail("it needs {} frames of {}, which has {}", frames_of(part), field, frames_of(whole));
  if (whole.is_stack()) {
    for (size_t i = frames_of(whole) - frames_of(part); i < frames_of(whole); ++i)
      add_places(frame_of(whole), frame_of(part), first + i * frame_of(whole).size(), field, places);
    return;
  }
  if (whole.kind() == Space::Kind::dict && part.kind() == Space::Kind::dict) {
    for (const Space::Part& wanted : part.parts()) {
      size_t start = first;
      auto own = whole.parts().begin();
      for (; own != whole.parts().end() && own->name != wanted.name; ++own) start += own->space.size();
      if (own == whole.parts().end())
        fail("it needs the key {} of {}, which has [{}]", in_quotes(wanted.name), field,
             quoted_list(keys_of(whole)));
      add_places(own->space, wanted.space, start, fmt::format("{}[{}]", field, in_quotes(wanted.name)),
                 places);
    }
    return;
  }
  // A stack of images has their channels one after another.
  const bool fits = whole.kind() == Space::Kind::image && part.kind() == whole.kind()
                        ? std::equal(part.image_shape().begin() + 1, part.image_shape().end(),
                                     whole.image_shape().begin() + 1) &&
                              part.size() <= whole.size()
                        : whole.describe() == part.describe();
  if (!fits) fail("it needs {} as {}, which is {}", part.describe(), field, whole.describe());
  for (size_t i = whole.size() - part.size(); i < whole.size(); ++i) places.push_back(first + i);
}

}  // namespace

std::vector<std::string> keys_of(const Space& observation) {
  const Space& frame = newest_frame(observation);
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
  std::vector<size_t> places;
  add_places(whole, part, 0, "the observation", places);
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
