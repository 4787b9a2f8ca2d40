#include "core/data/observation_layout.hpp"

#include <cstring>
#include <functional>
#include <numeric>

#include "core/data/trajectory.hpp"
#include "core/support/error.hpp"
#include "core/support/text.hpp"

namespace troupe {
namespace {

struct Leaf {
  std::string name;
  const Space* space;
};

void add_leaves(const Space& space, const std::string& name, std::vector<Leaf>& leaves) {
  if (space.parts().empty()) leaves.push_back({name, &space});
  for (const auto& [own, part] : space.parts())
    add_leaves(part, space.is_stack() ? name : name.empty() ? own : fmt::format("{}.{}", name, own), leaves);
}

std::vector<Leaf> leaves_of(const Space& space) {
  std::vector<Leaf> leaves;
  add_leaves(space, "", leaves);
  return leaves;
}

/// How a Box of two to four dimensions holds an image. The first of four counts frames.
struct Form {
  explicit Form(const Space& box) {
    const Shape& shape = box.shape();
    const size_t rank = shape.size();
    const size_t a = rank > 2 ? shape[rank - 3] : 1;
    const size_t b = shape[rank - 2];
    const size_t c = shape[rank - 1];
    // Most images are square. Otherwise the channels are the fewer.
    channels_last = rank > 2 && !box.is_declared_image() && (a == b ? true : b == c ? false : c <= a);
    frames = rank == 4 ? shape[0] : 1;
    std::tie(channels, height, width) = channels_last ? std::tuple(c, a, b) : std::tuple(a, b, c);
  }

