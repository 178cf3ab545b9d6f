#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "ddpstream/table/detail/decode/tile.hpp"

namespace ddpstream::detail {

/// A view of decoded rows. In memory as in the cache, they are the times,
/// then the labels, then a row-major matrix of features. The first two are the metadata. For what
/// `labels` holds, see `Roles`.
struct Rows {
  std::int64_t* times = nullptr;
  float* labels = nullptr;
  float* features = nullptr;
  Index width = 0;

  static constexpr Index metadata_bytes(Index rows) { return ((12 * rows) + 63) / 64 * 64; }
  static constexpr Index bytes(Index rows, Index width) {
    return metadata_bytes(rows) + (4 * rows * width);
  }

  static Rows in(std::byte* memory, Index rows, Index width) {
    // NOLINTBEGIN(*-reinterpret-cast)
    return {.times = reinterpret_cast<std::int64_t*>(memory),
            .labels = reinterpret_cast<float*>(memory + (8 * rows)),
            .features = reinterpret_cast<float*>(memory + metadata_bytes(rows)),
            .width = width};
    // NOLINTEND(*-reinterpret-cast)
  }

  [[nodiscard]] Rows from(Index row) const {
    return {.times = times + row,
            .labels = labels + row,
            .features = features + (row * width),
            .width = width};
  }

  void copy(const Tile& tile, Index first, Index count) const {
    std::copy_n(tile.times.data() + first, count, times);
    std::copy_n(tile.column(width) + first, count, labels);
    tile.transpose(first, count, width, features);
  }

  void copy(const Rows& other, Index count) const {
    std::copy_n(other.times, count, times);
    std::copy_n(other.labels, count, labels);
    std::copy_n(other.features, count * width, features);
  }

  /// Takes the first `count` as one group, and replaces each NaN in the first `columns` with the
  /// value before it.
  void carry_forward(Index count, Index columns) const {
    for (float* row = features + width; row < features + (count * width); row += width) {
      for (Index i = 0; i < columns; ++i) {
        if (is_nan(row[i])) row[i] = row[i - width];
      }
    }
  }
};

}  // namespace ddpstream::detail
