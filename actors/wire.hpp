#pragma once

// Serialises every struct that lists its members in `fields()`.
//
// CAF 0.17 hangs on an infinite float and garbles NaN, so floats travel as their bits and arrays as
// raw bytes. No length is trusted further than the bytes that are left to read.

#include <bit>
#include <concepts>
#include <map>
#include <vector>

#include "actors/caf.hpp"
#include "core/data/array.hpp"

namespace troupe {

template <class T>
concept HasFields = requires(T& value) { value.fields(); };

namespace wire {

caf::error transfer(caf::serializer& out, Array& array);
caf::error transfer(caf::deserializer& in, Array& array);

/// Writes or reads the length of something whose elements each take at least a byte.
caf::error transfer_length(caf::serializer& out, size_t& length);
caf::error transfer_length(caf::deserializer& in, size_t& length);

template <class Stream, class T>
caf::error transfer(Stream& stream, std::vector<T>& values);
template <class Stream, class Key, class Value>
caf::error transfer(Stream& stream, std::map<Key, Value>& values);

template <class Stream, class T>
caf::error transfer(Stream& stream, T& value) {
  static_assert(!std::same_as<T, float>, "send a double, or an Array");
  if constexpr (HasFields<T>) {
    caf::error error;
    std::apply([&](auto&... fields) { static_cast<void>((!(error = transfer(stream, fields)) && ...)); },
               value.fields());
    return error;
  } else if constexpr (std::same_as<T, caf::message> && Stream::writes_state) {
    // `apply` would lose the error.
    return value.load(stream);
  } else if constexpr (std::same_as<T, double>) {
    return stream.apply_raw(sizeof value, &value);
  } else if constexpr (std::same_as<T, std::string>) {
    size_t length = value.size();
    if (auto error = transfer_length(stream, length)) return error;
    if constexpr (Stream::writes_state) value.resize(length);
    return stream.apply_raw(length, value.data());
  } else {
    return stream.apply(value);
  }
}

template <class Stream, class T>
caf::error transfer(Stream& stream, std::vector<T>& values) {
  size_t length = values.size();
  if (auto error = transfer_length(stream, length)) return error;
  if constexpr (Stream::writes_state) values.clear();
  for (size_t i = 0; i < length; ++i) {
    if (auto error = transfer(stream, Stream::writes_state ? values.emplace_back() : values[i])) return error;
  }
  return {};
}

template <class Key, class Value>
struct MapEntry {
  Key key;
  Value value;
  auto fields() { return std::tie(key, value); }
};

template <class Stream, class Key, class Value>
caf::error transfer(Stream& stream, std::map<Key, Value>& values) {
  std::vector<MapEntry<Key, Value>> entries;
  entries.reserve(values.size());
  for (const auto& [key, value] : values) entries.push_back({key, value});
  if (auto error = transfer(stream, entries)) return error;
  if constexpr (Stream::writes_state) {
    values.clear();
    for (auto& [key, value] : entries) values[std::move(key)] = std::move(value);
  }
  return {};
}

}  // namespace wire

/// CAF finds this by argument-dependent lookup.
template <class Inspector, HasFields T>
typename Inspector::result_type inspect(Inspector& inspector, T& value) {
  if constexpr (std::derived_from<Inspector, caf::serializer>) {
    return wire::transfer(static_cast<caf::serializer&>(inspector), value);
  } else if constexpr (std::derived_from<Inspector, caf::deserializer>) {
    return wire::transfer(static_cast<caf::deserializer&>(inspector), value);
  } else {
    return inspector(caf::meta::type_name(typeid(T).name()));
  }
}

}  // namespace troupe
