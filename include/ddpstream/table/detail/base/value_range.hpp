#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

namespace ddpstream::detail {

/// The least and the greatest value of a column, as they are stored.
struct ValueRange {
  static constexpr double fewest_steps = 100;

  long double least = std::numeric_limits<long double>::infinity();
  long double most = -std::numeric_limits<long double>::infinity();

  void add(const ValueRange& other) {
    least = std::min(least, other.least);
    most = std::max(most, other.most);
  }

  /// Whether there are distinct values. Rounding noise, as in 0.3 and 0.1 + 0.2, does not count.
  [[nodiscard]] bool varies() const {
    const bool whole = least == std::round(least) && most == std::round(most);
    return least < most && (whole || most - least > 1e-15 * std::abs(most));
  }

  /// The greatest absolute value, or 0 if there are no values.
  [[nodiscard]] long double magnitude() const { return std::max({-least, most, 0.0L}); }

  /// Whether it has a value that float32 cannot hold.
  [[nodiscard]] bool overflows() const { return magnitude() > std::numeric_limits<float>::max(); }

  /// Whether the range spans at least `fewest_steps` float32 values, or overflows float32.
  [[nodiscard]] bool is_wide() const {
    if (overflows() || !varies()) return overflows();
    const auto largest = static_cast<float>(magnitude());
    return most - least >= fewest_steps * (largest - std::nextafter(largest, 0.0F));
  }
};

}  // namespace ddpstream::detail
