#include "core/learner/minibatches.hpp"

namespace troupe {

void Minibatches::take(std::span<const RowKind> kind) {
  if (!kind.empty() && kind.back() == RowKind::step) fail("a trajectory's last segment has no closing row");
  sequences_.resize(kind.size());
  size_t steps = 0;
  size_t sequences = 0;
  uint32_t length = 0;
  for (uint32_t row = 0; row < kind.size(); ++row) {
    if (kind[row] != RowKind::step) {
      length = 0;
      continue;
    }
    length = length == longest_ ? 1 : length + 1;
    if (length == 1) ++sequences;
    sequences_[sequences - 1] = {row + 1 - length, length};
    ++steps;
  }
  sequences_.resize(sequences);
  steps_ = steps;
  per_epoch_ = steps == 0 ? 0 : std::min((steps - 1) / size_ + 1, sequences);
}

size_t Minibatches::choose(size_t minibatch, Partition learner, Rng& rng, std::vector<uint32_t>& rows) {
  const Partition part{minibatch % per_epoch_, per_epoch_};
  if (part.rank == 0 && part.count > 1) rng.shuffle(std::span(sequences_));
  const std::span<const Sequence> all = part.of(std::span(sequences_));
  const std::span<const Sequence> own = learner.of(all);
  if (longest_ == 1) {
    rows.resize(own.size());
    std::ranges::transform(own, rows.begin(), &Sequence::first);
    return all.size();
  }
  pack(own, rows);
  size_t steps = 0;
  for (const Sequence& sequence : all) steps += sequence.length;
  return steps;
}

void Minibatches::choose_all(std::span<const RowKind> kind, std::vector<uint32_t>& rows) {
  std::vector<Sequence> closed = sequences_;
  for (Sequence& one : closed) one.length += kind[one.first + one.length] == RowKind::step ? 0 : 1;
  pack(closed, rows);
}

void Minibatches::pack(std::span<const Sequence> sequences, std::vector<uint32_t>& rows) {
  sorted_.assign(sequences.begin(), sequences.end());
  std::ranges::sort(sorted_, std::greater(),
                    [](const Sequence& one) { return std::pair(one.length, one.first); });
  rows.clear();
  sequences_by_step_.clear();
  for (uint32_t step = 0; !sorted_.empty(); ++step) {
    for (const Sequence& sequence : sorted_) rows.push_back(sequence.first + step);
    sequences_by_step_.push_back(sorted_.size());
    while (!sorted_.empty() && sorted_.back().length == step + 1) sorted_.pop_back();
  }
}

}  // namespace troupe
