#pragma once

#include <memory>
#include <vector>

namespace ddpstream {
namespace detail {

struct MeasuredRows;

}  // namespace detail

/// A column's mean and standard deviation.
struct Moments {
  double mean = 0;
  double deviation = 1;  ///< Over the rows, not as a sample of them. 1 for a constant column.

  bool operator==(const Moments&) const = default;
};

/// What `measure` finds in a table, and `Normalize` applies to its batches.
struct Normalization {
  std::vector<Moments> features;
  Moments label;

  /// For the library: the rows that `measure` has read, so that a leak can be refused.
  std::shared_ptr<const detail::MeasuredRows> source{};

  bool operator==(const Normalization& other) const {
    return features == other.features && label == other.label;
  }
};

}  // namespace ddpstream
