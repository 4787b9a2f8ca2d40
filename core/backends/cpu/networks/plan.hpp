#pragma once

// A network, lowered for one use to steps over planned memory.

#include <array>
#include <functional>
#include <span>

#include "core/backends/cpu/networks/place.hpp"
#include "core/support/tandem.hpp"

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
  float* gradient = nullptr;  ///< The model's flat one.
  bool adds = false;          ///< Whether to add to what is there.

  Matrix kept;
};

/// What the thread or two that run a network work in. It means nothing between calls.
struct alignas(64) Workspace {
  std::array<Scratch, 2> scratch;
  std::array<Matrix, 2> local;
  Matrix passing, compacted, spread;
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
    batch,    ///< Uniform, and kept with the pass. Each side has a copy, for its part of a sum.
    kept,     ///< With the pass, for the backward pass.
    passing,  ///< In the workspace.
    local,    ///< Likewise, for only one block of rows.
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
  size_t side = 0;
  size_t first = 0;
  size_t rows = 0;
  size_t block = 0;  ///< The rows that local storage has room for.
  Part part = {};    ///< For a step that divides its own work.
  /// For a sum: whether earlier rows are in it already, and whether it is this side's own.
  bool goes_on = false;
  bool is_second = false;

  View view(const Place& place) const;
  float* data(const Place& place) const { return view(place).data; }
  /// Where a sum over these rows goes.
  float* sums(const Place& place) const;
  Scratch& scratch() const { return workspace.scratch[side]; }
  /// The stored observation of one of these rows.
  const std::byte* pixels(size_t row) const;
  /// Those pixels as floats.
  void read_pixels(size_t row, std::span<float> to) const;
};

struct Step {
  enum class Kind : uint8_t {
    rows,       ///< Works on each row apart.
    sum,        ///< Sums over the rows into what it writes. It divides its own work, if it has products.
    sequences,  ///< Takes all the rows, and divides its own work.
    once,       ///< Works on uniform values.
  };

  Kind kind = Kind::rows;
  std::vector<size_t> reads = {}, writes = {};
  size_t products = 0;  ///< For one row.
  /// Blocks of fewer rows would spend too long on its weights, and blocks of more would leave the cache.
  size_t least_rows = 1, most_rows = SIZE_MAX;
  std::function<void(const Frame&)> run = {};
};

/// Steps that a block of rows goes through together.
struct Segment {
  std::vector<Step> steps;
  size_t block = SIZE_MAX;
};

struct Plan {
  /// Groups the steps into segments, and gives each storage its place.
  void arrange(std::vector<Step> forward_steps, std::vector<Step> backward_steps);

  /// `parameters` must last until the next call.
  void load(const float* parameters);
  /// A tandem shares the work between its threads, which changes no bit of any result.
  void forward(Pass& pass, Workspace& workspace, Tandem* tandem) const;
  /// The pass is of no use afterwards.
  void backward(Pass& pass, Workspace& workspace, Tandem* tandem) const;

  /// Floats for each row, and beside those.
  struct Room {
    size_t by_row = 0, fixed = 0;

    size_t floats(size_t rows) const { return by_row * rows + fixed + kernels::max_lanes; }
  };

  std::vector<Storage> storages;
  std::vector<Step> loads;
  std::array<std::vector<Segment>, 2> segments;  ///< Forward, and backward.
  Room kept, passing;
  size_t batch_floats = 0;
  size_t local_floats = 0;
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
    if (own.home == Home::local) return within(workspace.local[side][0], block, 0);
    return within(own.home == Home::kept ? pass.kept[0] + 2 * plan.batch_floats : workspace.passing[0],
                  pass.rows, first);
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
  return own.home == Home::output_gradient ? pass.output_gradient.from(first, place.offset)
                                           : pass.input_gradients[own.index].from(first);
}

}  // namespace troupe::fused
