#pragma once

#include <algorithm>
#include <atomic>

#include <malloc.h>

#include <arrow/memory_pool.h>

#include "ddpstream/table/detail/decode/row_reader.hpp"

namespace ddpstream::detail {

/// Returns memory that a scan has freed to the kernel, before the blocks are allocated.
inline void release_freed_memory() {
  arrow::default_memory_pool()->ReleaseUnused();
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

/// Divides a table's memory budget between its rows and the threads that decode them.
class Budget {
 public:
  explicit Budget(const Dataset& dataset)
      : dataset_{&dataset},
        bytes_{dataset.options().memory.count()},
        threads_{dataset.spec().threads()} {
    if (dataset.is_remote()) threads_ = std::max(threads_, max_requests);
  }

  [[nodiscard]] Index bytes() const { return bytes_; }

  /// The bytes available for read-ahead and extra threads. The rest is for allocator overhead.
  [[nodiscard]] Index to_fill() const { return bytes_ - (bytes_ / 8); }

  /// The memory that one thread needs to read a chunk. The first call reads the footers.
  [[nodiscard]] Index reader_bytes() const {
    Index most = reader_bytes_;
    if (most > 0) return most;
    for (const Chunk& chunk : dataset_->chunks()) most = std::max(most, to_read(*dataset_, chunk));
    return reader_bytes_ = most;
  }

  /// How many threads of `each` bytes fit beside `taken` bytes. At least 1.
  [[nodiscard]] Index threads(Index taken, Index each) const {
    return std::clamp<Index>((to_fill() - taken) / std::max<Index>(each, 1), 1, threads_);
  }

 private:
  /// The compressed bytes, a page and a dictionary for each column, and a tile.
  static Index to_read(const Dataset& dataset, const Chunk& chunk) {
    constexpr Index page_and_dictionary = 3 << 20;
    Index stored = 0;
    Index decoding = 0;
    dataset.fields(chunk).for_each([&](const Field& field) {
      if (field.leaf < 0) return;
      const ColumnChunkInfo& pages = dataset.file_of(chunk).pages(chunk.row_group, field.leaf);
      stored += std::clamp<Index>(pages.size, 0, RowGroup::max_fetch_bytes);
      decoding += 2 * std::clamp<Index>(pages.uncompressed_size, 0, page_and_dictionary / 2);
    });
    const Index tile =
        std::min(tile_capacity(dataset.width()), chunk.rows) * 4 * (dataset.width() + 8);
    return std::min(stored, RowGroup::max_fetch_bytes) + decoding + tile;
  }

  const Dataset* dataset_;
  Index bytes_;
  Index threads_;
  mutable std::atomic<Index> reader_bytes_ = 0;
};

}  // namespace ddpstream::detail
