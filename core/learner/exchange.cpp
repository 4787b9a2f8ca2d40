#include "core/learner/exchange.hpp"

#include <algorithm>

#include "core/kernels/vector_math.hpp"
#include "core/support/error.hpp"
#include "core/support/text.hpp"

namespace troupe {
namespace {

size_t numbers_in(const Share& share) {
  size_t count = 0;
  for (const Batch& policy : share.gradients) {
    for (const Column& column : policy.columns()) count += column.array.rows();
  }
  return count;
}

/// Without a copy.
Share part_for(Partition owner, const Share& whole) {
  Share part{{}, whole.metrics};
  for (const Batch& policy : whole.gradients) {
    Batch& own = part.gradients.emplace_back();
    for (const auto& [name, array] : policy.columns()) {
      const size_t first = owner.begin(array.rows());
      own.add(name, array.part(first * sizeof(float), DType::f32, {owner.end(array.rows()) - first}));
    }
  }
  return part;
}

Share joined_parts(std::span<const Share> parts) {
  Share whole;
  for (size_t p = 0; p < parts.front().gradients.size(); ++p) {
    Batch& policy = whole.gradients.emplace_back();
    for (const auto& [name, first] : parts.front().gradients[p].columns()) {
      size_t size = 0;
      for (const Share& part : parts) size += part.gradients.at(p).view<float>(name).size();
      auto next = policy.add(name, Array(DType::f32, {size})).edit<float>().begin();
      for (const Share& part : parts) next = std::ranges::copy(part.gradients[p].view<float>(name), next).out;
    }
  }
  return whole;
}

}  // namespace

Share sum_of(std::span<const Share> shares) {
  Share total;
  for (const Share& share : shares) total.metrics.merge(share.metrics);
  for (size_t p = 0; p < shares.front().gradients.size(); ++p) {
    Batch& policy = total.gradients.emplace_back();
    for (const auto& [name, first] : shares.front().gradients[p].columns()) {
      const std::span<float> sum = policy.add(name, Array::of(first.view<float>())).edit<float>();
      for (const Share& share : shares.subspan(1)) {
        const auto term = share.gradients.at(p).view<float>(name);
        if (term.size() != sum.size()) fail("two learners disagree on the size of {}", in_quotes(name));
        kernels::blend(sum, 1, term, 1);
      }
    }
  }
  return total;
}

void Exchange::begin(int64_t update, const Share& own) {
  update_ = update;
  own_numbers_ = numbers_in(own);
  sent_numbers_ = 0;
  // Each starts with its neighbour, so that they do not all write to one learner first.
  for (size_t step = 1; step <= place_.count; ++step) {
    const size_t to = (place_.rank + step) % place_.count;
    give(to, false, swaps() ? own : part_for({to, place_.count}, own));
  }
}

void Exchange::take(const GradientPart& part) {
  if (part.generation == generation_) (part.is_sum ? sums_ : terms_)[part.update][part.rank] = part.share;
}

std::optional<Share> Exchange::finish(Metrics& metrics) {
  std::optional<Share> total;
  if (const auto terms = take_complete(terms_)) {
    Share sum = sum_of(*terms);
    called_back_ = std::exchange(sum.metrics, {});
    for (size_t step = 1; step <= place_.count && !swaps(); ++step)
      give((place_.rank + step) % place_.count, true, sum);
    if (swaps()) total = std::move(sum);
  }
  if (const auto sums = take_complete(sums_)) total = joined_parts(*sums);
  if (!total) return total;
  total->metrics = std::exchange(called_back_, {});
  metrics.mean("gradients_sent", static_cast<double>(sent_numbers_) / static_cast<double>(own_numbers_));
  return total;
}

void Exchange::give(size_t to, bool is_sum, Share share) {
  const GradientPart part{update_, place_.rank, is_sum, std::move(share), generation_};
  if (to == place_.rank) return take(part);
  sent_numbers_ += numbers_in(part.share);
  send_(to, part);
}

std::optional<std::vector<Share>> Exchange::take_complete(Arrivals& arrivals) const {
  const auto found = arrivals.find(update_);
  if (found == arrivals.end() || found->second.size() < place_.count) return std::nullopt;
  std::vector<Share> by_rank;
  for (auto& [rank, share] : found->second) by_rank.push_back(std::move(share));
  arrivals.erase(found);
  return by_rank;
}

}  // namespace troupe
