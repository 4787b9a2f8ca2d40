#pragma once

#include <algorithm>
#include <vector>

#include "core/graph/record.hpp"
#include "core/kernels/lines.hpp"
#include "core/kernels/matrix.hpp"
#include "core/support/rng.hpp"

namespace troupe::graph {

/// What `kernels::fill_uniform` starts from, for a row's context and the index of an `Op::random`.
inline uint32_t seed_of(float first, float second, size_t index) {
  const auto bits = [](float uniform) { return static_cast<uint32_t>(uniform * 0x1p23F); };
  return kernels::mix_bits(
      kernels::mix_bits(bits(first) + static_cast<uint32_t>(index) * kernels::golden_step) + bits(second));
}

/// A record's random numbers. They are drawn on the host, each row's from a stream of its own, so a row gets
/// the same ones on either executor and whichever batch it is in.
class Noise {
 public:
  explicit Noise(const Record& record)
      : kinds_(record.noise), has_pink_(std::ranges::count(kinds_, Record::Noise::pink) > 0) {}

  bool empty() const { return kinds_.empty(); }
  size_t columns() const { return kinds_.size(); }

  /// `stream(row)` gives an `Rng` or a reference to one. The result lasts until the next call.
  template <class Stream>
  const kernels::Matrix* draw(size_t rows, const Stream& stream) {
    if (empty()) return nullptr;
    const kernels::Matrix* values = make_room(rows);
    fill(0, rows, stream);
    return values;
  }

  /// The same in two steps. Threads may each fill some rows, from a multiple of a vector.
  const kernels::Matrix* make_room(size_t rows) {
    values_.resize(kinds_.size(), rows);
    bits_.resize(kinds_.size() * bits_stride());
    return &values_;
  }
  template <class Stream>
  void fill(size_t first, size_t rows, const Stream& stream) {
    const size_t stride = bits_stride();
    for (size_t row = first; row < first + rows; ++row) {
      auto&& rng = stream(row);
      // No store can change a copy, so it stays in registers.
      Rng own = rng;
      for (uint64_t *column = bits_.data(), *end = column + bits_.size(); column != end; column += stride)
        column[row] = own.next();
      rng = own;
      if (!has_pink_) continue;
      rng.tick();
      for (size_t j = 0; j < kinds_.size(); ++j) {
        if (kinds_[j] == Record::Noise::pink) values_[j][row] = rng.pink(j);
      }
    }
    convert(first, rows);
  }

 private:
  /// The spare line keeps columns in different cache sets.
  size_t bits_stride() const { return values_.stride() + 8; }
  void convert(size_t first, size_t rows);

  std::vector<Record::Noise> kinds_;
  bool has_pink_;
  std::vector<uint64_t> bits_;
  kernels::Matrix values_;
};

}  // namespace troupe::graph
