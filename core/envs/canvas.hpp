#pragma once

#include <algorithm>
#include <array>
#include <cmath>

#include "core/data/array.hpp"

namespace troupe {

/// A white picture for the built-in environments to draw on. Its middle is at 0, 0, and y points up.
class Canvas {
 public:
  using Colour = std::array<uint8_t, 3>;
  static constexpr Colour ink{40, 40, 50}, grey{200, 200, 205}, blue{40, 110, 200}, orange{235, 130, 30};

  struct Point {
    double x, y;
  };

  /// `reach` is half its height, in the caller's units. It is half as wide again.
  explicit Canvas(double reach) : scale_(height / 2.0 / reach) {
    std::ranges::fill(picture_.edit<uint8_t>(), 255);
  }

  /// A line with round ends.
  Canvas& line(Point from, Point to, double radius, Colour colour) {
    const Point a = in_pixels(from), b = in_pixels(to);
    const double r = radius * scale_;
    const double dx = b.x - a.x, dy = b.y - a.y;
    const auto edge = [](double at, size_t size) {
      return static_cast<size_t>(std::clamp(at, 0.0, static_cast<double>(size)));
    };
    const std::span<uint8_t> pixels = picture_.edit<uint8_t>();
    for (size_t row = edge(std::min(a.y, b.y) - r - 1, height);
         row < edge(std::max(a.y, b.y) + r + 2, height); ++row) {
      for (size_t column = edge(std::min(a.x, b.x) - r - 1, width);
           column < edge(std::max(a.x, b.x) + r + 2, width); ++column) {
        const double x = static_cast<double>(column) - a.x, y = static_cast<double>(row) - a.y;
        const double along = std::clamp((x * dx + y * dy) / (dx * dx + dy * dy + 1e-9), 0.0, 1.0);
        const double across = x - along * dx, down = y - along * dy;
        const double covered = std::clamp(r + 0.5 - std::sqrt(across * across + down * down), 0.0, 1.0);
        for (size_t i = 0; i < 3; ++i) {
          uint8_t& own = pixels[(row * width + column) * 3 + i];
          own = static_cast<uint8_t>(
              std::lerp(static_cast<double>(own), static_cast<double>(colour[i]), covered));
        }
      }
    }
    return *this;
  }

  Canvas& disc(Point centre, double radius, Colour colour) { return line(centre, centre, radius, colour); }

  Array picture() const { return picture_; }

 private:
  static constexpr size_t height = 320, width = 480;

  Point in_pixels(Point point) const {
    return {width / 2.0 + point.x * scale_, height / 2.0 - point.y * scale_};
  }

  double scale_;
  Array picture_{DType::u8, {height, width, 3}};
};

}  // namespace troupe
