#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <limits>
#include <span>
#include <string>
#include <vector>

#include "ddpstream/core/index.hpp"

namespace ddpstream::detail {

/// Tests the bits, so that it also works under -ffast-math.
constexpr bool is_nan(float value) {
  return (std::bit_cast<std::int32_t>(value) & 0x7fffffff) > 0x7f800000;
}

/// Consecutive rows of a file in column-major order, few enough to stay in the CPU cache.
struct Tile {
  /// The sentinel for a null time, equal to pandas' NaT.
  static constexpr std::int64_t null_time = std::numeric_limits<std::int64_t>::min();

  Index size = 0;
  Index capacity = 0;
  std::vector<Index> rows;  ///< The row numbers, counted over all files.

  // The keys, in one of the two forms that a `KeyTable` takes.
  std::vector<std::int64_t> integer_keys;
  std::vector<std::string> other_keys;

  std::vector<std::int64_t> times;  ///< All 0 without a time column.
  std::vector<float> values;        ///< The features, then the label. Null is NaN.

  /// Columns are padded, since otherwise they would all map to the same CPU cache sets.
  [[nodiscard]] Index stride() const { return capacity + 16; }
  [[nodiscard]] float* column(Index i) { return values.data() + (i * stride()); }
  [[nodiscard]] const float* column(Index i) const { return values.data() + (i * stride()); }

  /// Calls `visit(key, first, end)` for each run of rows with one key.
  template <class Visit>
  void for_each_run(const Visit& visit) const {
    const auto runs = [&](const auto* keys) {
      for (Index first = 0, end = 1; first < size; first = end++) {
        while (end < size && keys[end] == keys[first]) ++end;
        visit(keys[first], first, end);
      }
    };
    return other_keys.empty() ? runs(integer_keys.data()) : runs(other_keys.data());
  }

  /// Removes the rows for which `keep` is 0.
  void compact(std::span<const std::uint8_t> keep) {
    const auto squeeze = [&](auto* column) {
      for (std::size_t from = 0, to = 0; column != nullptr && from < keep.size(); ++from) {
        if (keep[from] != 0) std::swap(column[to++], column[from]);
      }
    };
    squeeze(rows.data());
    squeeze(integer_keys.empty() ? nullptr : integer_keys.data());
    squeeze(other_keys.empty() ? nullptr : other_keys.data());
    squeeze(times.data());
    for (Index i = 0; i < length(values) / stride(); ++i) squeeze(column(i));
    size = std::ranges::count(keep, 1);
  }

  /// Writes the first `width` columns of some rows as a row-major matrix.
  void transpose(Index first, Index count, Index width, float* out) const {
    Index row = 0;
    for (; width >= 4 && row + 4 <= count; row += 4) {
      for (Index left = 0; left < width; left += 4) {
        const Index at = std::min(left, width - 4);  // The last square may overlap the one before.
        transpose_square(column(at) + first + row, stride(), out + (row * width) + at, width);
      }
    }
    for (; row < count; ++row) {
      for (Index i = 0; i < width; ++i) out[(row * width) + i] = column(i)[first + row];
    }
  }

 private:
  /// Transposes 4 x 4 floats with 128-bit vectors, which need no flag on x86-64 or Arm64.
  static void transpose_square(const float* in, Index in_stride, float* out, Index out_stride) {
    using Four = float __attribute__((vector_size(16)));
    const auto load = [&](Index i) {
      Four four;
      std::memcpy(&four, in + (i * in_stride), sizeof four);
      return four;
    };
    const auto store = [&](Index i, Four four) {
      std::memcpy(out + (i * out_stride), &four, sizeof four);
    };
    const Four low_01 = __builtin_shufflevector(load(0), load(1), 0, 4, 1, 5);
    const Four low_23 = __builtin_shufflevector(load(2), load(3), 0, 4, 1, 5);
    const Four high_01 = __builtin_shufflevector(load(0), load(1), 2, 6, 3, 7);
    const Four high_23 = __builtin_shufflevector(load(2), load(3), 2, 6, 3, 7);
    store(0, __builtin_shufflevector(low_01, low_23, 0, 1, 4, 5));
    store(1, __builtin_shufflevector(low_01, low_23, 2, 3, 6, 7));
    store(2, __builtin_shufflevector(high_01, high_23, 0, 1, 4, 5));
    store(3, __builtin_shufflevector(high_01, high_23, 2, 3, 6, 7));
  }
};

}  // namespace ddpstream::detail
