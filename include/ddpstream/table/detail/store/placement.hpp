#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstring>
#include <utility>
#include <vector>

#include "ddpstream/table/detail/index/indexed_table.hpp"
#include "ddpstream/table/detail/store/sort_keys.hpp"

namespace ddpstream::detail {

/// Regroups rows from any order into one matrix in memory, copying each row only once.
///
/// A first pass over the keys and times finds each row's position. A second pass decodes the
/// features and scatters them to those positions.
class Placement {
 public:
  static constexpr Index most_rows = (Index{1} << 32) - 1;

  /// The memory needed besides the matrix, with one thread.
  static Index least_working_bytes(const IndexedTable& table) {
    return places_bytes(table) + thread_bytes(table);
  }

  static void fill(const IndexedTable& table, const Rows& matrix) {
    const Index threads =
        table.budget.threads(table.matrix_bytes() + places_bytes(table), thread_bytes(table));
    const Placement placement{table, matrix};
    const std::size_t chunks = table.dataset.chunks().size();
    const KeyTable groups = table.index.key_table();
    std::vector<std::uint32_t> next(table.index.starts.begin(), table.index.starts.end());

    const std::string place = table.dataset.location();
    parallel_for("regrouping " + place, chunks, threads,
                 [&](std::size_t i) { placement.assign_slots(i, groups, next); });
    parallel_for("sorting " + place, table.blocks.size(), threads,
                 [&](std::size_t i) { placement.sort(i); });
    parallel_for("loading " + place, chunks, threads, [&](std::size_t i) { placement.scatter(i); });
    for (const BlockSpan& block : table.blocks) table.fill_nulls(block, matrix.from(block.first));
  }

 private:
  // Kept rows are numbered in file order. Until `scatter`, each label slot holds its row's number.

  static Index places_bytes(const IndexedTable& table) { return 4 * table.index.rows(); }

  /// A thread either reads a chunk, or sorts a group.
  static Index thread_bytes(const IndexedTable& table) {
    const Index rows = table.index.rows_in(table.index.longest(0, table.index.groups()));
    return std::max(table.budget.reader_bytes(), rows * Index{sizeof(SortKey)});
  }

  Placement(const IndexedTable& table, const Rows& matrix)
      : table_{&table}, matrix_{matrix}, memory_{places_bytes(table)} {}

  [[nodiscard]] std::uint32_t* places() const {
    return reinterpret_cast<std::uint32_t*>(memory_.data());  // NOLINT(*-reinterpret-cast)
  }

  /// Calls `visit(tile, its first row's number)`. Throws if the row count differs from the index's.
  void read(std::size_t chunk, Projection needs, const auto& visit) const {
    Index number = table_->index.chunk_starts[chunk];
    const Index end = table_->index.chunk_starts[chunk + 1];
    table_->read(chunk, needs, [&](const Tile& tile) {
      if (number + tile.size > end) table_->fail_changed(chunk);
      visit(tile, std::exchange(number, number + tile.size));
      return true;
    });
    if (number != end) table_->fail_changed(chunk);
  }

  /// Gives each row a slot in its group, in the order in which the threads arrive.
  void assign_slots(std::size_t chunk, const KeyTable& groups,
                    std::vector<std::uint32_t>& next) const {
    struct Reservation {
      std::uint32_t place;
      Index row;
      Index end;
    };
    std::vector<Reservation> reservations;
    read(chunk, {.keys = true}, [&](const Tile& tile, Index first) {
      // An atomic operation waits for earlier stores, so reserve all slots before storing to any.
      reservations.clear();
      tile.for_each_run([&](const auto& key, Index row, Index end) {
        const std::uint32_t group = groups.find(key);
        if (group == KeyTable::absent) table_->fail_changed(chunk);
        const auto count = static_cast<std::uint32_t>(end - row);
        const auto place = std::atomic_ref{next[group]}.fetch_add(count, std::memory_order_relaxed);
        if (place + end - row > table_->index.starts[group + 1]) table_->fail_changed(chunk);
        __builtin_prefetch(matrix_.times + place, 1);
        __builtin_prefetch(matrix_.labels + place, 1);
        reservations.push_back({.place = place, .row = row, .end = end});
      });
      for (auto [place, row, end] : reservations) {
        for (; row < end; ++row, ++place) {
          const auto number = static_cast<std::uint32_t>(first + row);
          matrix_.times[place] = tile.times[to_size(row)];
          std::memcpy(matrix_.labels + place, &number, sizeof number);
        }
      }
    });
  }

  void sort(std::size_t number) const {
    const BlockSpan& block = table_->blocks[number];
    KeySorter sorter;
    std::vector<SortKey> sort_keys;
    const std::size_t longest = table_->index.longest(block.first_group, block.end_group);
    sort_keys.reserve(to_size(table_->index.rows_in(longest)));  // Growing could take twice that.
    for (std::size_t group = block.first_group; group < block.end_group; ++group) {
      auto place = static_cast<std::uint32_t>(table_->index.starts[group]);
      sort_keys.resize(to_size(table_->index.rows_in(group)));
      for (std::size_t i = 0; i < sort_keys.size(); ++i) {
        std::uint32_t row = 0;
        std::memcpy(&row, matrix_.labels + place + i, sizeof row);
        sort_keys[i] = {.time = matrix_.times[place + i], .order = row};
      }
      sorter.sort(sort_keys);
      for (const SortKey& sort_key : sort_keys) {
        matrix_.times[place] = sort_key.time;
        places()[sort_key.order] = place++;
      }
    }
  }

  void scatter(std::size_t chunk) const {
    constexpr Index ahead = 16;
    const Index width = matrix_.width;
    std::vector<float> features;
    read(chunk, {.values = true}, [&](const Tile& tile, Index first) {
      features.resize(to_size(tile.size * width));
      tile.transpose(0, tile.size, width, features.data());
      const std::uint32_t* place = places() + first;
      for (Index row = 0; row < tile.size; ++row) {
        const Rows later = matrix_.from(place[std::min(row + ahead, tile.size - 1)]);
        __builtin_prefetch(later.features, 1);
        __builtin_prefetch(later.features + width - 1, 1);
        __builtin_prefetch(later.labels, 1);
        std::copy_n(&features[to_size(row * width)], width,
                    matrix_.features + (place[row] * width));
        matrix_.labels[place[row]] = tile.column(width)[row];
      }
    });
  }

  const IndexedTable* table_;
  Rows matrix_;
  BigArray memory_;
};

}  // namespace ddpstream::detail