  size_t frames, channels, height, width;
  bool channels_last;
};

bool could_be_image(const Space& leaf) {
  return leaf.kind() == Space::Kind::image || (leaf.shape().size() >= 2 && leaf.shape().size() <= 4);
}

/// The largest size of a bound.
float reach_of(const Space& box) {
  return std::max(-std::ranges::min(box.low()), std::ranges::max(box.high()));
}

bool holds_bytes(const Space& box) {
  return box.whole(0) && std::ranges::min(box.low()) >= 0 && std::ranges::max(box.high()) <= 255;
}

bool is_large_grid(const Space& leaf) {
  if (leaf.kind() == Space::Kind::image || leaf.is_declared_image()) return true;
  if (!could_be_image(leaf)) return false;
  const Form form(leaf);
  const size_t least = holds_bytes(leaf)                                          ? 5
                       : leaf.shape().size() > 2 && std::isfinite(reach_of(leaf)) ? 7
                                                                                  : 32;
  return std::min(form.height, form.width) >= least;
}

/// A table of floats, such as a row for each day or car, is no picture. One that is taken for a table is only
/// learnt from more slowly, while convolutions over a table may never see what matters.
bool is_likely_image(const Space& leaf) {
  if (!is_large_grid(leaf)) return false;
  if (leaf.kind() == Space::Kind::image || leaf.is_declared_image() || holds_bytes(leaf)) return true;
  const Form form(leaf);
  const bool square = form.height == form.width;
  const bool has_pixel_bounds =
      reach_of(leaf) == 1 || (reach_of(leaf) == 255 && std::ranges::min(leaf.low()) == 0);
  if (leaf.shape().size() == 2) return square && has_pixel_bounds;
  return square || has_pixel_bounds || (form.channels_last && (form.channels == 1 || form.channels == 3));
}

/// A user's own module expects any other in the shape and the units that the environment gives.
bool is_sure_image(const Space& leaf) {
  if (!is_likely_image(leaf)) return false;
  if (leaf.kind() == Space::Kind::image || leaf.is_declared_image()) return true;
  const Form form(leaf);
  if (leaf.shape().size() == 2)
    return holds_bytes(leaf) && reach_of(leaf) == 255 && std::min(form.height, form.width) >= 32;
  return holds_bytes(leaf) ||
         (std::ranges::min(leaf.low()) == 0 && (reach_of(leaf) == 1 || reach_of(leaf) == 255) &&
          (form.height == form.width || form.channels == 1 || form.channels == 3));
}

std::vector<std::string> names_where(const Space& space, bool (*wanted)(const Space&)) {
  std::vector<std::string> names;
  for (const auto& [name, leaf] : leaves_of(space)) {
    if (wanted(*leaf) && std::ranges::count(names, name) == 0) names.push_back(name);
  }
  return names;
}

std::vector<int64_t> places_of(const ImageLeaf& image, std::span<const size_t> starts, size_t unit) {
  std::vector<int64_t> places;
  places.reserve(image.size());
  for (const size_t start : starts) {
    for (size_t i = 0; i < image.shape[1] * image.shape[2]; ++i)
      places.push_back(static_cast<int64_t>(start / unit + i * image.step));
  }
  return places;
}

template <class T>
void read_channel(const std::byte* first, size_t step, float shift, float scale, std::span<float> pixels) {
  const auto* from = reinterpret_cast<const T*>(first);
  for (size_t i = 0; i < pixels.size(); ++i) pixels[i] = (static_cast<float>(from[i * step]) - shift) * scale;
}

/// Returns whether all were bytes.
bool narrow(const float* __restrict from, size_t count, uint8_t* __restrict to) {
  int changed = 0;
  for (size_t i = 0; i < count; ++i) {
    const float low = from[i] > 0 ? from[i] : 0;
    const auto number = static_cast<int>(low < 255 ? low : 255);
    to[i] = static_cast<uint8_t>(number);
    changed |= static_cast<float>(number) != from[i];
  }
  return changed == 0;
}

}  // namespace

std::vector<std::string> possible_images(const Space& observation) {
  return names_where(observation, could_be_image);
}

std::vector<std::string> large_grids(const Space& observation) {
  return names_where(observation, is_large_grid);
}

std::vector<std::string> likely_images(const Space& observation) {
  return names_where(observation, is_likely_image);
}

std::vector<std::string> sure_images(const Space& observation) {
  return names_where(observation, is_sure_image);
}

Space Space::seeing(std::vector<std::string> images, std::vector<PixelRange> ranges) const {
  if (!ranges.empty() && ranges.size() != images.size())
    fail("there must be a range of pixels for each image");
  for (const auto& [low, high] : ranges) {
    if (!(high > low) || !std::isnormal(high - low)) fail("pixels cannot run from {} to {}", low, high);
    if (kind_ == Kind::image && low != 0) fail("the pixels of an image of bytes start at 0, not {}", low);
  }
  Space space = *this;
  space.pixel_ranges_ = std::move(ranges);
  space.images_ = std::move(images);
  const ObservationLayout layout(space);
  space.packed_bytes_ = layout.packs() ? layout.bytes() : 0;
  return space;
}

void ImageLeaf::read(const std::byte* stored, float* pixels) const {
  const size_t area = shape[1] * shape[2];
  for (size_t channel = 0; channel < offsets.size(); ++channel) {
    (in_bytes ? read_channel<uint8_t> : read_channel<float>)(stored + offsets[channel], step, shift, scale,
                                                             {pixels + channel * area, area});
  }
}

std::vector<int64_t> ImageLeaf::flat_places() const {
  return places_of(*this, numbers, 1);
}

std::vector<int64_t> ImageLeaf::stored_places() const {
  return places_of(*this, offsets, in_bytes ? 1 : sizeof(float));
}

ObservationLayout::ObservationLayout(const Space& space) : size_(space.size()) {
  if (space.kind() == Space::Kind::image || (space.images().empty() && !space.has_sets())) {
    bytes_ = space.bytes();
    if (space.kind() != Space::Kind::image) vector_ = {{.count = size_}};
    if (!space.pixel_ranges().empty()) pixel_scale_ = 1 / space.pixel_ranges()[0].high;
    return;
  }
  size_t first = 0;
  for (const auto& [name, leaf] : leaves_of(space)) {
    const auto place = static_cast<size_t>(std::ranges::find(space.images(), name) - space.images().begin());
    const bool is_image = could_be_image(*leaf) && place < space.images().size();
    const auto range =
        place < space.pixel_ranges().size() ? std::optional(space.pixel_ranges()[place]) : std::nullopt;
    const Run run{first, leaf->size(), bytes_, is_image && holds_bytes(*leaf)};
    if (leaf->kind() == Space::Kind::sequence)
      sets_.push_back({vector_size(), leaf->entity().size(), leaf->limit()});
    is_image ? add_image(name, *leaf, run, range) : vector_.push_back(run);
    runs_.push_back(run);
    names_.push_back(name);
    packs_ = packs_ || run.in_bytes;
    first += run.count;
    bytes_ += sizeof(float) * (run.in_bytes ? (run.count + sizeof(float) - 1) / sizeof(float) : run.count);
  }
}

void ObservationLayout::add_image(const std::string& name, const Space& leaf, const Run& run,
                                  std::optional<PixelRange> range) {
  const Form form(leaf);
  const float reach = range ? range->high - range->low : reach_of(leaf);
  const ImageLeaf own{name,
                      {0, form.height, form.width},
                      run.in_bytes,
                      range ? range->low : 0,
                      std::isfinite(reach) && reach > 0 ? 1 / reach : 1,
                      form.channels_last ? form.channels : 1,
                      {},
                      {}};
  const auto earlier = std::ranges::find(images_, name, &ImageLeaf::name);
  ImageLeaf& image = earlier == images_.end() ? images_.emplace_back(own) : *earlier;
  const auto form_of = [](const ImageLeaf& one) {
    return std::tuple(one.shape[1], one.shape[2], one.in_bytes, one.scale, one.step);
  };
  if (form_of(image) != form_of(own)) fail("the observation has two images called {}", in_quotes(name));
  const size_t area = form.height * form.width;
  for (size_t i = 0; i < form.frames * form.channels; ++i, ++image.shape[0]) {
    const size_t start =
        form.channels_last ? i / form.channels * form.channels * area + i % form.channels : i * area;
    image.numbers.push_back(run.first + start);
    image.offsets.push_back(run.offset + start * (run.in_bytes ? 1 : sizeof(float)));
  }
}

size_t ObservationLayout::vector_size() const {
  return std::transform_reduce(vector_.begin(), vector_.end(), size_t{0}, std::plus(),
                               std::mem_fn(&Run::count));
}

void ObservationLayout::pack(const std::byte* flat, std::byte* stored) const {
  if (!packs_) return static_cast<void>(std::memcpy(stored, flat, bytes_));
  for (size_t i = 0; i < runs_.size(); ++i) {
    const auto [first, count, offset, in_bytes] = runs_[i];
    const float* from = reinterpret_cast<const float*>(flat) + first;
    if (!in_bytes) {
      std::memcpy(stored + offset, from, count * sizeof(float));
      continue;
    }
    std::memset(stored + offset + (count - 1) / sizeof(float) * sizeof(float), 0, sizeof(float));
    if (!narrow(from, count, reinterpret_cast<uint8_t*>(stored + offset))) {
      fail("the observation{} has a pixel that is not a whole number from 0 to 255",
           names_[i].empty() ? "" : "'s image " + in_quotes(names_[i]));
    }
  }
}

Array ObservationLayout::pack(const Array& flat) const {
  if (!packs_) return flat;
  Array stored(DType::u8, {flat.rows(), bytes_});
  for (size_t row = 0; row < flat.rows(); ++row) pack(flat.row(row), &stored.edit_bytes()[row * bytes_]);
  return stored;
}

Array ObservationLayout::unpack(const Array& stored) const {
  Array flat(DType::f32, {stored.rows(), size_});
  for (size_t row = 0; row < stored.rows(); ++row) {
    for (const auto& [first, count, offset, in_bytes] : runs_) {
      (in_bytes ? read_channel<uint8_t>
                : read_channel<float>)(stored.row(row) + offset, 1, 0, 1,
                                       flat.edit<float>().subspan(row * size_ + first, count));
    }
  }
  return flat;
}

void ObservationLayout::read_vectors(const Batch& trajectory, std::vector<float>& numbers,
                                     size_t stride) const {
  if (trajectory.empty()) return;
  const auto kinds = trajectory.view<RowKind>(column::kind);
  const Array& observations = trajectory[column::observation];
  const std::byte* rows = observations.row(0);
  const size_t first = numbers.size();
  const auto steps = static_cast<size_t>(std::ranges::count(kinds, RowKind::step));
  numbers.resize(first + (steps + stride - 1) / stride * vector_size());
  float* to = numbers.data() + first;
  for (size_t row = 0, to_skip = 0; row < kinds.size(); ++row) {
    if (kinds[row] != RowKind::step || to_skip-- > 0) continue;
    to_skip = stride - 1;
    for (const Run& run : vector_)
      to = std::copy_n(reinterpret_cast<const float*>(rows + row * bytes_ + run.offset), run.count, to);
  }
}

}  // namespace troupe
