// Lowering those convolutions that are faster by Winograd's method.

#include "core/kernels/winograd.hpp"

#include "core/backends/cpu/networks/lowering.hpp"

namespace troupe::fused {
namespace {

using kernels::Winograd;

/// Weights [channels, depth, 3, 3] at the points. `turned`, they take a gradient back to the inputs.
class PointWeights final : public Packed {
 public:
  static constexpr size_t kind = 2;

  PointWeights(const Winograd& shape, bool turned)
      : shape_(shape),
        turned_(turned),
        taps_(Winograd::taps, shape.floats_by_point()),
        points_(Winograd::points, shape.floats_by_point()) {}

  void load(const float* weights, Part part) override {
    const auto [first, count] = part.of(shape_.depth);
    const size_t width = padded(shape_.channels);
    for (size_t d = first; d < first + count; ++d) {
      for (size_t c = 0; c < shape_.channels; ++c) {
        const float* own =
            weights + (turned_ ? d * shape_.channels + c : c * shape_.depth + d) * Winograd::taps;
        for (size_t tap = 0; tap < Winograd::taps; ++tap)
          taps_[turned_ ? Winograd::taps - 1 - tap : tap][d * width + c] = own[tap];
      }
    }
    kernels::weights_at_points(taps_[0] + first * width, count * width, taps_.stride(),
                               points_[0] + first * width);
  }
  size_t parts() const override { return shape_.depth; }
  size_t load_work() const override {
    return 2 * Winograd::points * shape_.floats_by_point() * work_of_moving;
  }
  const float* data() const { return points_[0]; }

 private:
  Winograd shape_;
  bool turned_;
  Matrix taps_, points_;
};

/// In products, for one image. Going to a point or from one costs about ten for each channel.
size_t work_of(const Winograd& shape) {
  const size_t transforms = 10 * (padded(shape.depth) + padded(shape.channels));
  return shape.tiles() * Winograd::points * (shape.floats_by_point() + transforms);
}

/// The weights are read once for a run of tiles.
size_t least_rows(const Winograd& shape, size_t images) {
  constexpr size_t tiles = 16;
  return (tiles - 1) / (images * shape.tiles()) + 1;
}

size_t images_in(const Place& place) {
  return place.lines() / (place.shape.end()[-3] * place.shape.end()[-2]);
}

}  // namespace

std::optional<Winograd> Lowering::by_winograd(const Window& window, const Shape& inputs, const Shape& outputs,
                                              bool turned) {
  if (window.kernel.height != 3 || window.kernel.width != 3 || window.stride.height != 1 ||
      window.stride.width != 1)
    return std::nullopt;
  const auto axis = [&](ptrdiff_t index, size_t padding) {
    const auto before = static_cast<ptrdiff_t>(padding);
    return Winograd::Axis{inputs.end()[index], outputs.end()[index], turned ? 2 - before : before};
  };
  const Winograd shape{axis(-3, window.before.height), axis(-2, window.before.width), inputs.back(),
                       outputs.back()};
  const size_t direct = shape.down.outputs * shape.across.outputs * Winograd::taps * shape.floats_by_point();
  return 5 * work_of(shape) < 4 * direct ? std::optional(shape) : std::nullopt;
}

void Lowering::lower_winograd(Id id, const Winograd& shape) {
  const Node& node = record_[id];
  const bool turned = node.op == Op::convolution_to_input;
  const Place from = tidy(node.inputs[0]), bias = turned ? Place() : tidy(node.inputs[2]), out = fresh(id);
  const auto weights = pack<PointWeights>(
      node.inputs[1], {shape.depth, shape.channels, static_cast<size_t>(turned)}, shape, turned);
  const Finishing last = finishing(id);
  const bool is_gated = turned && last.finish != kernels::Finish::none;
  const size_t images = images_in(out);
  Work work{{from}, {out}, Step::Kind::rows, images * work_of(shape), least_rows(shape, images)};
  if (!turned || is_gated) work.reads.push_back(turned ? last.gate : bias);
  emit(work, [=](const Frame& frame) {
    kernels::convolve(shape, frame.rows * images, frame.data(from), weights->data(),
                      turned ? nullptr : frame.data(bias), last.finish,
                      is_gated ? frame.data(last.gate) : nullptr, frame.data(out), frame.scratch().image);
  });
}

void Lowering::lower_winograd_to_weight(Id id, const Winograd& shape) {
  const Node& node = record_[id];
  const Place above = tidy(node.inputs[0]), from = tidy(node.inputs[1]);
  const size_t floats = shape.floats_by_point(), width = padded(shape.channels), images = images_in(above);
  const Place sums = fresh_sums({Winograd::points, floats}), taps = fresh_sums({Winograd::taps, floats});
  places_[id] = {taps.storage, 0, node.shape, {1, width, 3 * floats, floats}, true};
  emit({{above, from}, {sums}, Step::Kind::sum, images * work_of(shape), least_rows(shape, images)},
       [=](const Frame& frame) {
         if (!frame.goes_on) std::fill_n(frame.sums(sums), sums.floats(), 0);
         kernels::convolve_to_weights(shape, frame.rows * images, frame.data(from), frame.data(above),
                                      frame.sums(sums), frame.scratch().image);
       });
  emit({{sums}, {taps}}, [=](const Frame& frame) {
    kernels::gradient_at_taps(frame.data(sums), floats, floats, frame.data(taps));
  });
}

}  // namespace troupe::fused
