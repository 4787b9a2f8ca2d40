#pragma once

// A network, lowered for one use to steps over planned memory.

#include <array>
#include <functional>
#include <span>

#include "core/backends/cpu/networks/place.hpp"
#include "core/backends/cpu/networks/touched_rows.hpp"

namespace troupe::fused {

/// One call to a network, forward and then backward. It belongs to the caller, so the network keeps nothing,
/// and it is reused, so nothing is allocated once it has seen its largest batch.
struct alignas(64) Pass {
  size_t rows = 0;
  /// One for each of the network's inputs, and then any context. The first is in rows. They must last until
  /// any backward pass.
  std::vector<View> inputs;
  Images images;  ///< In place of the first input, for a plan that reads pixels.
  /// Sequences are packed, with no padding: first every one's first step, longest sequence first, then every
  /// second step, and so on. This has the number that reach each step. If it is empty, each row is a
  /// sequence.
  std::span<const size_t> sequences_by_step;
  View outputs;  ///< In columns padded to whole vectors for a head, and otherwise in rows.
  View next_state;

  View output_gradient;  ///< Laid out like the outputs.
  std::vector<View> input_gradients;
  float* gradient = nullptr;      ///< The model's flat one.
  bool adds = false;              ///< Whether to add to what is there.
  std::span<TouchedRows> tables;  ///< The model's sparse ones, which are always added to.

  Matrix kept;
};

/// What one thread runs networks in. It means nothing between calls.
struct alignas(64) Workspace {
  Scratch scratch;
  Matrix local, passing, spare_sums, compacted, spread;
  std::vector<uint32_t> moving_rows;
};

struct Storage {
  /// `Frame::view` relies on their order.
  enum class Home : uint8_t {
    weights,   ///< The model's flat buffer.
    gradient,  ///< Likewise.
    input,
    pixels,
    outputs,
    next_state,
    output_gradient,
    input_gradient,
    loaded,   ///< Follows from the weights alone, and stays with the plan.
    batch,    ///< Uniform, and kept with the pass.
    kept,     ///< With the pass, for the backward pass.
    passing,  ///< From one segment to another.
    local,    ///< Within a segment, for only one block of rows.
  };

  Home home = Home::passing;
  size_t floats = 0;  ///< For each row, or in all if it is uniform.
  size_t index = 0;   ///< Of an input; otherwise where it lies among those of its home.
  size_t skew = 0;    ///< Floats to add to that, whatever the rows.
  /// The caller's, laid out in any way, so that only `copy` and a few steps can take it.
  bool is_loose = false;

  bool is_uniform() const { return home <= Home::gradient || home == Home::loaded || home == Home::batch; }
};

struct Plan;

/// What a step is given: some rows of a pass.
struct Frame {
  const Plan& plan;
  Pass& pass;
  Workspace& workspace;
  float* passing = nullptr;
  View output_gradient = {};
  size_t first = 0;
  size_t rows = 0;
  size_t block = 0;      ///< The rows that local storage has room for.
  Part part = {};        ///< For a step that divides its own work.
  bool goes_on = false;  ///< For a sum: whether earlier rows are in it already.
  /// Where they are only a leaf of a `TreeSum`, this has the segment's sums, from `first_sum` on.
  float* leaf = nullptr;
  size_t first_sum = 0;

  View view(const Place& place) const;
  float* data(const Place& place) const { return view(place).data; }
  /// Where a sum over these rows goes.
  float* sums(const Place& place) const;
  Scratch& scratch() const { return workspace.scratch; }
  /// The stored observation of one of these rows.
  const std::byte* pixels(size_t row) const;
  /// Those pixels as floats.
  void read_pixels(size_t row, std::span<float> to) const;
};

struct Step {
  enum class Kind : uint8_t {
    rows,       ///< Works on each row apart.
    sum,        ///< Sums over the rows into what it writes.
    sequences,  ///< Takes all the rows, and divides its own work.
    once,       ///< Works on uniform values.
  };

  Kind kind = Kind::rows;
  std::vector<size_t> reads = {}, writes = {};
  size_t work = 0;   ///< For one row.
  size_t parts = 1;  ///< The most that it can divide its own work into, by `Frame::part`.
  /// Blocks of fewer rows would spend too long on its weights, and blocks of more would leave the cache.
  size_t least_rows = 1, most_rows = SIZE_MAX;
  std::function<void(const Frame&)> run = {};

  size_t work_on(size_t rows) const { return kind == Kind::once ? work : work * rows; }
};

/// Floats for each row, and beside those.
struct Room {
  size_t by_row = 0, fixed = 0;

  size_t floats(size_t rows) const { return by_row * rows + fixed + kernels::max_lanes; }
};

/// Steps that a block of rows goes through together, or else steps that each take all the rows.
struct Segment {
  std::vector<Step> steps;
  bool runs_apart = false;  ///< The second kind, in which no step depends on another.
  /// A block's rows. Where the least is `SIZE_MAX`, more are always better, and no step is a sum.
  size_t block = SIZE_MAX, least_rows = 1;
  Room local = {};
  /// Its sums lie together among the pass's uniform values. Each run of `leaf_rows` is summed by itself.
  size_t first_sum = 0, sum_floats = 0, leaf_rows = 0;

  size_t work(size_t rows) const;
};

struct Plan final : Packed {
  /// Groups the steps into segments, and gives each storage its place.
  void arrange(std::vector<Step> forward_steps, std::vector<Step> backward_steps);

  /// Takes the model's flat buffer, which must last until the next call.
  void load(const float* parameters, Part part) override;
  size_t parts() const override { return 1; }
  size_t load_work() const override { return loaded.columns() * work_of_moving; }

  std::vector<Storage> storages;
  std::vector<Step> loads;
  std::array<std::vector<Segment>, 2> segments;  ///< Forward, and backward.
  Room kept, passing;
  size_t batch_floats = 0;
  /// Whether the backward pass may leave out the rows that have no gradient.
  bool compacts = false;
  size_t outputs = 0;
  std::vector<size_t> input_widths;
  const float* weights = nullptr;
  Matrix loaded;
};

/// Every step calls this several times, and a switch's indirect jump would often be mispredicted.
[[gnu::always_inline]] inline View Frame::view(const Place& place) const {
  using Home = Storage::Home;
  const Storage& own = plan.storages[place.storage];
  const auto within = [&](float* room, size_t capacity, size_t row) {
    return View{room + own.index * capacity + own.skew + row * own.floats + place.offset, own.floats, 1};
  };
  if (own.home >= Home::kept) {
    if (own.home == Home::local) return within(workspace.local[0], block, 0);
    return within(own.home == Home::kept ? pass.kept[0] + plan.batch_floats : passing, pass.rows, first);
  }
  if (own.home >= Home::loaded) {
    const float* room = own.home == Home::loaded ? plan.loaded[0] : pass.kept[0];
    return {const_cast<float*>(room) + own.index + place.offset, 0, 1};
  }
  if (own.home <= Home::gradient)
    return {(own.home == Home::weights ? const_cast<float*>(plan.weights) : pass.gradient) + place.offset, 0,
            1};
  if (own.home <= Home::pixels)
    return own.home == Home::input ? pass.inputs[own.index].from(first, place.offset) : View();
  if (own.home <= Home::next_state)
    return own.home == Home::outputs ? pass.outputs.from(first, place.offset) : pass.next_state.from(first);
  return own.home == Home::output_gradient ? output_gradient.from(first, place.offset)
                                           : pass.input_gradients[own.index].from(first);
}

}  // namespace troupe::fused
