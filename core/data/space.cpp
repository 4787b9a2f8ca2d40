#include "core/data/space.hpp"

#include <array>
#include <cmath>
#include <functional>
#include <numeric>
#include <set>

#include <fmt/format.h>

#include "core/support/error.hpp"
#include "core/support/text.hpp"

namespace troupe {

std::string too_many_entities(double count, size_t limit) {
  return fmt::format(
      "has {} entities, and the Sequence's limit is {}; raise env.max_entities, or the limit where the space "
      "is stated",
      count, limit);
}

Space Space::box(std::vector<float> low, std::vector<float> high) {
  if (low.empty() || low.size() != high.size()) {
    fail("a Box needs as many lower bounds as upper ones, and got {} and {}", low.size(), high.size());
  }
  for (size_t i = 0; i < low.size(); ++i) {
    if (!(low[i] <= high[i])) fail("bounds {} of a Box run from {} to {}", i, low[i], high[i]);
  }
  Space space;
  space.choices_.resize(low.size());
  space.starts_.resize(low.size());
  space.low_ = std::move(low);
  space.high_ = std::move(high);
  return space;
}

Space Space::image(size_t channels, size_t height, size_t width) {
  Space space;
  space.kind_ = Kind::image;
  space.image_shape_ = {channels, height, width};
  if (space.size() == 0) fail("an image of {} x {} x {} has no pixels", channels, height, width);
  return space;
}

Space Space::discrete(size_t choices) {
  Space space = multi_discrete({choices});
  space.kind_ = Kind::discrete;
  return space;
}

Space Space::multi_discrete(const std::vector<size_t>& choices) {
  constexpr size_t exact_in_a_float = size_t{1} << 24;
  if (choices.empty()) fail("a MultiDiscrete or MultiBinary space needs at least one number");
  Space space;
  space.kind_ = Kind::multi_discrete;
  space.choices_ = choices;
  space.starts_.resize(choices.size());
  for (const size_t count : choices) {
    if (count < 1 || count > exact_in_a_float) {
      fail("a discrete number has from 1 to {} choices, not {}", exact_in_a_float, count);
    }
    space.low_.push_back(0);
    space.high_.push_back(static_cast<float>(count - 1));
  }
  return space;
}

Space Space::multi_binary(size_t size) {
  Space space = multi_discrete(std::vector<size_t>(size, 2));
  space.kind_ = Kind::multi_binary;
  return space;
}

Space Space::dict(std::vector<Part> parts) {
  if (parts.empty()) fail("a Dict or Tuple needs at least one part");
  Space space;
  space.kind_ = Kind::dict;
  std::set<std::string_view> names;
  for (auto& [name, part] : parts) {
    if (part.kind_ == Kind::image) {
      part = box(std::vector(part.size(), 0.0F), std::vector(part.size(), 255.0F))
                 .shaped(part.image_shape_)
                 .of_whole_numbers();
      part.declared_image_ = true;
    }
    if (part.has_whole_numbers()) {
      space.whole_.resize(space.size());
      space.whole_.insert(space.whole_.end(), part.whole_.begin(), part.whole_.end());
    }
    if (!names.insert(name).second) fail("a Dict has two parts {}", in_quotes(name));
    space.low_.insert(space.low_.end(), part.low_.begin(), part.low_.end());
    space.high_.insert(space.high_.end(), part.high_.begin(), part.high_.end());
    space.starts_.insert(space.starts_.end(), part.starts_.begin(), part.starts_.end());
    space.choices_.insert(space.choices_.end(), part.choices_.begin(), part.choices_.end());
  }
  if (space.has_whole_numbers()) space.whole_.resize(space.size());
  space.parts_ = std::move(parts);
  return space;
}

Space Space::tuple(const std::vector<Space>& parts) {
  std::vector<Part> numbered;
  numbered.reserve(parts.size());
  for (const Space& part : parts) numbered.push_back({std::to_string(numbered.size()), part});
  Space space = dict(std::move(numbered));
  space.kind_ = Kind::tuple;
  return space;
}

Space Space::sequence(const Space& entity, size_t limit) {
  if (limit < 1 || limit > most_entities)
    fail("a Sequence has room for 1 to {} entities, not {}", most_entities, limit);
  if (entity.has_sets() || entity.kind_ == Kind::image)
    fail("a Sequence's entities are numbers and choices, and cannot be {}", entity.describe());
  std::vector<Space> places(limit + 1, entity.plain());
  places[0] = discrete(limit + 1);
  Space space = tuple(places);
  space.kind_ = Kind::sequence;
  space.parts_.clear();
  space.entity_ = {entity};
  return space;
}

bool Space::has_sets() const {
  return kind_ == Kind::sequence || std::ranges::any_of(parts_, &Space::has_sets, &Part::space);
}

Space Space::one_hot_up_to(size_t choices) const {
  Space space = *this;
  space.largest_one_hot_ = choices;
  return space;
}

Space Space::stacked(size_t count) const {
  if (kind_ == Kind::image) return image(count * image_shape_[0], image_shape_[1], image_shape_[2]);
  return tuple(std::vector<Space>(count, *this)).as_stack();
}

Space Space::shaped(Shape shape) const {
  if (kind_ != Kind::box || byte_count(DType::u8, shape) != size())
    fail("{} cannot have the shape [{}]", describe(), fmt::join(shape, ", "));
  Space space = *this;
  space.shape_ = shape.size() > 1 ? std::move(shape) : Shape();
  return space;
}

Space Space::of_whole_numbers(std::vector<uint8_t> flags) const {
  if (flags.empty()) flags.assign(size(), 1);
  if (kind_ != Kind::box || flags.size() != size())
    fail("only a Box's numbers can be made whole, with a flag each");
  for (size_t i = 0; i < size(); ++i) {
    if (flags[i] != 0 && (low_[i] != std::floor(low_[i]) || high_[i] != std::floor(high_[i])))
      fail("bounds {} of a Box of whole numbers run from {} to {}", i, low_[i], high_[i]);
  }
  Space space = *this;
  space.whole_ = std::ranges::any_of(flags, std::identity()) ? std::move(flags) : std::vector<uint8_t>();
  return space;
}

Space Space::as_stack() const {
  if (kind_ != Kind::tuple || std::ranges::count(parts_, parts_[0].space, &Part::space) != std::ssize(parts_))
    fail("a stack is a Tuple of parts that are alike");
  Space space = *this;
  space.stack_ = true;
  return space;
}

Space Space::plain() const {
  Space space = *this;
  space.whole_ = {};
  space.shape_ = {};
  space.images_ = {};
  space.pixel_ranges_ = {};
  space.declared_image_ = space.stack_ = false;
  space.packed_bytes_ = 0;
  space.largest_one_hot_ = SIZE_MAX;
  for (Part& part : space.parts_) part.space = part.space.plain();
  for (Space& entity : space.entity_) entity = entity.plain();
  return space;
}

Space Space::flattened() const {
  if (parts_.empty() || (continuous_size() > 0 && total_choices() > 0)) return *this;
  if (continuous_size() == 0) return multi_discrete(choices_).starting_at(starts_);
  return has_whole_numbers() ? box(low_, high_).of_whole_numbers(whole_) : box(low_, high_);
}

Space Space::narrowed_to(float scale) const {
  if (scale != 0 && !(scale > 0 && std::isnormal(scale))) fail("an action's scale cannot be {}", scale);
  Space space = *this;
  space.action_scale_ = scale;
  return space;
}

Space Space::starting_at(std::vector<float> starts) const {
  if (starts.size() != size() || !parts_.empty() || total_choices() == 0)
    fail("only choices have a start, one each");
  Space space = *this;
  space.starts_ = std::move(starts);
  return space;
}

void Space::shift(std::span<float> values, float sign) const {
  if (std::ranges::count(starts_, 0) == std::ssize(starts_)) return;
  for (size_t i = 0; i < values.size(); ++i) values[i] += sign * starts_[i % starts_.size()];
}

std::string Space::why_unusable(std::span<const float> value, size_t index) const {
  if (kind_ == Kind::sequence && index == 0 && value[0] > high_[0])
    return too_many_entities(value[0], limit());
  size_t first = 0;
  for (const auto& [name, part] : parts_) {
    if ((kind_ == Kind::dict || part.has_sets()) && index < first + part.size())
      return fmt::format("has a part {} that {}", in_quotes(name),
                         part.why_unusable(value.subspan(first), index - first));
    first += part.size();
  }
  return fmt::format(
      "has {} at index {}{}", std::isnan(value[index]) ? NAN : value[index] + starts_[index], index,
      choices_[index] > 0 ? fmt::format(", which is not one of its {} choices", choices_[index]) : "");
}

size_t Space::total_choices() const {
  return std::accumulate(choices_.begin(), choices_.end(), size_t{0});
}

size_t Space::continuous_size() const {
  return static_cast<size_t>(std::ranges::count(choices_, 0));
}

bool Space::leaves_a_choice(std::span<const uint8_t> mask) const {
  for (const size_t choices : choices_) {
    if (choices > 0 && std::ranges::none_of(mask.first(choices), std::identity())) return false;
    mask = mask.subspan(choices);
  }
  return true;
}

std::string Space::objection(std::span<const float> value) const {
  if (value.size() != size())
    return fmt::format("has {} numbers where {} has {}", value.size(), describe(), size());
  if (kind_ == Kind::sequence) {
    if (first_unusable(value.first(1)) == 0) return why_unusable(value, 0);
    value = value.first(1 + static_cast<size_t>(value[0]) * entity().size());
  }
  for (const auto& [name, part] : parts_) {
    const std::string objection = part.objection(value.first(part.size()));
    if (!objection.empty()) return fmt::format("has a part {} that {}", in_quotes(name), objection);
    value = value.subspan(part.size());
  }
  for (size_t i = 0; i < value.size(); ++i) {
    const float x = value[i];
    if (!std::isfinite(x)) return fmt::format("has {} at index {}", std::isnan(x) ? NAN : x, i);
    if (x < low_[i] || x > high_[i])
      return fmt::format("has {} at index {}, outside [{}, {}]", x + starts_[i], i, low_[i] + starts_[i],
                         high_[i] + starts_[i]);
    if (choices_[i] > 0 && x != std::floor(x))
      return fmt::format("has {} at index {}, not a whole number", x, i);
  }
  return {};
}

std::string Space::describe() const {
  constexpr std::array names{"Box", "Image", "Discrete", "MultiDiscrete", "MultiBinary", "Dict", "Tuple"};
  if (kind_ == Kind::sequence) return fmt::format("Sequence(up to {} of {})", limit(), entity().describe());
  std::vector<std::string> items;
  items.reserve(parts_.size());
  for (const auto& [name, part] : parts_)
    items.push_back((kind_ == Kind::dict ? name + ": " : "") + part.describe());
  const bool by_choices = kind_ == Kind::discrete || kind_ == Kind::multi_discrete;
  for (const size_t count : by_choices ? choices_ : kind_ == Kind::box ? shape_ : image_shape_)
    items.push_back(std::to_string(count));
  if (items.empty()) items.push_back(std::to_string(size()));
  return fmt::format("{}({})", names.at(static_cast<size_t>(kind_)), fmt::join(items, ", "));
}

bool Space::operator==(const Space& other) const = default;

}  // namespace troupe
