#pragma once

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstring>
#include <optional>
#include <span>
#include <tuple>
#include <vector>

#include "ddpstream/table/detail/index/indexed_table.hpp"
#include "ddpstream/table/detail/store/sort_keys.hpp"
#include "ddpstream/table/detail/store/spill.hpp"

namespace ddpstream::detail {

/// An external distribution sort of rows into their blocks, with bounded memory. Without
/// `with_values` it sorts only keys and times, for `for_each_group`.
///
/// The index gives every block's size, so each block has a fixed region of the file. One pass over
/// the data partitions the rows into the regions, in any order. Then each region is sorted
/// separately, and overwritten with the finished block.
class Regrouping {
 public:
  explicit Regrouping(const IndexedTable& table, bool with_values = true)
      : table_{&table},
        width_{with_values ? table.dataset.width() : 0},
        record_{RecordHeader::record_bytes(width_)},
        low_bits_{static_cast<unsigned>(std::bit_width(to_size(table.largest_block().rows)))} {
    if (low_bits_ + static_cast<unsigned>(std::bit_width(to_size(table.dataset.rows()))) <= 64)
      return;
    fail({table.dataset.location(), ": ", table.dataset.rows(),
          " rows cannot be regrouped into blocks of up to ", table.largest_block().rows,
          "; lower block_rows, or add a column to the key"});
  }

  /// The row number in the files of a sort key from `for_each_group`.
  [[nodiscard]] std::uint64_t row_of(const SortKey& sort_key) const {
    return sort_key.order >> low_bits_;
  }

  /// The memory that one thread needs.
  [[nodiscard]] Index least_working_bytes() const {
    return std::max(table_->budget.reader_bytes() + least_spill_bytes(), sorting_bytes());
  }

  /// Writes block `b`'s times and labels to section `2 b`, and its features to section `2 b + 1`.
  void into(CacheFile& file) const {
    file.expect(2 * table_->blocks.size());
    sort_all(file, [&](std::size_t number, Workspace& work) {
      const BlockSpan& block = table_->blocks[number];
      const Index metadata = Rows::metadata_bytes(block.rows);
      assemble(block, work);
      file.write(2 * number, offset(number), work.sorted.span(0, metadata));
      file.write((2 * number) + 1, offset(number) + metadata,
                 work.sorted.span(metadata, table_->row_bytes_of(block) - metadata));
    });
  }

  /// The size of the scratch data.
  [[nodiscard]] Index bytes() const { return offset(table_->blocks.size()); }

  /// Calls `visit(sort_keys)` for each group, from any thread. `scratch` acts as a `CacheFile`.
  void for_each_group(const auto& scratch, const auto& visit) const {
    sort_all(scratch, [&](std::size_t number, const Workspace& work) {
      const BlockSpan& block = table_->blocks[number];
      for (std::size_t group = block.first_group; group < block.end_group; ++group) {
        visit(std::span{work.sort_keys}.subspan(to_size(table_->index.starts[group] - block.first),
                                                to_size(table_->index.rows_in(group))));
      }
    });
  }

 private:
  struct Workspace {
    BigArray records;
    BigArray sorted;
    std::vector<SortKey> sort_keys{};
    KeySorter sorter{};
  };

  [[nodiscard]] std::uint64_t low(std::uint64_t word) const {
    return word & ((std::uint64_t{1} << low_bits_) - 1);
  }

  /// Where a block's region begins. Each has room for the padding of `Rows`.
  [[nodiscard]] Index offset(std::size_t block) const {
    const Index first =
        block < table_->blocks.size() ? table_->blocks[block].first : table_->index.rows();
    return ((first * record_ / 64) + (2 * static_cast<Index>(block))) * 64;
  }

  [[nodiscard]] Index least_spill_bytes() const {
    return std::min(length(table_->blocks) * std::max<Index>(record_, 8192), bytes());
  }

  [[nodiscard]] Index sorting_bytes() const {
    const BlockSpan& largest = table_->largest_block();
    return (largest.rows * (record_ + Index{sizeof(SortKey)})) + Rows::bytes(largest.rows, width_);
  }

  /// How many threads of `each` bytes fit, leaving a quarter of the budget free.
  [[nodiscard]] Index threads_that_take(Index each) const {
    return table_->budget.threads(table_->budget.bytes() / 4, each);
  }

  void sort_all(const auto& file, const auto& finish) const {
    // Large spill buffers make for large writes, but must leave memory for the reading threads.
    partition(std::clamp(table_->budget.bytes() / 32, least_spill_bytes(),
                         std::max(least_spill_bytes(), length(table_->blocks) << 16)),
              file);
    const Index threads =
        std::min(threads_that_take(sorting_bytes()), table_->dataset.spec().threads());
    const BlockSpan& largest = table_->largest_block();
    std::vector<Workspace> workspaces;
    while (length(workspaces) < threads) {
      workspaces.push_back({.records = BigArray{largest.rows * record_},
                            .sorted = BigArray{Rows::bytes(largest.rows, width_)}});
    }
    parallel_for("sorting " + table_->dataset.location(), table_->blocks.size(), threads,
                 [&](std::size_t number, std::size_t thread) {
                   const BlockSpan& block = table_->blocks[number];
                   Workspace& work = workspaces[thread];
                   file.read_at(offset(number), work.records.span(0, block.rows * record_));
                   sort(block, work);
                   finish(number, work);
                 });
  }

