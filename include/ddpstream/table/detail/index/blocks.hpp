#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "ddpstream/core/detail/base/shared.hpp"
#include "ddpstream/table/detail/index/group_index.hpp"

namespace ddpstream::detail {

/// A run of whole groups: the unit that is loaded, and that `Shuffle` mixes.
struct BlockSpan {
  Index first = 0;  ///< Its first row in the grouped order.
  Index rows = 0;
  std::size_t first_group = 0;
  std::size_t end_group = 0;
  std::uint64_t serial = next_serial();
};

/// Cuts blocks of about `block_rows` rows. The cuts depend only on the data and that number.
///
/// If the files are in the grouped order, a block may be a quarter longer or much shorter, so as to
/// end with a row group. It then needs few rows from the next row group.
inline std::vector<BlockSpan> cut_blocks(const GroupIndex& index, Index block_rows) {
  const Index most = block_rows + (block_rows / 4);
  std::vector<BlockSpan> blocks;
  auto chunk_end = index.chunk_starts.begin();
  for (std::size_t group = 0; group < index.groups(); ++group) {
    const Index first = index.starts[group];
    const Index rows = blocks.empty() ? most : blocks.back().rows;
    bool cut = rows >= block_rows;
    if (index.in_order) {
      const auto previous = chunk_end;
      while (*chunk_end <= first) ++chunk_end;
      const bool rest_fits = rows + (*chunk_end - first) <= most;
      cut = !rest_fits && (cut || chunk_end != previous);
    }
    if (cut) blocks.push_back({.first = first, .first_group = group});
    blocks.back().rows += index.rows_in(group);
    blocks.back().end_group = group + 1;
  }
  return blocks;
}

/// The rows of a block that come from one chunk, for files that are in the grouped order.
struct BlockPiece {
  std::size_t chunk = 0;
  Index in_chunk = 0;  ///< The first row's offset among the chunk's kept rows.
  Index in_block = 0;
  Index rows = 0;
};

inline std::vector<BlockPiece> pieces_of(const GroupIndex& index, const BlockSpan& block) {
  std::vector<BlockPiece> pieces;
  for (Index row = block.first; row < block.first + block.rows; row += pieces.back().rows) {
    const auto end = std::ranges::upper_bound(index.chunk_starts, row);
    pieces.push_back({.chunk = to_size(end - index.chunk_starts.begin() - 1),
                      .in_chunk = row - end[-1],
                      .in_block = row - block.first,
                      .rows = std::min(*end, block.first + block.rows) - row});
  }
  return pieces;
}

}  // namespace ddpstream::detail
