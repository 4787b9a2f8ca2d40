#include "core/data/metrics.hpp"

#include <algorithm>
#include <cmath>

namespace troupe {

void Metrics::merge(const Metrics& other, std::string_view prefix) {
  for (const Entry& entry : other.entries_) {
    add(std::string(prefix) + entry.name, entry.reduction, entry.total, entry.weight);
  }
}

void Metrics::weigh_means(double weight) {
  std::erase_if(entries_,
                [&](const Entry& entry) { return weight == 0 && entry.reduction == Reduction::mean; });
  for (Entry& entry : entries_) {
    if (entry.reduction != Reduction::mean) continue;
    entry.total = entry.value() * weight;
    entry.weight = weight;
  }
}

double Metrics::operator[](std::string_view name) const {
  const auto found = std::ranges::find(entries_, name, &Entry::name);
  return found == entries_.end() ? NAN : found->value();
}

void Metrics::add(std::string_view name, Reduction reduction, double total, double weight) {
  const auto found = std::ranges::find(entries_, name, &Entry::name);
  if (found == entries_.end()) {
    entries_.push_back({std::string(name), reduction, total, weight});
    return;
  }
  found->total = reduction == Reduction::max ? std::max(found->total, total) : found->total + total;
  found->weight += weight;
}

}  // namespace troupe