  void partition(Index spill_bytes, const auto& file) const {
    const GroupIndex& index = table_->index;
    const KeyTable groups = index.key_table();
    std::vector<std::uint32_t> block_of(index.groups());
    for (std::uint32_t number = 0; const BlockSpan& block : table_->blocks) {
      for (std::size_t group = block.first_group; group < block.end_group; ++group)
        block_of[group] = number;
      ++number;
    }

    std::vector<std::atomic<Index>> filled(table_->blocks.size());
    const auto deliver = [&](std::size_t block, std::span<const std::byte> records) {
      const Index at = filled[block].fetch_add(length(records));
      if (at + length(records) > table_->blocks[block].rows * record_) fail_changed();
      file.write_at(offset(block) + at, records);
    };
    const Index threads = threads_that_take(table_->budget.reader_bytes() + spill_bytes);
    std::vector<std::optional<SpillBuffers<decltype(deliver)>>> spills(to_size(threads));
    parallel_for(
        "regrouping " + table_->dataset.location(), table_->dataset.chunks().size(), threads,
        [&](std::size_t chunk, std::size_t thread) {
          auto& mine = spills[thread]
                           ? *spills[thread]
                           : spills[thread].emplace(filled.size(), width_, spill_bytes, deliver);
          std::vector<float> values;
          table_->read(chunk, {.keys = true, .values = width_ > 0}, [&](const Tile& tile) {
            values.resize(to_size(tile.size * (width_ + 1)));
            if (width_ > 0) tile.transpose(0, tile.size, width_ + 1, values.data());
            tile.for_each_run([&](const auto& key, Index row, Index end) {
              const std::uint32_t group = groups.find(key);
              if (group == KeyTable::absent) table_->fail_changed(chunk);
              const std::size_t in_block = group - table_->blocks[block_of[group]].first_group;
              for (; row < end; ++row) {
                const RecordHeader head{
                    .time = tile.times[to_size(row)],
                    .origin = (to_size(tile.rows[to_size(row)]) << low_bits_) | in_block};
                mine.add(block_of[group], head, &values[to_size(row * (width_ + 1))]);
              }
            });
            return true;
          });
        });
    for (auto& some : spills) {
      if (some) some->flush_all();
    }
    for (std::size_t block = 0; block < filled.size(); ++block) {
      if (filled[block] != table_->blocks[block].rows * record_) fail_changed();
    }
  }

  /// Builds and sorts the workspace's sort keys from its records.
  void sort(const BlockSpan& block, Workspace& work) const {
    const auto starts = std::span{table_->index.starts}.subspan(
        block.first_group, block.end_group - block.first_group + 1);
    std::vector<Index> next(starts.begin(), starts.end());
    work.sort_keys.resize(to_size(block.rows));
    SortKey* const sort_keys = work.sort_keys.data();
    for (Index record = 0; record < block.rows; ++record) {
      RecordHeader head{};
      std::memcpy(&head, work.records.data() + (record * record_), sizeof head);
      const std::size_t group = low(head.origin);
      if (group + 1 >= starts.size() || next[group] == starts[group + 1]) fail_changed();
      sort_keys[next[group]++ - starts[0]] = {.time = head.time,
                                              .order = head.origin - group + to_size(record)};
    }
    for (std::size_t group = 0; group + 1 < starts.size(); ++group) {
      work.sorter.sort(
          {sort_keys + (starts[group] - starts[0]), to_size(starts[group + 1] - starts[group])});
    }
  }

  /// Gathers the records into `work.sorted`, in the order of the sort keys.
  void assemble(const BlockSpan& block, const Workspace& work) const {
    const SortKey* const sort_keys = work.sort_keys.data();
    const Rows rows = Rows::in(work.sorted.data(), block.rows, width_);
    const auto values_of = [&](Index row) {
      return work.records.data() + (low(sort_keys[row].order) * to_size(record_)) +
             sizeof(RecordHeader);
    };
    for (Index row = 0; row < block.rows; ++row) {
      __builtin_prefetch(values_of(std::min(row + 16, block.rows - 1)));
      rows.times[row] = sort_keys[row].time;
      std::memcpy(rows.features + (row * width_), values_of(row), to_size(4 * width_));
      std::memcpy(rows.labels + row, values_of(row) + (4 * width_), 4);
    }
    table_->fill_nulls(block, rows);
  }

  [[noreturn]] void fail_changed() const {
    fail({table_->dataset.location(),
          ": its rows are not those that were indexed; start again, with an empty cache"});
  }

  const IndexedTable* table_;
  Index width_;
  Index record_;
  unsigned low_bits_;  // The bits below the row number in `origin` and `order`.
};

}  // namespace ddpstream::detail
