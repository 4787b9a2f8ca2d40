#include "core/data/space_json.hpp"

#include <limits>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "core/support/error.hpp"
#include "core/support/text.hpp"

namespace troupe {
namespace {

using nlohmann::json;

void flatten(const json& value, const std::string& field, std::vector<float>& into) {
  if (value.is_array()) {
    for (const json& item : value) flatten(item, field, into);
  } else if (value.is_boolean()) {
    into.push_back(value.get<bool>() ? 1 : 0);
  } else if (value.is_number() && std::abs(value.get<double>()) <= std::numeric_limits<float>::max()) {
    into.push_back(value.get<float>());
  } else {
    fail("{} must hold only finite numbers, and has {}", in_quotes(field),
         value.is_number() ? "one too large" : fmt::format("a JSON {}", value.type_name()));
  }
}

/// The lengths of the first list at each depth.
Shape nesting_of(const json& value) {
  Shape shape;
  for (const json* inner = &value; inner->is_array() && !inner->empty(); inner = &inner->front())
    shape.push_back(inner->size());
  return shape;
}

Shape squeezed(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

/// A leaf's numbers in its stored order. An image may come with its channels last, as may each of its frames.
std::vector<float> read_leaf(const json& value, const Space& space, const std::string& field) {
  std::vector<float> numbers = numbers_from_json(value, space.size(), field);
  const bool is_image = space.kind() == Space::Kind::image || space.is_declared_image();
  const Shape& own = space.kind() == Space::Kind::image ? space.image_shape() : space.shape();
  const Shape given = nesting_of(value);
  const size_t depth = given.size();
  const auto has_sides_at = [&](size_t first) {
    return given[first] == own[1] && given[first + 1] == own[2];
  };
  if (is_image && depth >= 3 && !has_sides_at(depth - 2) && has_sides_at(depth - 3)) {
    const size_t channels = given.back(), area = own[1] * own[2];
    std::vector<float> planes(numbers.size());
    for (size_t i = 0; i < numbers.size(); ++i) {
      const size_t frame = i / (area * channels), pixel = i / channels % area;
      planes[(frame * channels + i % channels) * area + pixel] = numbers[i];
    }
    return planes;
  }
  if (squeezed(given) != squeezed(own) && std::ranges::is_permutation(squeezed(given), squeezed(own))) {
    fail("{} is nested as [{}], and the policy takes [{}]", in_quotes(field), fmt::join(given, ", "),
         fmt::join(own, ", "));
  }
  return numbers;
}

void read_parts(const json& value, const Space& space, const std::string& field, std::vector<float>& into);

void read_set(const json& value, const Space& space, const std::string& field, std::vector<float>& into) {
  if (value.is_object() && space.entity().kind() == Space::Kind::dict) {
    // Stacked: each key has every entity's part.
    json entities = json::array();
    for (const auto& part : value.items()) {
      for (size_t i = 0; part.value().is_array() && i < part.value().size(); ++i)
        entities[i][part.key()] = part.value()[i];
      if (!part.value().is_array())
        fail("{} must have a list for {}", in_quotes(field), in_quotes(part.key()));
    }
    return read_set(entities, space, field, into);
  }
  if (!value.is_array()) fail("{} must be a list of entities", in_quotes(field));
  // Its flat value is longer than any list of entities.
  if (value.size() == space.size() && std::ranges::all_of(value, &json::is_number))
    return flatten(value, field, into);
  if (value.size() > space.limit())
    fail("{} {}", in_quotes(field), too_many_entities(static_cast<double>(value.size()), space.limit()));
  into.push_back(static_cast<float>(value.size()));
  for (size_t i = 0; i < space.limit(); ++i) {
    if (i < value.size()) {
      read_parts(value[i], space.entity(), fmt::format("{}.{}", field, i), into);
    } else {
      std::ranges::copy(space.entity().starts(), std::back_inserter(into));
    }
  }
}

void read_parts(const json& value, const Space& space, const std::string& field, std::vector<float>& into) {
  if (space.kind() == Space::Kind::sequence) return read_set(value, space, field, into);
  const bool by_parts = space.kind() == Space::Kind::dict
                            ? value.is_object()
                            : value.is_array() && value.size() == space.parts().size();
  if (space.parts().empty() || !by_parts) {
    std::ranges::copy(read_leaf(value, space, field), std::back_inserter(into));
    return;
  }
  for (size_t i = 0; i < space.parts().size(); ++i) {
    const auto& [name, part] = space.parts()[i];
    if (value.is_object() && !value.contains(name)) fail("{} has no {}", in_quotes(field), in_quotes(name));
    read_parts(value.is_object() ? value[name] : value[i], part, fmt::format("{}.{}", field, name), into);
  }
}

}  // namespace

std::vector<float> numbers_from_json(const json& value, size_t count, const std::string& field) {
  std::vector<float> numbers;
  flatten(value, field, numbers);
  if (numbers.size() != count)
    fail("{} has {} numbers, and the policy needs {}", in_quotes(field), numbers.size(), count);
  return numbers;
}

Array value_from_json(const json& value, const Space& space, const std::string& field) {
  std::vector<float> numbers;
  read_parts(value, space, field, numbers);
  space.remove_starts(numbers);
  if (space.dtype() == DType::f32) {
    if (const size_t wrong = space.first_unusable(numbers); wrong < numbers.size())
      fail("{} {}", in_quotes(field), space.why_unusable(numbers, wrong));
    return Array::of(numbers);
  }
  Array pixels(DType::u8, {numbers.size()});
  std::ranges::transform(numbers, pixels.edit<uint8_t>().begin(), [&](float pixel) {
    if (pixel < 0 || pixel > 255 || pixel != std::floor(pixel)) {
      fail("{} has {}, and pixels are whole numbers to 255", in_quotes(field), pixel);
    }
    return static_cast<uint8_t>(pixel);
  });
  return pixels;
}

}  // namespace troupe
