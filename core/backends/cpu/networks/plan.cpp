#include "core/backends/cpu/networks/plan.hpp"

#include <cstring>
#include <utility>

#include "core/kernels/vector_math.hpp"

namespace troupe::fused {
namespace {

using Home = Storage::Home;

/// Below this many multiplications, a step is done before another core has fetched its data.
constexpr size_t shared_products = 1 << 21;

void run_whole(const Segment& segment, const Frame& all, Tandem* tandem) {
  for (const Step& step : segment.steps) {
    if (step.kind != Step::Kind::once && tandem && all.rows * step.products >= shared_products) {
      tandem->run([&](size_t side) {
        Frame own = all;
        own.side = side;
        own.part = {side, 2};
        if (step.kind == Step::Kind::rows) {
          const auto [first, rows] =
              std::exchange(own.part, {}).of(all.rows, all.rows < 64 ? 1 : kernels::max_lanes);
          std::tie(own.first, own.rows) = std::pair(first, rows);
        }
        if (own.rows > 0) step.run(own);
      });
    } else if (step.kind == Step::Kind::once) {
      Frame once = all;
      once.rows = 1;
      step.run(once);
    } else {
      step.run(all);
    }
  }
}

/// Each side takes half of the rows, and the two parts of each sum are then added.
void run_blocks(const Segment& segment, const Frame& all, Tandem* tandem) {
  const size_t middle = all.rows <= segment.block ? all.rows : (all.rows + 1) / 2;
  const auto run_half = [&](size_t half) {
    Frame own = all;
    own.side = tandem ? half : 0;
    own.block = segment.block;
    own.is_second = half == 1;
    const size_t begin = half * middle, end = half == 0 ? middle : all.rows;
    for (own.first = begin; own.first < end; own.first += own.rows) {
      own.rows = std::min(segment.block, end - own.first);
      own.goes_on = own.first > begin;
      for (const Step& step : segment.steps) step.run(own);
    }
  };
  if (middle == all.rows) return run_half(0);
  tandem ? tandem->run(run_half) : (run_half(0), run_half(1));
  for (const Step& step : segment.steps) {
    if (step.kind != Step::Kind::sum) continue;
    float* sums = all.data({step.writes[0]});
    deliver(sums + all.plan.batch_floats, all.plan.storages[step.writes[0]].floats, sums, true);
  }
}

void run(std::span<const Segment> segments, const Frame& all, Tandem* tandem) {
  all.workspace.passing.resize(1, all.plan.passing.floats(all.pass.rows));
  for (size_t side = 0; side < (tandem ? 2 : 1); ++side)
    all.workspace.local[side].resize(1, all.plan.local_floats);
  for (const Segment& segment : segments)
    segment.block == SIZE_MAX ? run_whole(segment, all, tandem) : run_blocks(segment, all, tandem);
}

/// Keeps only the rows whose gradient is not 0, in that and in the pass. Returns them.
std::span<const uint32_t> compact(const Frame& all) {
  Matrix& compacted = all.workspace.compacted;
  compacted.resize(all.plan.outputs, all.rows);
  std::vector<uint32_t>& moving = all.workspace.moving_rows;
  moving.resize(all.rows);
  size_t count = 0;
  for (uint32_t row = 0; row < all.rows; ++row) {
    bool moves = false;
    for (size_t j = 0; j < compacted.rows(); ++j)
      moves |= (compacted[j][count] = *all.pass.output_gradient.from(row, j).data) != 0;
    moving[count] = row;
    count += static_cast<size_t>(moves);
  }
  for (size_t storage = 0; storage < all.plan.storages.size(); ++storage) {
    if (all.plan.storages[storage].home != Home::kept) continue;
    const View own = all.view({storage});
    for (size_t row = 0; row < count; ++row) {
      if (moving[row] != row) std::memcpy(own.row(row), own.row(moving[row]), sizeof(float) * own.by_row);
    }
  }
  all.pass.output_gradient = View::of_columns(compacted);
  return {moving.data(), count};
}

/// Puts the first rows in the places of those that were moving, with zeros between.
void spread(View view, std::span<const uint32_t> moving, size_t rows, size_t units, Matrix& aside) {
  aside.resize(units, rows + kernels::max_lanes);
  copy(view, moving.size(), units, View::of_columns(aside));
  for (size_t j = 0; j < units && view.by_unit != 1; ++j) std::fill_n(view.from(0, j).data, rows, 0);
  for (size_t row = 0; row < rows && view.by_unit == 1; ++row) std::fill_n(view.row(row), units, 0);
  for (size_t j = 0; j < units; ++j) {
    for (size_t i = 0; i < moving.size(); ++i) *view.from(moving[i], j).data = aside[j][i];
  }
}

}  // namespace

float* Frame::sums(const Place& place) const {
  return data(place) + (is_second ? plan.batch_floats : 0);
}

const std::byte* Frame::pixels(size_t row) const {
  const Images& images = pass.images;
  return images.pixels + (images.picked ? images.picked[first + row] : first + row) * images.row_bytes;
}

void Frame::read_pixels(size_t row, std::span<float> to) const {
  const Images& images = pass.images;
  images.leaf ? images.leaf->read(pixels(row), to.data())
              : kernels::scale_pixels(pixels(row), images.scale, to);
}

void Plan::load(const float* parameters) {
  weights = parameters;
  Pass pass;
  Workspace workspace;
  for (const Step& step : loads) step.run({.plan = *this, .pass = pass, .workspace = workspace, .rows = 1});
}

void Plan::forward(Pass& pass, Workspace& workspace, Tandem* tandem) const {
  pass.kept.resize(1, 2 * batch_floats + kept.floats(pass.rows));
  run(segments[0], {.plan = *this, .pass = pass, .workspace = workspace, .rows = pass.rows}, tandem);
}

void Plan::backward(Pass& pass, Workspace& workspace, Tandem* tandem) const {
  Frame all{.plan = *this, .pass = pass, .workspace = workspace, .rows = pass.rows};
  if (!compacts) return run(segments[1], all, tandem);
  // Where a loss takes the lower of two critics, each has a gradient in only half the rows.
  const std::span<const uint32_t> moving = compact(all);
  all.rows = moving.size();
  if (all.rows > 0) run(segments[1], all, tandem);
  for (const Storage& storage : storages) {
    if (storage.home != Home::input_gradient) continue;
    spread(pass.input_gradients[storage.index], moving, pass.rows, input_widths[storage.index],
           workspace.spread);
  }
}

}  // namespace troupe::fused
