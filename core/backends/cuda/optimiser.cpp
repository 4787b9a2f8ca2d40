#include "core/backends/cuda/optimiser.hpp"

#include <algorithm>

namespace troupe::cuda {
namespace {

using Range = ParameterStore::Range;

constexpr size_t piece_size = 4 * threads, piece_words = 4;
enum Treatment : uint8_t { plain, decayed, assigned, sparse };

/// Runs of weights that are treated alike, as a piece's four words.
void add_run(std::vector<size_t>& runs, Range range, size_t group, Treatment treatment) {
  if (range.begin < range.end) runs.insert(runs.end(), {range.begin, range.end, group, treatment});
}

std::vector<uint32_t> pieces_of(const std::vector<size_t>& runs) {
  std::vector<uint32_t> pieces;
  for (size_t run = 0; run < runs.size(); run += piece_words) {
    for (size_t at = runs[run], end = runs[run + 1]; at < end; at += piece_size)
      pieces.insert(pieces.end(), {narrow(at), narrow(std::min(at + piece_size, end)), narrow(runs[run + 2]),
                                   narrow(runs[run + 3])});
  }
  return pieces;
}

}  // namespace

std::shared_ptr<Routine> Optimiser::start_routine(const Pieces& pieces, size_t arguments) {
  Device& device = queue_.aside();
  auto routine = std::make_shared<Routine>();
  for (const size_t words : {arguments, pieces.size()})
    routine->memory.push_back(device.allocate(words * sizeof(float), "the optimiser's tables"));
  device.upload(routine->memory[1], std::as_bytes(std::span(pieces)));
  return routine;
}

void Optimiser::step_groups(std::span<const ParameterStore::GroupStep> groups) {
  std::vector<size_t> runs;
  std::vector<float> factors;
  // For each table, the numbers of its launch.
  std::vector<std::vector<size_t>> unit_tables, sparse_tables;
  for (size_t g = 0; g < groups.size(); ++g) {
    const auto& [ranges, adam, max_norm, own_decayed, decay, own_assigned, own_unit, own_sparse] = groups[g];
    factors.insert(factors.end(), {adam.beta1, adam.beta2, adam.step_size, adam.spread_correction,
                                   adam.epsilon, max_norm, decay});
    for (auto [begin, end] : ranges) {
      for (const Range& part : own_decayed) {
        if (part.begin < begin || part.end > end) continue;
        add_run(runs, {begin, part.begin}, g, plain);
        add_run(runs, part, g, decayed);
        begin = part.end;
      }
      add_run(runs, {begin, end}, g, plain);
    }
    for (const Range& range : own_assigned) add_run(runs, range, g, assigned);
    for (const auto& [begin, rows, width] : own_unit)
      unit_tables.push_back({groups.size(), g, begin, rows, width});
    for (const ParameterStore::Table& table : own_sparse) {
      add_run(runs, table.range(), g, sparse);
      sparse_tables.push_back({groups.size(), g, table.begin, table.rows, table.width});
    }
  }

  std::shared_ptr<const Routine>& routine = steps_[{groups.size(), runs}];
  if (!routine) {
    const Pieces all = pieces_of(runs);
    const size_t count = all.size() / piece_words;
    const std::shared_ptr<Routine> made = start_routine(all, factors.size());
    for (const size_t words : {count, groups.size() + 1})
      made->memory.push_back(queue_.aside().allocate(words * sizeof(float), "the optimiser's sums"));
    const Span arguments = made->memory[0], pieces = made->memory[1], squares = made->memory[2],
               norms = made->memory[3];
    const Span gradient = buffers_(Buffer::gradient), results = buffers_(Buffer::results);
    const std::vector<Span> stepped{pieces,
                                    arguments,
                                    norms,
                                    gradient,
                                    buffers_(Buffer::weights),
                                    buffers_(Buffer::first_moment),
                                    buffers_(Buffer::second_moment)};
    std::vector launches{launch_of("sum_squares", count * threads, {pieces, gradient, squares}, {0}),
                         launch_of("judge_update", threads, {pieces, squares, results, norms},
                                   {count, groups.size(), results.bytes / sizeof(float) - 1}),
                         launch_of("step_weights", count * threads, stepped, {groups.size()})};
    for (const std::vector<size_t>& table : sparse_tables)
      launches.push_back(launch_of("step_rows", table[3], stepped, table));
    for (const std::vector<size_t>& table : unit_tables)
      launches.push_back(launch_of("project_rows", table[3] * threads, stepped, table));
    made->steps = compile_launches(queue_.aside(), std::move(launches));
    routine = made;
  }
  queue_.add(routine, routine->memory[0], std::as_bytes(std::span(factors)));
}

void Optimiser::move_targets(std::span<const Range> ranges, float share) {
  std::vector<size_t> runs;
  for (const Range& range : ranges) add_run(runs, range, 0, plain);
  std::shared_ptr<const Routine>& routine = moves_[runs];
  if (!routine) {
    const Pieces all = pieces_of(runs);
    const std::shared_ptr<Routine> made = start_routine(all, 1);
    made->steps = compile_launches(
        queue_.aside(),
        {launch_of("move_targets", all.size() / piece_words * threads,
                   {made->memory[1], made->memory[0], buffers_(Buffer::weights), buffers_(Buffer::targets)},
                   {0})});
    routine = made;
  }
  queue_.add(routine, routine->memory[0], std::as_bytes(std::span(&share, 1)));
}

}  // namespace troupe::cuda
