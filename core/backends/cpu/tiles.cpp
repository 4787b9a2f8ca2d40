// How a `FusedProgram` takes a batch through its steps, tile by tile, and which threads do what.

#include "core/backends/cpu/program.hpp"

namespace troupe::graph {
namespace {

using Buffer = ParameterStore::Buffer;
using fused::Part;
using kernels::max_lanes;

constexpr size_t usual_tile_rows = 256;
/// A thread may have a tile and a gradient of its own while each has no more floats than this.
constexpr size_t most_own_floats = 1 << 21;
/// A gradient of up to this many floats stays in the cache, and so costs next to nothing to add.
constexpr size_t small_gradient = 1 << 15;

/// Calls `task(first, count)` for runs of whole vectors, on the threads that this much work for each thing
/// pays for.
template <class Task>
void in_slices(ThreadPool& pool, size_t things, size_t work, const Task& task) {
  const size_t parts = std::min(pool.threads_for(things * work), (things + max_lanes - 1) / max_lanes);
  pool.run(parts, parts, [&](size_t part, size_t /*thread*/) {
    const Part::Range own = Part{part, parts}.of(things, max_lanes);
    if (own.size > 0) task(own.first, own.size);
  });
}

}  // namespace

void FusedProgram::run(const Feed& feed) {
  feed_ = feed;
  if (record_.loss) std::ranges::fill(executor_.buffer(Buffer::results), 0);
  for (fused::TouchedRows& touched : executor_.tables()) {
    if (record_.loss) touched.clear(executor_.buffer(Buffer::gradient));
  }
  if (record_.loss && feed.rows == 0) std::ranges::fill(executor_.buffer(Buffer::gradient), 0);
  if (feed.rows == 0) return;
  draw_noise();

  // Batch norm needs every row, and a sequence its earlier steps. A staged loss often has a tile of steps and
  // a few closing rows.
  const bool one_tile =
      mixes_rows_ || !feed.sequences_by_step.empty() || (is_staged() && feed.rows <= 2 * usual_tile_rows);
  tile_rows_ = one_tile ? feed.rows : std::min(feed.rows, usual_tile_rows);
  tiles_ = (feed.rows + tile_rows_ - 1) / tile_rows_;
  const size_t threads = tile_threads();
  if (!memory_.has_room(feed.rows, tile_rows_, threads)) {
    memory_.lay_out(graph_, timetable_, feed.rows, tile_rows_, threads);
    make_steps();
  }
  for (auto& [id, call] : calls_)
    call.passes.resize(std::max({call.passes.size(), threads, is_staged() ? tiles_ : 1}));
  executor_.refresh(networks_);

  for (const Stage& stage : stages_) {
    for (const Step& step : stage.before) step({.count = max_lanes});
    if (record_.loss && &stage == &stages_.back()) return sum_gradients(stage, threads);
    executor_.pool().run(tiles_, threads, [&](size_t index, size_t thread) {
      run_tile(stage, tile_at(index, threads > 1 ? std::optional(thread) : std::nullopt));
    });
  }
}

void FusedProgram::draw_noise() {
  if (!feed_.noise_key) return;
  feed_.noise = noise.make_room(feed_.rows);
  in_slices(executor_.pool(), feed_.rows, 300 * (noise.columns() + 2), [this](size_t first, size_t count) {
    noise.fill(first, count, [this](size_t i) { return feed_.stream(i); });
  });
}

size_t FusedProgram::tiles_in_leaf() const {
  // A sparse table has no gradient but the executor's own.
  if (record_.loss && !executor_.tables().empty()) return tiles_;
  return record_.loss && model_.size() > small_gradient ? 2 : 1;
}

size_t FusedProgram::tile_threads() const {
  const ThreadPool& pool = executor_.pool();
  if (tiles_ == 1 || pool.threads() == 1 || row_floats_ * tile_rows_ > most_own_floats ||
      (record_.loss && model_.size() > most_own_floats))
    return 1;
  const size_t work = row_work_ + record_.size() * fused::work_of_moving;
  const size_t leaf_rows = tiles_in_leaf() * tile_rows_, leaves = (feed_.rows + leaf_rows - 1) / leaf_rows;
  const size_t threads = std::min(pool.threads_for(feed_.rows * work), leaves);
  // Threads that share a tile meet a dozen times in it, and gain about three quarters of their number.
  const size_t turns = (leaves + threads - 1) / threads, sharing = pool.threads_for(tile_rows_ * work / 12);
  return 4 * feed_.rows >= 3 * sharing * turns * leaf_rows ? threads : 1;
}

FusedProgram::Tile FusedProgram::tile_at(size_t index, std::optional<size_t> thread) const {
  const size_t first = index * tile_rows_;
  return {index, {first, std::min(tile_rows_, feed_.rows - first), 0, thread.value_or(0)}, thread};
}

void FusedProgram::run_tile(const Stage& stage, const Tile& tile) {
  std::vector<fused::Call>& calls = tile_spaces_[tile.rows.copy].calls;
  for (const Level& level : stage.levels) {
    calls.clear();
    for (const Id id : level.calls) {
      if (const std::optional<fused::Call> call = call_for(id, tile)) calls.push_back(*call);
    }
    const auto calculate = [&](size_t first, size_t count) {
      for (const Step& step : level.arithmetic) step({tile.rows.first + first, count, first, tile.rows.copy});
    };
    if (tile.thread || executor_.pool().threads() == 1) {
      for (const fused::Call& call : calls) runner_.run(call, tile.rows.copy);
      calculate(0, tile.rows.count);
    } else {
      runner_.run(calls, executor_.pool());
      in_slices(executor_.pool(), tile.rows.count, level.work, calculate);
    }
  }
}

void FusedProgram::sum_gradients(const Stage& stage, size_t threads) {
  ThreadPool& pool = executor_.pool();
  size_t totals = record_.reports.size();
  for (const auto& [index, id] : graph_.derivatives.tensors) totals += model_.tensors()[index].size;
  totals_.resize(tiles_, totals);

  const size_t in_leaf = tiles_in_leaf();
  const auto run_leaf = [&](size_t leaf, float* into, std::optional<size_t> thread) {
    for (size_t index = leaf * in_leaf; index < std::min((leaf + 1) * in_leaf, tiles_); ++index) {
      Tile tile = tile_at(index, thread);
      tile.gradient = into;
      tile.adds = index > leaf * in_leaf;
      run_tile(stage, tile);
      take_totals(tile);
    }
  };
  gradient_sum_.begin((tiles_ + in_leaf - 1) / in_leaf, model_.size(), threads > 1 ? 8 * threads : 1,
                      executor_.buffer(Buffer::gradient).data());
  if (threads == 1) {
    gradient_sum_.run_task(
        0, tile_spaces_[0].spare_gradients, [&](size_t leaf, float* into) { run_leaf(leaf, into, {}); },
        [&](const float* from, float* to) {
          in_slices(pool, model_.size(), fused::work_of_moving, [&](size_t first, size_t count) {
            fused::deliver(from + first, count, to + first, true);
          });
        });
    return give_totals();
  }
  pool.run(gradient_sum_.tasks(), threads, [&](size_t task, size_t thread) {
    gradient_sum_.run_task(task, tile_spaces_[thread].spare_gradients,
                           [&](size_t leaf, float* into) { run_leaf(leaf, into, thread); });
  });
  const size_t parts = pool.threads_for(gradient_sum_.joining_work());
  pool.run(parts, parts, [&](size_t part, size_t /*thread*/) { gradient_sum_.join({part, parts}); });
  give_totals();
}

void FusedProgram::take_totals(const Tile& tile) {
  const Rows& rows = tile.rows;
  const auto total = [&](Id id, size_t column) {
    const float* values = memory_.column(id, record_[id].width == 1 ? 0 : column, rows);
    return record_[id].uniform ? values[0] * static_cast<float>(rows.count)
                               : kernels::sum({values, rows.count});
  };
  float* totals = totals_[tile.index];
  for (const auto& [index, id] : graph_.derivatives.tensors) {
    for (size_t j = 0; j < model_.tensors()[index].size; ++j) *totals++ = total(id, j);
  }
  for (const Record::Named& report : record_.reports) *totals++ = total(report.id, 0) * feed_.weight;
  if (!record_.errors) return;
  std::copy_n(memory_.column(*record_.errors, 0, rows), rows.count,
              &executor_.buffer(Buffer::results)[record_.reports.size() + feed_.first_error + rows.first]);
}

void FusedProgram::give_totals() {
  const std::span<float> gradient = executor_.buffer(Buffer::gradient);
  for (const auto& [begin, end] : unwritten_) std::ranges::fill(gradient.subspan(begin, end - begin), 0);
  for (size_t tile = 0; tile < tiles_; ++tile) {
    const float* totals = totals_[tile];
    for (const auto& [index, id] : graph_.derivatives.tensors) {
      const TensorSpec& tensor = model_.tensors()[index];
      for (float& sum : gradient.subspan(tensor.offset, tensor.size)) sum += *totals++;
    }
    for (float& sum : executor_.buffer(Buffer::results).first(record_.reports.size())) sum += *totals++;
  }
}

}  // namespace troupe::graph
