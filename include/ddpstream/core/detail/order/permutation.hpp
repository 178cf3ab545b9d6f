#pragma once

#include <bit>
#include <cstdint>
#include <initializer_list>

#include "ddpstream/core/detail/base/hash.hpp"
#include "ddpstream/core/index.hpp"

namespace ddpstream::detail {

/// A keyed bijection of [0, size) that needs no table, so any position can be reached at once.
///
/// It is a Feistel network on a grid of `rows` by `columns` that just covers the range: each round
/// shifts one coordinate by a hash of the other. A result that falls off the end goes in again.
class Permutation {
 public:
  /// Few coordinates mean few distinct hashes in a round, so a small grid needs more rounds.
  Permutation(Index size, std::uint64_t key) : Permutation{size, key, size < 4096 ? 6U : 2U} {}

  Permutation(Index size, std::uint64_t key, unsigned double_rounds)
      : size_{static_cast<std::uint64_t>(size)},
        key_{key},
        column_bits_{static_cast<unsigned>(std::bit_width(size_ | 63U)) / 2},
        rows_{((size_ | 63U) >> column_bits_) + 1},
        double_rounds_{double_rounds} {}

  Index operator()(Index position) const {
    const std::uint64_t mask = (std::uint64_t{1} << column_bits_) - 1;
    auto value = static_cast<std::uint64_t>(position);
    do {
      std::uint64_t row = value >> column_bits_;
      std::uint64_t column = value & mask;
      std::uint64_t key = key_;
      for (unsigned round = 0; round < double_rounds_; ++round) {
        row += (scramble(column, key += golden_gamma) * rows_) >> 32U;
        row -= row >= rows_ ? rows_ : 0;
        column = (column + scramble(row, key += golden_gamma)) & mask;
      }
      value = (row << column_bits_) | column;
    } while (value >= size_);
    return static_cast<Index>(value);
  }

 private:
  /// 32 well-mixed bits.
  static std::uint64_t scramble(std::uint64_t coordinate, std::uint64_t key) {
    const std::uint64_t bits = (coordinate ^ key) * 0xbf58476d1ce4e5b9;
    return ((bits ^ (bits >> 32U)) * 0x94d049bb133111eb) >> 32U;
  }

  std::uint64_t size_;
  std::uint64_t key_;
  unsigned column_bits_;
  std::uint64_t rows_;
  unsigned double_rounds_;
};

/// A keyed bijection of [0, size) for a block whose neighbouring samples share memory, as
/// overlapping windows do.
///
/// It permutes segments of 32 neighbours, cuts that sequence into chunks of 16,384 samples, and
/// permutes the samples of each chunk. A chunk so draws on 512 places from all over the block, and
/// what it reads stays in the processor's cache. A plain permutation would fetch each row from
/// memory again for every window that has it.
class LocalPermutation {
 public:
  /// Without `local`, or with too few samples for two chunks, it is a plain `Permutation`.
  LocalPermutation(Index size, std::uint64_t key, bool local)
      : last_chunk_{local && size >= 2 * chunk ? ((size / chunk) - 1) * chunk : 0},
        segmented_{last_chunk_ > 0 ? size - (size % segment) : 0},
        key_{key},
        segments_{segmented_ / segment, mix(key), 1},
        last_{size - last_chunk_, key} {}

  Index operator()(Index position) const { return in_block(in_segments(position)); }

  // Its two halves. Each in a loop of its own is short enough for many positions to overlap.
  [[nodiscard]] Index in_segments(Index position) const {
    return position < last_chunk_ ? within_chunk(position)
                                  : last_chunk_ + last_(position - last_chunk_);
  }

  [[nodiscard]] Index in_block(Index place) const {
    if (place >= segmented_) return place;
    return (segments_(place >> segment_bits) << segment_bits) | (place & (segment - 1));
  }

 private:
  static constexpr int segment_bits = 5;
  static constexpr int chunk_bits = 14;
  static constexpr Index segment = Index{1} << segment_bits;
  static constexpr Index chunk = Index{1} << chunk_bits;

  /// Each step is a bijection of the low bits: adding, multiplying by an odd number, and folding.
  [[nodiscard]] Index within_chunk(Index position) const {
    constexpr std::uint64_t mask = chunk - 1;
    auto bits = static_cast<std::uint64_t>(position);
    std::uint64_t key = ((key_ ^ (bits >> chunk_bits)) * golden_gamma) >> 22U;
    for (const std::uint64_t odd : {0x2545U, 0x1e35U, 0x3779U}) {
      bits = ((bits + key) * odd) & mask;
      bits ^= bits >> (chunk_bits / 2);
      key >>= chunk_bits;
    }
    return (position & ~(chunk - 1)) | static_cast<Index>(bits);
  }

  Index last_chunk_;  // Where it begins. It takes the remainder too.
  Index segmented_;   // The samples that are in whole segments.
  std::uint64_t key_;
  Permutation segments_;
  Permutation last_;
};

}  // namespace ddpstream::detail
