#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "ddpstream/table/detail/store/block_source.hpp"
#include "ddpstream/table/detail/store/regroup.hpp"

// Finds and drops rows that repeat another row's key and time.
namespace ddpstream::detail {

inline Repeated find_repeats(const IndexedTable& table, BlockSource& source) {
  Repeated found;
  for (std::size_t number = 0; number < table.blocks.size(); ++number) {
    const BlockSpan& block = table.blocks[number];
    const Shared<const StoredBlock> rows = source.metadata(number);
    for (std::size_t group = block.first_group; group < block.end_group; ++group) {
      const Index end = table.index.starts[group + 1] - block.first;
      for (Index row = table.index.starts[group] - block.first;
           (row = rows->next_repeat(row, end)) < end;) {
        found.add({1, group, rows->time(row).ticks_in(table.index.time_format).value_or(0)});
      }
    }
  }
  return found;
}

inline std::string repeats_text(const IndexedTable& table, const Repeated& found) {
  const bool keyed = !table.dataset.spec().keys.empty();
  return join({table.dataset.location(), ": ", found.rows, " of ", table.index.rows(),
               " rows repeat the ", keyed ? "key and " : "", "time of another, such as ",
               keyed ? quote(table.index.keys.decoded(found.group).to_string()) + " at " : "",
               Time{found.time, table.index.time_format}.to_string(),
               ", so a window may hold a copy of its own target; remove what was written twice, ",
               "add a column to the key, or choose a policy for repeats: first, last or keep"});
}

/// An in-memory replacement for `Regrouping`'s scratch file.
struct ScratchMemory {
  BigArray memory;

  void write_at(Index offset, std::span<const std::byte> bytes) const {
    std::ranges::copy(bytes, memory.data() + offset);
  }
  void read_at(Index offset, std::span<std::byte> bytes) const {
    std::copy_n(memory.data() + offset, bytes.size(), bytes.begin());
  }
};

/// A bit for each row of the files, set for those that `Repeats::first` or `last` leaves out.
inline std::vector<std::uint64_t> superseded_rows(const IndexedTable& table) {
  const Regrouping regrouping{table, false};
  const bool keeps_first = table.dataset.options().repeats == Repeats::first;
  const auto find = [&](const auto& scratch) {
    std::vector<std::uint64_t> bits(to_size(table.dataset.rows() / 64) + 1);
    regrouping.for_each_group(scratch, [&](std::span<const SortKey> sort_keys) {
      for (std::size_t i = 1; i < sort_keys.size(); ++i) {
        if (sort_keys[i - 1].time != sort_keys[i].time) continue;
        const std::uint64_t row = regrouping.row_of(sort_keys[keeps_first ? i : i - 1]);
        std::atomic_ref{bits[row / 64]}.fetch_or(std::uint64_t{1} << (row % 64),
                                                 std::memory_order_relaxed);
      }
    });
    return bits;
  };
  if (!table.dataset.is_prepared() &&
      regrouping.bytes() + regrouping.least_working_bytes() <= table.budget.bytes() / 2) {
    return find(ScratchMemory{BigArray{regrouping.bytes()}});
  }
  const auto write = [&](CacheFile& file) {
    const std::vector<std::uint64_t> found = find(file);
    file.clear();
    file.append(found);
  };
  std::vector<std::uint64_t> bits;
  table.cache.file("superseded", write).load(0, bits);
  return bits;
}

/// Indexes a table, with the policy for repeats applied.
inline std::unique_ptr<const IndexedTable> index_table(TableSpec spec) {
  auto table = std::make_unique<IndexedTable>(std::move(spec));
  const bool has_none = table->index.in_order && table->index.repeated.rows == 0;
  if (table->dataset.spec().drops_repeats() && !has_none) table->supersede(superseded_rows(*table));
  return table;
}

}  // namespace ddpstream::detail
