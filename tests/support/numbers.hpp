#pragma once

// Comparing numbers. It needs only the kernels, so their tests also build for another processor.

#include <cmath>
#include <functional>
#include <ostream>
#include <span>
#include <string>
#include <vector>

#include <doctest/doctest.h>
#include <fmt/format.h>

#include "core/kernels/vector_math.hpp"

template <class T>
struct doctest::StringMaker<std::vector<T>> {
  static String convert(const std::vector<T>& values) {
    std::string text;
    for (const T& value : values) text += std::string(text.empty() ? "" : ", ") + toString(value).c_str();
    return ("[" + text + "]").c_str();
  }
};

namespace troupe::test {

using Floats = std::vector<float>;

/// The largest difference, as a share of the largest expected value, or of `least` if that is more. Infinite
/// if the sizes differ or something is not finite.
inline double distance(std::span<const float> actual, std::span<const float> expected, double least = 1e-3) {
  if (actual.size() != expected.size()) return HUGE_VAL;
  double gap = 0;
  double size = least;
  for (size_t i = 0; i < actual.size(); ++i) {
    if (!std::isfinite(actual[i] - expected[i])) return HUGE_VAL;
    gap = std::max<double>(gap, std::abs(actual[i] - expected[i]));
    size = std::max<double>(size, std::abs(expected[i]));
  }
  return gap / size;
}

/// Nothing if they are near, and otherwise what was found.
inline std::string unless_near(const Floats& actual, const Floats& expected) {
  return distance(actual, expected) < 1e-5 ? "" : fmt::format("[{}]", fmt::join(actual, ", "));
}

inline void on_every_instruction_set(const std::function<void()>& check) {
  for (const std::string& name : kernels::instruction_sets()) {
    CAPTURE(name);
    kernels::use_instruction_set(name);
    check();
  }
  kernels::use_instruction_set("");
}

}  // namespace troupe::test

#define CHECK_NEAR(actual, ...) CHECK(::troupe::test::unless_near(actual, __VA_ARGS__) == "")
