#pragma once

#include <algorithm>
#include <functional>
#include <mutex>
#include <optional>
#include <vector>

#include "ddpstream/core/detail/order/block_cache.hpp"
#include "ddpstream/table/detail/store/block_source.hpp"
#include "ddpstream/table/detail/store/direct_reader.hpp"
#include "ddpstream/table/detail/store/regroup.hpp"

namespace ddpstream::detail {

/// A block and the memory that holds it.
struct LoadedBlock {
  BigArray memory;
  StoredBlock view;

  static Shared<const StoredBlock> view_of(const Shared<LoadedBlock>& block) {
    return {&block->view, block.owner};
  }
};

/// A table that does not fit in memory, or is prepared. Its blocks are loaded again in every epoch:
/// straight from its files where their layout suits that, and else from a regrouped copy in the
/// cache.
class PagedBlocks final : public BlockSource {
 public:
  /// The memory for a pass that holds any `held` blocks at a time.
  static Index least_bytes(const IndexedTable& table, Index held) {
    if (table.dataset.is_prepared()) return blocks_bytes(table, held);
    if (DirectReader::suits(table)) return blocks_bytes(table, held) + table.budget.reader_bytes();
    return std::max(blocks_bytes(table, held), Regrouping{table}.least_working_bytes());
  }

  explicit PagedBlocks(const IndexedTable& table)
      : table_{&table},
        cache_{footprints(table), std::bind_front(&PagedBlocks::read, this),
               [&table](Index held) { return limits_for(table, held); }} {
    if (DirectReader::suits(table)) {
      direct_.emplace(table);
    } else {
      copy_.emplace(table.cached("rows", [&](CacheFile& file) { Regrouping{table}.into(file); }));
    }
    release_freed_memory();
  }

  Owner begin_pass(Index held) override { return cache_.begin_pass(held); }
  void prefetch(std::size_t block) override { cache_.prefetch(block); }
  Shared<const StoredBlock> load(std::size_t block) override {
    return LoadedBlock::view_of(cache_.load(block));
  }

  Shared<const StoredBlock> metadata(std::size_t number) override {
    const BlockSpan& block = table_->blocks[number];
    BigArray memory{Rows::metadata_bytes(block.rows)};
    metadata_file().read(2 * number, memory.span(0, Rows::metadata_bytes(block.rows)));
    const StoredBlock view = table_->view(block, Rows::in(memory.data(), block.rows, 0));
    return LoadedBlock::view_of(
        share<LoadedBlock>(LoadedBlock{.memory = std::move(memory), .view = view}));
  }

 private:
  static std::vector<Index> footprints(const IndexedTable& table) {
    std::vector<Index> sizes;
    sizes.reserve(table.blocks.size());
    for (const BlockSpan& block : table.blocks)
      sizes.push_back(BigArray::footprint(table.bytes_of(block)));
    return sizes;
  }

  static Index blocks_bytes(const IndexedTable& table, Index count) {
    return sum_of_largest(footprints(table), count);
  }

  static CacheLimits limits_for(const IndexedTable& table, Index held) {
    const Budget& budget = table.budget;
    const Index reader = DirectReader::suits(table) ? budget.reader_bytes() : 0;
    // Each loader needs a block to load into, or it is of no use.
    const Index threads =
        budget.threads(blocks_bytes(table, held), reader + blocks_bytes(table, 1));
    const Index capacity =
        std::max(budget.to_fill() - (threads * reader), blocks_bytes(table, held));
    // A rank that used few blocks needs others next epoch, and the node's page cache has them all.
    return {.capacity = capacity,
            .threads = threads,
            .held = held,
            .frees_a_minority = table.dataset.is_prepared()};
  }

  [[nodiscard]] Shared<LoadedBlock> read(std::size_t number,
                                         const Shared<LoadedBlock>& spare) const {
    const BlockSpan& block = table_->blocks[number];
    BigArray memory = spare ? std::move(spare->memory) : BigArray{};
    memory.resize(table_->bytes_of(block));
    const Index bytes = table_->row_bytes_of(block);
    table_->varlen.read(block, memory.data() + bytes);
    if (direct_) direct_->read(number, memory);
    if (copy_) {
      const Index metadata = Rows::metadata_bytes(block.rows);
      copy_->read(2 * number, memory.span(0, metadata));
      copy_->read((2 * number) + 1, memory.span(metadata, bytes - metadata));
    }
    const StoredBlock view =
        table_->view(block, Rows::in(memory.data(), block.rows, table_->dataset.width()));
    return share<LoadedBlock>(LoadedBlock{.memory = std::move(memory), .view = view});
  }

  /// A file whose section `2 b` has block `b`'s times and labels. Without `copy_` it needs a scan.
  const CacheFile& metadata_file() {
    if (copy_) return *copy_;
    const auto write = [this](CacheFile& file) {
      std::atomic<Index> end = 0;
      file.expect(2 * table_->blocks.size());
      parallel_for("indexing the windows of " + table_->dataset.location(), table_->blocks.size(),
                   table_->threads_over_blocks(), [&](std::size_t number) {
                     const auto block = cache_.load(number);
                     const auto metadata =
                         block->memory.span(0, Rows::metadata_bytes(table_->blocks[number].rows));
                     file.write(2 * number, end.fetch_add(length(metadata)), metadata);
                   });
    };
    const std::scoped_lock lock{mutex_};
    return metadata_file_ ? *metadata_file_
                          : metadata_file_.emplace(table_->cached("metadata", write));
  }

  const IndexedTable* table_;
  std::optional<DirectReader> direct_;
  std::optional<CacheFile> copy_;
  std::mutex mutex_;
  std::optional<CacheFile> metadata_file_;
  BlockCache<LoadedBlock> cache_;
};

}  // namespace ddpstream::detail
