// Lowering convolutions and pooling.

#include "core/backends/cpu/networks/convolution.hpp"
#include "core/backends/cpu/networks/lowering.hpp"
#include "core/graph/shapes.hpp"
#include "core/kernels/pooling.hpp"

namespace troupe::fused {
namespace {

size_t images_of(const Shape& shape) {
  return graph::size_of(std::span(shape).first(shape.size() - 3));
}

Shape key_of(Shape shape, const Kernel::Order& order) {
  shape.push_back(order.by_panel);
  for (const auto& strides : {order.rows, order.columns})
    shape.insert(shape.end(), strides.begin(), strides.end());
  return shape;
}

kernels::Pooling pooling_of(const Shape& inputs, const Node& node) {
  const auto [kernel, stride, before, after] = node.window();
  return {{inputs.end()[-3], node.shape.end()[-3], kernel.height, stride.height, before.height},
          {inputs.end()[-2], node.shape.end()[-2], kernel.width, stride.width, before.width},
          padded(inputs.back())};
}

}  // namespace

/// Planar if it is so already, and otherwise tidy.
Place Lowering::image(Id id) {
  const Place own = places_[id];
  const Storage storage = storage_of(own);
  const size_t height = own.shape.end()[-3], width = own.shape.end()[-2];
  const bool is_one = images_of(own.shape) == 1 && !storage.is_uniform();
  const Place planar =
      Place::packed(0, 0, {own.width(), height, width}).transposed({1, 2, 0}).broadcast(own.shape);
  const bool is_whole = storage.home != Home::pixels || record_[id].width == network_.inputs();
  return is_one && is_whole && own.has_strides_of(planar) ? own : tidy(id);
}

void Lowering::lower_convolution(Id id) {
  const Node& node = record_[id];
  const auto tiled = by_winograd(node.window(), record_[node.inputs[0]].shape, node.shape);
  if (tiled && is_tidy(image(node.inputs[0]), false)) return lower_winograd(id, *tiled);
  const Place from = image(node.inputs[0]), bias = tidy(node.inputs[2]), out = fresh(id);
  const Windows windows(from, storage_of(from).floats, storage_of(from).home == Home::pixels, node.window());
  const Shape shape = record_[node.inputs[1]].shape, by_term = windows.term_strides();
  const Kernel::Order order{.terms = windows.terms(),
                            .width = shape[0],
                            .rows = {0, 0, by_term[0], by_term[1], by_term[2]},
                            .columns = {0, 1}};
  const auto kernel = pack<Kernel>(node.inputs[1], key_of(shape, order), shape, order);
  const size_t weights = graph::size_of(shape);
  emit({{from, bias}, {out}, Step::Kind::rows, out.lines() * weights, rows_for_product(out.lines(), weights)},
       [=, finish = finishing(id).finish](const Frame& frame) {
         windows.forward(frame, (*kernel)[0], frame.data(bias), finish, frame.data(out));
       });
}

void Lowering::lower_convolution_to_weight(Id id) {
  const Node& node = record_[id];
  const Place above = tidy(node.inputs[0]), from = image(node.inputs[1]);
  const auto tiled = by_winograd(node.window(), from.shape, above.shape);
  if (tiled && is_tidy(from, false)) return lower_winograd_to_weight(id, *tiled);
  const Windows windows(from, storage_of(from).floats, storage_of(from).home == Home::pixels, node.window());
  const size_t channels = padded(above.width());
  const Place sums = fresh_sums({windows.terms(), channels});
  const Shape by_term = windows.term_strides();
  places_[id] = {sums.storage,
                 0,
                 node.shape,
                 {1, by_term[0] * channels, by_term[1] * channels, by_term[2] * channels},
                 true};
  emit({{above, from},
        {sums},
        Step::Kind::sum,
        above.lines() * node.width,
        rows_for_product(above.lines(), node.width),
        padded(windows.terms()) / kernels::max_lanes},
       [=](const Frame& frame) { windows.to_weights(frame, frame.data(above), channels, frame.sums(sums)); });
}

void Lowering::lower_convolution_to_input(Id id) {
  const Node& node = record_[id];
  if (const auto tiled = by_winograd(node.window(), record_[node.inputs[0]].shape, node.shape, true))
    return lower_winograd(id, *tiled);
  const Place above = tidy(node.inputs[0]), out = fresh(id);
  const Shape shape = record_[node.inputs[1]].shape;
  const Window window = node.window();
  const size_t channels = shape[0], depth = padded(shape[1]), weights = graph::size_of(shape);
  const Finishing last = finishing(id);
  Work work{
      {above}, {out}, Step::Kind::rows, above.lines() * weights, rows_for_product(above.lines(), weights)};
  if (!last.gate.shape.empty()) work.reads.push_back(last.gate);
  const auto finish = [=, floats = out.floats()](const Frame& frame) {
    if (last.gate.shape.empty()) return;
    kernels::finish(last.finish, frame.data(out), frame.data(last.gate), frame.rows * floats,
                    frame.data(out));
  };

  // With a stride of 1 it is a convolution of the gradient, with the kernel turned round.
  if (window.stride.height == 1 && window.stride.width == 1 && 4 * out.lines() <= 5 * above.lines()) {
    const auto rest = [&](const graph::Extent& padding) {
      return graph::Extent(window.kernel.height - 1 - padding.height,
                           window.kernel.width - 1 - padding.width);
    };
    const Windows windows(above, above.floats(), false,
                          {window.kernel, 1, rest(window.before), rest(window.after)});
    const Kernel::Order order{
        .terms = windows.terms(),
        .width = shape[1],
        .rows = {windows.terms() - channels, 1, 0, 0 - shape[3] * channels, 0 - channels},
        .columns = {0, 0, 1}};
    const auto kernel = pack<Kernel>(node.inputs[1], key_of(shape, order), shape, order);
    return emit(work, [=](const Frame& frame) {
      windows.forward(frame, (*kernel)[0], nullptr, kernels::Finish::none, frame.data(out));
      finish(frame);
    });
  }

  // Otherwise each window's gradient is added to the image, one row of the kernel at a time. An image is a
  // product of its own, since the order of those additions follows the product's tiles.
  const Kernel::Order order{shape[2], channels, shape[3] * depth, 1, {0, 1}, {0, 0, 1, 0, depth}};
  const auto kernel = pack<Kernel>(node.inputs[1], key_of(shape, order), shape, order);
  const size_t height = out.shape.end()[-3], line = out.shape.end()[-2] * depth,
               images = images_of(out.shape);
  const size_t by_y = line + (window.before.width + window.after.width) * depth;
  const size_t padded_floats = (window.before.height + height + window.after.height) * by_y;
  const size_t lefts = above.shape.end()[-2], count = above.lines() / images;
  std::vector<uint32_t> starts(count);
  for (size_t i = 0; i < count; ++i)
    starts[i] = static_cast<uint32_t>(i / lefts * window.stride.height * by_y +
                                      i % lefts * window.stride.width * depth);
  emit(work, [=](const Frame& frame) {
    const bool is_padded = padded_floats > height * line;
    if (is_padded) frame.scratch().image.resize(1, padded_floats);
    for (size_t i = 0; i < frame.rows * images; ++i) {
      float* below = frame.data(out) + i * height * line;
      float* sums = is_padded ? frame.scratch().image[0] : below;
      std::fill_n(sums, padded_floats, 0);
      for (size_t y = 0; y < window.kernel.height; ++y) {
        (*kernel)[y].multiply({.m = count,
                               .a = frame.data(above) + i * count * padded(channels),
                               .a_row = padded(channels),
                               .a_step = 1,
                               .c = sums + y * by_y,
                               .c_rows = starts.data()});
      }
      if (!is_padded) continue;
      copy({sums + window.before.height * by_y + window.before.width * depth, by_y}, height, line,
           {below, line});
    }
    finish(frame);
  });
}

void Lowering::lower_pool(Id id) {
  const Node& node = record_[id];
  const Place from = tidy(node.inputs[0]), out = fresh(id);
  const bool is_max = node.op == Op::max_pool;
  const Place chosen = is_max ? fresh(id, node.shape) : out;
  reserves_[id] = {chosen};
  emit({{from}, {out, chosen}},
       [=, pooling = pooling_of(from.shape, node), images = images_of(from.shape)](const Frame& frame) {
         kernels::pool(pooling, frame.rows * images, frame.data(from), frame.data(out),
                       is_max ? frame.data(chosen) : nullptr);
       });
}

void Lowering::lower_pool_to_input(Id id) {
  const Node& forward = record_[record_[id].inputs[1]];
  const Place above = tidy(record_[id].inputs[0]), out = fresh(id);
  const bool is_max = forward.op == Op::max_pool;
  const Place chosen = is_max ? reserves_.at(record_[id].inputs[1])[0] : above;
  emit({{above, chosen}, {out}},
       [=, pooling = pooling_of(out.shape, forward), images = images_of(out.shape)](const Frame& frame) {
         kernels::pool_backward(pooling, frame.rows * images, frame.data(above),
                                is_max ? frame.data(chosen) : nullptr, frame.data(out));
       });
}

}  // namespace troupe::fused
