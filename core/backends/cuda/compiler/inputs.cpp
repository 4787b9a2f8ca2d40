#include "core/backends/cuda/compiler/inputs.hpp"

#include <array>
#include <utility>

#include <fmt/format.h>

namespace troupe::cuda {
namespace {

using graph::Op;
using graph::Record;

/// Reading a source takes its address, the row's number and the value, each after the last.
constexpr size_t source_cost = 5;

std::string source_number(size_t source, DType type, size_t stride, std::string_view index) {
  constexpr std::array types{"u8", "int", "long long", "float", "double"};
  return fmt::format("load<{}>(feed.source({}), feed.picked(row) * {}U + {})",
                     types.at(static_cast<size_t>(type)), source, stride, index);
}

TermId of_each_row(Terms& t, size_t width, std::string text, std::vector<Read> reads = {},
                   size_t cost = source_cost) {
  return t.add(
      {.width = width, .rows = t.batch(), .text = std::move(text), .reads = std::move(reads), .cost = cost});
}

TermId leaf_term(Terms& t, size_t source, const ObservationLayout& layout, const ImageLeaf& leaf) {
  const std::vector<int64_t> places = leaf.stored_places();
  const DType type = leaf.in_bytes ? DType::u8 : DType::f32;
  return of_each_row(
      t, leaf.size(),
      fmt::format("return ({} - {}) * {};",
                  source_number(source, type, layout.bytes() / size_of(type), "element<u32>($0, i)"),
                  float_text(leaf.shift), float_text(leaf.scale)),
      {{t.constant({places.begin(), places.end()})}});
}

/// A table has three words for each input: its stored number's place, that number's among the vector's, and
/// which choice it stands for, counted from 1. That is 0 for a continuous number, and all ones for an index.
TermId vector_term(Terms& t, size_t source, const Encoder& encoder) {
  std::vector<uint32_t> table;
  uint32_t number = 0;
  for (const ObservationLayout::Run& run : encoder.layout().vector()) {
    for (size_t i = 0; i < run.count; ++i, ++number) {
      for (uint32_t input = 0; input < encoder.inputs_of(number); ++input) {
        const uint32_t choice = encoder.stays_index(number)     ? UINT32_MAX
                                : encoder.choices()[number] > 0 ? input + 1
                                                                : 0;
        table.insert(table.end(), {narrow(run.offset / sizeof(float) + i), number, choice});
      }
    }
  }
  const TermId filter = t.held(Region::feed, t.layout.filter, 2 * t.layout.filter_size + 1);
  return of_each_row(
      t, encoder.vector_width(),
      fmt::format("const u32 number = element<u32>($0, 3 * i + 1), choice = element<u32>($0, 3 * i + 2); "
                  "const float x = {0}, limit = @1(0, 2 * {1}U); if (choice == ~0U) return x; "
                  "if (choice > 0) return static_cast<u32>(x) + 1 == choice; "
                  "return held((x - @1(0, number)) * @1(0, {1}U + number), -limit, limit);",
                  source_number(source, DType::f32, encoder.layout().bytes() / sizeof(float),
                                "element<u32>($0, 3 * i)"),
                  number),
      {{t.constant(std::move(table))}, {filter}}, 3 * source_cost);
}

TermId observed_term(Terms& t, const Record& record, const graph::Node& node, const Encoder& encoder) {
  const ObservationLayout& layout = encoder.layout();
  if (encoder.space().kind() == Space::Kind::image) {
    return of_each_row(
        t, node.width,
        fmt::format("return {} * {};", source_number(node.index, DType::u8, layout.bytes(), "i"),
                    float_text(layout.pixel_scale())));
  }
  if (node.op == Op::pixels)
    return leaf_term(t, node.index, layout, layout.images()[record.inputs[node.index].image]);
  std::vector<TermId> parts;
  if (encoder.vector_width() > 0) parts.push_back(vector_term(t, node.index, encoder));
  for (const ImageLeaf& leaf : layout.images()) {
    if (node.width > encoder.vector_width()) parts.push_back(leaf_term(t, node.index, layout, leaf));
  }
  return t.join(parts);
}

TermId noise_term(Terms& t, const Record& record, const graph::Node& node) {
  if (t.variant.draws_noise) {
    const bool is_normal = record.noise[node.index] == Record::Noise::normal;
    return of_each_row(t, node.width,
                       fmt::format("return {}_of(drawn_bits(feed.noise_key() + feed.picked(row), {}U + i));",
                                   is_normal ? "normal" : "uniform", node.index),
                       {}, 100);
  }
  const size_t capacity = t.variant.capacity;
  return t.add(
      {.width = node.width,
       .rows = t.batch(),
       .text = "return @0(0, i * #0 + row);",
       .reads = {{t.held(Region::feed, t.layout.noise + node.index * capacity, node.width * capacity)}},
       .numbers = {capacity}});
}

}  // namespace

TermId input_term(Terms& t, const Record& record, const graph::Node& node, const Encoder& encoder) {
  if (node.op == Op::noise) return noise_term(t, record, node);
  if (node.op == Op::observation || node.op == Op::pixels) return observed_term(t, record, node, encoder);
  const std::string number = source_number(node.index, t.variant.types[node.index], node.width, "i");
  if (node.op == Op::column) return of_each_row(t, node.width, fmt::format("return {};", number));
  return of_each_row(t, node.width, fmt::format("return row < element<u32>($0, 0) ? {} : 0;", number),
                     {{t.held(Region::feed, t.layout.starts + 1, 1)}});
}

}  // namespace troupe::cuda
