#pragma once

#include <vector>

#include "ddpstream/core/index.hpp"

namespace ddpstream::detail {

/// How many rows the filter and the policies for nulls and repeats have affected.
struct RowCounts {
  Index filtered = 0;
  Index skipped = 0;
  Index repeats = 0;
  std::vector<Index> nulls{};  ///< For each key column, the time, and each value.

  void add(const RowCounts& other) {
    filtered += other.filtered;
    skipped += other.skipped;
    repeats += other.repeats;
    nulls.resize(other.nulls.size());
    for (std::size_t i = 0; i < nulls.size(); ++i) nulls[i] += other.nulls[i];
  }
};

}  // namespace ddpstream::detail
