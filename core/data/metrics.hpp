#pragma once

#include <string>
#include <string_view>
#include <tuple>
#include <vector>

namespace troupe {

/// Named numbers gathered between two reports. Sums and weights are kept apart until the end, so
/// merging never takes a mean of means.
class Metrics {
 public:
  enum class Reduction : unsigned char { mean, sum, max };

  struct Entry {
    std::string name;
    Reduction reduction = Reduction::mean;
    double total = 0;
    double weight = 0;

    double value() const { return reduction == Reduction::mean ? total / weight : total; }
    auto fields() { return std::tie(name, reduction, total, weight); }
  };

  void mean(std::string_view name, double value, double weight = 1) {
    add(name, Reduction::mean, value * weight, weight);
  }
  void sum(std::string_view name, double value) { add(name, Reduction::sum, value, 1); }
  void max(std::string_view name, double value) { add(name, Reduction::max, value, 1); }

  /// `prefix` goes before each of the other's names.
  void merge(const Metrics& other, std::string_view prefix = "");

  /// Makes every mean count as `weight` observations. With 0, the means are dropped.
  void weigh_means(double weight);

  /// NaN if nothing was logged under the name.
  double operator[](std::string_view name) const;
  const std::vector<Entry>& entries() const { return entries_; }

  auto fields() { return std::tie(entries_); }

 private:
  void add(std::string_view name, Reduction reduction, double total, double weight);

  std::vector<Entry> entries_;
};

}  // namespace troupe
