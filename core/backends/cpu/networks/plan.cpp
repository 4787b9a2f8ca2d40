#include "core/backends/cpu/networks/plan.hpp"

#include "core/kernels/vector_math.hpp"

namespace troupe::fused {

float* Frame::sums(const Place& place) const {
  return leaf ? leaf + (plan.storages[place.storage].index - first_sum) + place.offset : data(place);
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

size_t Segment::work(size_t rows) const {
  size_t total = 0;
  for (const Step& step : steps) total += step.work_on(rows);
  return total;
}

void Plan::load(const float* parameters, Part /*part*/) {
  weights = parameters;
  Pass pass;
  Workspace workspace;
  for (const Step& step : loads) step.run({.plan = *this, .pass = pass, .workspace = workspace, .rows = 1});
}

}  // namespace troupe::fused
