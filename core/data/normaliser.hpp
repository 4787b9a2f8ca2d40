#pragma once

#include <optional>

#include "core/data/moments.hpp"
#include "core/data/observation_layout.hpp"

namespace troupe {

/// The running moments of a vector, in any units, without its outliers.
///
/// A reading is an outlier while it is over 100 times as far from the median as 98% of that number's readings
/// are. Readings far from the bulk are pooled by their power of two, so the verdict is revised as more come:
/// the very first may turn out to be one, and what keeps recurring stops being one.
class Normaliser {
 public:
  struct Outlier {
    size_t index = 0;
    double value = 0;
    double deviations = 0;  ///< From the mean, in standard deviations.
  };

  explicit Normaliser(size_t size = 0) : numbers_(size) {}
  /// Goes on from these moments, with their epsilon, and from the `pools` that were saved with them.
  explicit Normaliser(const Moments& moments, const Batch& pools = {});

  /// From now on the entities of each set share their moments, and only those that are there count.
  void pool_entities(std::span<const SetLeaf> sets);

  /// Any number of vectors, one after another.
  void add(std::span<const float> rows);

  size_t size() const { return numbers_.size(); }
  Moments moments() const;
  std::optional<Outlier> farthest_outlier() const;

  /// What `moments` leaves out of its state. Empty until something has been counted.
  Batch pools() const;

 private:
  struct Pool {
    double key = 0;  ///< The sign and exponent of its readings.
    double count = 0;
    double mean = 0;
    double squares = 0;

    void merge(const Pool& other);
    double distance_from(double centre) const;
  };

  struct Number {
    std::vector<Pool> pools{Pool{.key = -1}};  ///< The first is the bulk.
    Pool ordinary;                             ///< All but the outliers.
    std::optional<Pool> farthest;              ///< Among those.
    double centre = 0;
    double radius = -1;  ///< A reading this near to the centre joins the bulk.

    void add_apart(float value);
    /// `settled` says that there are enough readings to tell the bulk.
    void estimate(bool settled);

    std::optional<SetLeaf> set;     ///< For one of a set's first entity, which has the readings of them all.
    std::optional<size_t> follows;  ///< For one of a later entity: that number.
  };

  void add_some(std::span<const float> rows);

  std::vector<Number> numbers_;
  double count_ = 0;
  double epsilon_ = 0;
};

}  // namespace troupe
