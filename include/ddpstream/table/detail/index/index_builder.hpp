#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <utility>
#include <vector>

#include "ddpstream/table/detail/base/key_table.hpp"
#include "ddpstream/table/detail/decode/row_reader.hpp"
#include "ddpstream/table/detail/index/budget.hpp"
#include "ddpstream/table/detail/index/group_index.hpp"
#include "ddpstream/table/detail/index/time_format_scan.hpp"

// The pass that indexes a table. It reads the key, the time and what the filter compares, and the
// other columns only if there is a null policy.
namespace ddpstream::detail {

class IndexBuilder {
 public:
  static constexpr Index most_group_rows = Index{1} << 28;
  static constexpr std::size_t most_groups = std::size_t{1} << 30U;

  static GroupIndex of(const Dataset& dataset, const Budget& budget) {
    const Index threads = budget.threads(budget.bytes() / 2, budget.reader_bytes());
    IndexBuilder builder{dataset, TimeFormatScan{dataset, threads}};
    // A few at a time, since each scan may hold nearly as many keys as the whole index.
    const std::span chunks{dataset.chunks()};
    ProgressMeter meter{"indexing " + dataset.location(), length(chunks)};
    for (std::size_t done = 0; done < chunks.size();) {
      std::vector<ChunkScan> scans(std::min(chunks.size() - done, to_size(4 * threads)));
      parallel_for(scans.size(), threads, [&](std::size_t i) {
        scans[i] = builder.scan(chunks[done + i]);
        meter.advance();
      });
      for (const ChunkScan& scan : scans) builder.merge(scan);
      done += scans.size();
    }
    return std::move(builder).finish();
  }

 private:
  /// What one chunk says about its keys.
  struct ChunkScan {
    KeyList keys;
    std::vector<Index> first_seen;
    std::vector<std::uint32_t> rows;
    RowCounts counts;
    std::int64_t first_time = 0;
    std::int64_t last_time = 0;
    bool in_order = true;
    Repeated repeated;  ///< As far as the rows are in order.
  };

  IndexBuilder(const Dataset& dataset, const TimeFormatScan& times) : dataset_{&dataset} {
    index_.time_format = times.format();
    index_.mixed_zones = times.mixed_zones();
    index_.starts.own() = index_.chunk_starts = {0};
  }

  /// Through consecutive times of one key.
  static void follow(ChunkScan& scan, std::size_t number, std::span<const std::int64_t> times) {
    for (std::size_t i = 1; i < times.size(); ++i) {
      if (times[i - 1] < times[i]) continue;
      scan.in_order &= times[i - 1] == times[i];
      scan.repeated.add({1, number, times[i]});
    }
  }

  /// Without masks, the index counts null labels, so that cutting windows need not look for any.
  [[nodiscard]] bool may_have_null_labels(const Chunk& chunk) const {
    if (dataset_->roles().masked || dataset_->roles().labels.empty()) return false;
    const Field& label = dataset_->fields(chunk).values.back();
    const bool is_whole =
        label.type.kind == ValueKind::integer || label.type.kind == ValueKind::boolean;
    return !is_whole || label.leaf < 0 || label.marks != nullptr ||
           !dataset_->file_of(chunk).pages(chunk.row_group, label.leaf).has_no_nulls;
  }

  [[nodiscard]] ChunkScan scan(const Chunk& chunk) const {
    ChunkScan scan;
    KeyTable table;
    const Projection projection{.keys = true,
                                .values = dataset_->options().nulls != Nulls::error,
                                .labels = may_have_null_labels(chunk)};
    scan.counts =
        RowReader::read(*dataset_, chunk, index_.time_format, projection, [&](const Tile& tile) {
          const std::int64_t* times = tile.times.data();
          if (scan.rows.empty()) scan.first_time = times[0];
          tile.for_each_run([&](const auto& key, Index first, Index end) {
            const std::uint32_t number = table.add(key);
            if (number == scan.rows.size()) {
              scan.first_seen.push_back(tile.rows[to_size(first)]);
              scan.rows.push_back(0);
            } else {
              scan.in_order &= number + 1 == scan.rows.size() && scan.last_time <= times[first];
              if (scan.last_time == times[first]) scan.repeated.add({1, number, times[first]});
            }
            if (scan.in_order) follow(scan, number, {times + first, times + end});
            scan.last_time = times[end - 1];
            scan.rows[number] += static_cast<std::uint32_t>(end - first);
          });
          return true;
        });
    scan.keys = std::move(table).keys();
    return scan;
  }

  /// Until `finish`, a group's size stands where the start of the next will.
  void merge(const ChunkScan& scan) {
    index_.counts.add(scan.counts);
    index_.in_order &= scan.in_order;
    index_.chunk_starts.push_back(
        std::accumulate(scan.rows.begin(), scan.rows.end(), index_.chunk_starts.back()));
    for (std::size_t i = 0; i < scan.keys.size(); ++i) {
      const std::size_t groups = index_.first_seen.size();
      const std::size_t group = table_.add(scan.keys[i]);
      if (group == groups) {
        if (groups == most_groups)
          fail({dataset_->location(), ": a table may have at most ", most_groups, " groups"});
        index_.first_seen.own().push_back(scan.first_seen[i]);
        index_.starts.own().push_back(0);
      } else {  // Only the group that ended the chunk before may go on.
        index_.in_order &= i == 0 && group + 1 == groups && last_time_ <= scan.first_time;
        if (last_time_ == scan.first_time) index_.repeated.add({1, group, last_time_});
      }
      if (i == scan.repeated.group)
        index_.repeated.add({scan.repeated.rows, group, scan.repeated.time});
      index_.starts.own()[group + 1] += scan.rows[i];
      if (index_.starts[group + 1] > most_group_rows) {
        fail({dataset_->location(), ": the key ", scan.keys.decoded(i).to_string(),
              " has more than ", most_group_rows,
              " rows, the limit for one group; add a column to the key"});
      }
    }
    if (!scan.rows.empty()) last_time_ = scan.last_time;
  }

  GroupIndex finish() && {
    if (index_.first_seen.empty()) {
      fail({dataset_->location(), ": no row is left, as the filter removes ",
            index_.counts.filtered, " and the null policy ", index_.counts.skipped,
            "; change where or nulls"});
    }
    index_.keys = std::move(table_).keys();
    std::partial_sum(index_.starts.begin(), index_.starts.end(), index_.starts.own().begin());
    return std::move(index_);
  }

  const Dataset* dataset_;
  GroupIndex index_;
  KeyTable table_;
  std::int64_t last_time_ = 0;
};

}  // namespace ddpstream::detail
