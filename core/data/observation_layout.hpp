#pragma once

#include <string>
#include <vector>

#include "core/data/batch.hpp"
#include "core/data/space.hpp"

namespace troupe {

/// The names of the leaves that could be seen as images, such as `camera` or `arm.depth`. The whole
/// observation's is empty, and the frames of a stack share theirs.
std::vector<std::string> possible_images(const Space& observation);
/// Those that are large enough to be one, whatever they hold.
std::vector<std::string> large_grids(const Space& observation);
/// Those among them whose shape and bounds are a picture's, and not a table's.
std::vector<std::string> likely_images(const Space& observation);
/// Those among them that could hardly be anything else.
std::vector<std::string> sure_images(const Space& observation);

/// One image of an observation, with all its frames as channels.
struct ImageLeaf {
  std::string name;
  Shape shape;  ///< Channels, height and width.
  bool in_bytes = false;
  float shift = 0;              ///< Is subtracted from each pixel first.
  float scale = 1;              ///< Brings its range within -1 and 1.
  size_t step = 1;              ///< From one pixel of a channel to the next, in numbers.
  std::vector<size_t> numbers;  ///< Where each channel starts in a flat observation...
  std::vector<size_t> offsets;  ///< ...and in a stored one, in bytes.

  size_t size() const { return shape[0] * shape[1] * shape[2]; }
  /// From a stored observation, scaled and channel by channel.
  void read(const std::byte* stored, float* pixels) const;
  /// For each of those pixels, its place among a flat observation's numbers, or among a stored one's bytes or
  /// floats.
  std::vector<int64_t> flat_places() const;
  std::vector<int64_t> stored_places() const;
};

/// A Sequence among the numbers that belong to no image: its count, and then its entities.
struct SetLeaf {
  size_t first = 0;
  size_t entity_size = 0;
  size_t limit = 0;

  size_t end() const { return first + 1 + limit * entity_size; }
};

/// How an observation is stored in fragments and replay: as it is flat, leaf after leaf, except that an image
/// of whole numbers to 255 is bytes, padded to whole floats. A `Space::image` on its own is bytes already,
/// and has no leaves here.
class ObservationLayout {
 public:
  /// Some of a flat observation's numbers, and where they are stored.
  struct Run {
    size_t first = 0;
    size_t count = 0;
    size_t offset = 0;
    bool in_bytes = false;
  };

  /// It goes by the space's `images()`.
  explicit ObservationLayout(const Space& space);

  const std::vector<ImageLeaf>& images() const { return images_; }
  /// The numbers that belong to no image. The observation normaliser has only these.
  const std::vector<Run>& vector() const { return vector_; }
  size_t vector_size() const;
  const std::vector<SetLeaf>& sets() const { return sets_; }
  /// Whether a stored observation differs from a flat one.
  bool packs() const { return packs_; }
  size_t bytes() const { return bytes_; }
  /// What the pixels of a `Space::image` on its own are multiplied by.
  float pixel_scale() const { return pixel_scale_; }

  /// Throws, naming the image, if a pixel is no byte.
  void pack(const std::byte* flat, std::byte* stored) const;
  /// The same for rows, and the reverse.
  Array pack(const Array& flat) const;
  Array unpack(const Array& stored) const;

  /// Appends the vectors of a trajectory's steps; or of one in every `stride`.
  void read_vectors(const Batch& trajectory, std::vector<float>& numbers, size_t stride = 1) const;

 private:
  void add_image(const std::string& name, const Space& leaf, const Run& run, std::optional<PixelRange> range);

  size_t size_;
  size_t bytes_ = 0;
  bool packs_ = false;
  float pixel_scale_ = 1.0F / 255;
  std::vector<Run> runs_, vector_;
  std::vector<std::string> names_;  ///< Of each run.
  std::vector<ImageLeaf> images_;
  std::vector<SetLeaf> sets_;
};

}  // namespace troupe
