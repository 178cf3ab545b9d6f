#pragma once

#include <vector>

#include "ddpstream/table/detail/index/indexed_table.hpp"

namespace ddpstream::detail {

/// Decodes blocks straight from files that are in the grouped order.
///
/// A block's last group usually extends into the next chunk. Fetching that whole chunk for a few
/// rows would nearly double an epoch's I/O, so those rows, the "seam", are cached once.
class DirectReader {
 public:
  /// Whether an epoch would read little more than each chunk once. Row groups that are much longer
  /// than a block would be read again for each of their blocks.
  static bool suits(const IndexedTable& table) {
    if (!table.index.in_order || table.dataset.is_prepared()) return false;
    Index read = 0;
    for (const BlockSpan& block : table.blocks) {
      for (const BlockPiece& piece : pieces_of(table.index, block)) {
        if (!is_seam(table, piece)) read += kept_in(table, piece.chunk);
      }
    }
    return 2 * read <= 3 * table.index.rows();
  }

  explicit DirectReader(const IndexedTable& table)
      : table_{&table},
        seams_{table.cached("seams", [&](CacheFile& file) { write_seams(table, file); })} {}

  void read(std::size_t number, const BigArray& memory) const {
    const BlockSpan& block = table_->blocks[number];
    const Index width = table_->dataset.width();
    const Rows rows = Rows::in(memory.data(), block.rows, width);
    for (const BlockPiece& piece : pieces_of(table_->index, block)) {
      if (is_seam(*table_, piece)) {
        std::vector<std::byte> seam(to_size(Rows::bytes(piece.rows, width)));
        seams_.read(piece.chunk, seam);
        rows.from(piece.in_block).copy(Rows::in(seam.data(), piece.rows, width), piece.rows);
      } else {
        table_->decode(piece.chunk, piece.in_chunk, piece.rows, rows.from(piece.in_block));
      }
    }
    table_->fill_nulls(block, rows);
  }

 private:
  static Index kept_in(const IndexedTable& table, std::size_t chunk) {
    return table.index.chunk_starts[chunk + 1] - table.index.chunk_starts[chunk];
  }

  static bool is_seam(const IndexedTable& table, const BlockPiece& piece) {
    return piece.in_block > 0 && 8 * piece.rows <= kept_in(table, piece.chunk);
  }

  /// Writes each seam to the section with its chunk's number.
  static void write_seams(const IndexedTable& table, CacheFile& file) {
    const Index width = table.dataset.width();
    std::atomic<Index> end = 0;
    file.expect(table.dataset.chunks().size());
    const Index threads =
        table.budget.threads(table.budget.bytes() / 4, table.budget.reader_bytes());
    parallel_for("indexing the blocks of " + table.dataset.location(), table.blocks.size(), threads,
                 [&](std::size_t block) {
                   const BlockPiece piece = pieces_of(table.index, table.blocks[block]).back();
                   if (!is_seam(table, piece)) return;
                   std::vector<std::byte> seam(to_size(Rows::bytes(piece.rows, width)));
                   table.decode(piece.chunk, 0, piece.rows,
                                Rows::in(seam.data(), piece.rows, width));
                   file.write(piece.chunk, end.fetch_add(length(seam)), seam);
                 });
  }

  const IndexedTable* table_;
  CacheFile seams_;
};

}  // namespace ddpstream::detail
