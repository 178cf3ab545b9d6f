#pragma once

#include <cmath>
#include <vector>

#include "ddpstream/core/normalization.hpp"

namespace ddpstream::detail {

/// Running sums of one column, taken about its first value so that a large offset costs no
/// precision.
struct ColumnSums {
  double count = 0;
  double origin = 0;
  double sum = 0;
  double squares = 0;

  void add(double value) {
    if (count++ == 0) origin = value;
    sum += value - origin;
    squares += (value - origin) * (value - origin);
  }

  void add(const ColumnSums& other) {
    if (count == 0) origin = other.origin;
    const double shift = other.origin - origin;
    sum += other.sum + (other.count * shift);
    squares += other.squares + (shift * ((2 * other.sum) + (other.count * shift)));
    count += other.count;
  }

  /// A constant column's sums are exactly 0.
  [[nodiscard]] Moments moments() const {
    if (count == 0) return {};
    const double offset = sum / count;
    const double variance = (squares / count) - (offset * offset);
    return {.mean = origin + offset, .deviation = variance > 0 ? std::sqrt(variance) : 1};
  }
};

}  // namespace ddpstream::detail
