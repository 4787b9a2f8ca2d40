#include "deploy/cli/report/chart.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/options/options.hpp"

namespace troupe::report {
namespace {

constexpr double width = 560, height = 320, left = 56, right = 544, top = 12, bottom = 276;
constexpr size_t samples = 200;

using Points = std::vector<std::pair<double, double>>;

Points points_of(const History& run, const std::string& x, const std::string& y) {
  Points points;
  if (!run.metrics.contains(y)) return points;
  for (size_t i = 0; i < run.metrics.at(y).size(); ++i) {
    if (!std::isnan(run.metrics.at(y)[i])) points.emplace_back(run.metrics.at(x)[i], run.metrics.at(y)[i]);
  }
  std::ranges::stable_sort(points, {}, &Points::value_type::first);
  return points;
}

/// Straight between the points, and level outside them.
double value_at(const Points& points, double x) {
  const auto after = std::ranges::upper_bound(points, x, {}, &Points::value_type::first);
  if (after == points.begin() || after == points.end())
    return (after == points.begin() ? points.front() : points.back()).second;
  const auto [x0, y0] = *(after - 1);
  return std::lerp(y0, after->second, (x - x0) / (after->first - x0));
}

/// A range that ends on round numbers, and where it lies on the page.
struct Axis {
  Axis(double lowest, double highest, double from, double to) : from(from), to(to) {
    const double rough = std::max(highest - lowest, 1e-6 * std::max(std::abs(highest), 1.0)) / 5;
    const double power = std::pow(10, std::floor(std::log10(rough)));
    step = power * (rough <= power ? 1 : rough <= 2 * power ? 2 : rough <= 5 * power ? 5 : 10);
    low = step * std::floor(lowest / step);
    ticks = static_cast<int>(std::fmin(std::fmax(std::ceil((highest - low) / step), 1), 10));
  }

  double operator()(double value) const { return std::lerp(from, to, (value - low) / (ticks * step)); }

  double from, to;
  double low = 0;
  double step = 1;
  int ticks = 1;
};

std::string grid(const Axis& across, const Axis& up, const std::string& x) {
  std::string svg;
  for (int i = 0; i <= up.ticks; ++i) {
    const double value = up.low + i * up.step;
    svg += fmt::format(
        R"(<path class="grid" d="M{},{:.1f}H{}"/><text x="{}" y="{:.1f}" text-anchor="end">{}</text>)", left,
        up(value), right, left - 6, up(value) + 4, short_number(value));
  }
  for (int i = 0; i <= across.ticks; ++i) {
    const double value = across.low + i * across.step;
    svg += fmt::format(R"(<text x="{:.1f}" y="{}" text-anchor="middle">{}</text>)", across(value),
                       bottom + 18, short_number(value));
  }
  return svg + fmt::format(R"(<text x="{}" y="{}" text-anchor="middle">{}</text>)", (left + right) / 2,
                           height - 6, escaped(x));
}

std::string curve(const std::vector<Points>& runs, const Axis& across, const Axis& up, size_t index) {
  double first = -infinity;
  double last = -infinity;
  for (const Points& run : runs)
    first = std::max(first, run.front().first), last = std::max(last, run.back().first);
  std::string means, highs, lows;
  for (size_t i = 0; i <= samples; ++i) {
    const double x = std::lerp(first, last, static_cast<double>(i) / samples);
    double sum = 0;
    double lowest = infinity;
    double highest = -infinity;
    for (const Points& run : runs) {
      const double y = value_at(run, x);
      sum += y, lowest = std::min(lowest, y), highest = std::max(highest, y);
    }
    const auto point = [&](double y) { return fmt::format("{:.1f},{:.1f} ", across(x), up(y)); };
    means += point(sum / static_cast<double>(runs.size()));
    highs += point(highest);
    lows.insert(0, point(lowest));
  }
  const std::string band =
      runs.size() > 1 ? fmt::format(R"(<polygon fill="{}" points="{}{}"/>)", colour(index), highs, lows) : "";
  // A single report would be a line too short to see.
  return band + fmt::format(R"(<polyline stroke="{}" stroke-width="{}" points="{}"/>)", colour(index),
                            first < last ? 2 : 8, means);
}

}  // namespace

std::string escaped(std::string_view text) {
  std::string out;
  for (const char c : text) {
    const bool special = std::string_view("&<>\"'").find(c) != std::string_view::npos;
    out += special ? fmt::format("&#{};", static_cast<int>(c)) : std::string(1, c);
  }
  return out;
}

std::string short_number(double value) {
  if (std::isnan(value)) return "–";
  for (const auto& [unit, suffix] : {std::pair{1e9, "G"}, {1e6, "M"}, {1e3, "k"}}) {
    if (std::abs(value) >= unit) return fmt::format("{:.4g}{}", value / unit, suffix);
  }
  return fmt::format("{:.4g}", std::abs(value) < 1e-12 ? 0 : value);
}

std::string_view colour(size_t index) {
  constexpr std::array colours{"#1f6fb2", "#e07b00", "#1a9c6b", "#c2407f", "#7a5bc7", "#8a6d3b", "#00a3b4"};
  return colours[index % colours.size()];
}

std::string curve_chart(const std::vector<Experiment>& experiments, const std::string& x,
                        const std::string& y) {
  std::vector<std::vector<Points>> all;
  double end = 0;
  double lowest = infinity;
  double highest = -infinity;
  for (const Experiment& experiment : experiments) {
    all.emplace_back();
    for (const History& run : experiment.runs) {
      Points points = points_of(run, x, y);
      for (const auto& [at, value] : points)
        end = std::max(end, at), lowest = std::min(lowest, value), highest = std::max(highest, value);
      if (!points.empty()) all.back().push_back(std::move(points));
    }
  }
  if (lowest > highest) return {};
  const Axis across(0, end, left, right);
  const Axis up(lowest, highest, bottom, top);
  std::string svg = fmt::format(R"(<svg viewBox="0 0 {} {}" role="img" aria-label="{} by {}">{})", width,
                                height, escaped(y), escaped(x), grid(across, up, x));
  for (size_t i = 0; i < all.size(); ++i) svg += all[i].empty() ? "" : curve(all[i], across, up, i);
  return svg + "</svg>";
}

}  // namespace troupe::report
