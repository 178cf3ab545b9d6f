#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "ddpstream/table/detail/batch/table_state.hpp"
#include "ddpstream/table/detail/index/key_checks.hpp"

// Splits a table's plain rows by a column. The column need not be one that the table stores, so it
// is read from the same files as the key or the time of another table.
namespace ddpstream::detail {

inline TableSpec spec_of_column(const Dataset& table, const RowFilter& filter) {
  std::vector<SourceFile> files = table.listing();
  for (SourceFile& file : files) file.expected = 0;  // That of CSV depends on the columns in use.
  const TableSpec& whole = table.spec();
  TableSpec spec{.locations = whole.locations,
                 .format = whole.format,
                 .options = whole.options,
                 .where = {},
                 .time_pattern = whole.time_pattern,
                 .files = share<const std::vector<SourceFile>>(std::move(files)),
                 .columns = Columns{},
                 .no_features = true};
  TableOptions& options = spec.options;
  options.label = options.where = options.prepared = "";
  options.features = options.drop = {};
  options.nulls = Nulls::skip;
  options.repeats = Repeats::keep;
  (filter.by_key ? spec.keys.emplace_back() : spec.time) = filter.column;
  return spec;
}

/// Two bits for each row of the files: whether its cell is not null, and whether the filter keeps
/// it.
inline std::vector<std::uint64_t> sides_of_rows(const IndexedTable& table,
                                                const RowFilter& filter) {
  const Dataset dataset{spec_of_column(table.dataset, filter)};
  if (dataset.rows() != table.dataset.rows()) table.fail_changed(0);
  const Index threads = dataset.spec().threads();
  const TimeFormatScan times{dataset, threads};
  if (const std::string mixed = times.mixed_zones(); !mixed.empty())
    refuse_findings({{"zone", join({dataset.location(), ": ", mixed})}}, dataset.options().allow);
  const TimeFormat format = times.format();
  std::vector<std::uint64_t> bits(to_size(dataset.rows() / 32) + 1);
  KeyTable texts;
  std::mutex texts_mutex;
  parallel_for(
      "splitting " + dataset.location(), dataset.chunks().size(), threads, [&](std::size_t chunk) {
        RowReader::read(
            dataset, dataset.chunks()[chunk], format, {.keys = true}, [&](const Tile& tile) {
              tile.for_each_run([&](const auto& key, Index first, Index end) {
                const std::uint64_t hash = key_of(key).stable_hash();
                for (std::size_t i = to_size(first); i < to_size(end); ++i) {
                  const std::uint64_t side = filter.keeps({{hash}, tile.times[i], &format}) ? 3 : 1;
                  const std::size_t row = to_size(tile.rows[i]);
                  std::atomic_ref{bits[row / 32]}.fetch_or(side << (2 * (row % 32)),
                                                           std::memory_order_relaxed);
                }
              });
              const std::scoped_lock lock{texts_mutex};
              for (const auto& key : std::span{tile.other_keys}.first(
                       std::min(tile.other_keys.size(), to_size(tile.size))))
                texts.add(key);
              return true;
            });
      });
  Findings findings = key_findings(texts.keys());
  for (Finding& finding : findings)
    finding.text =
        join({dataset.location(), ": in column ", quote(filter.column), ", ", finding.text});
  refuse_findings(findings, dataset.options().allow);
  return bits;
}

/// Under `Nulls::skip`, a row whose cell is null is on neither side.
inline RowFilter filter_by_column(const TableState& state, const RowFilter& filter) {
  const std::scoped_lock lock{state.filters_mutex};
  if (filter.name && state.column_filters.contains(*filter.name))
    return state.column_filters.at(*filter.name);
  const auto bits = std::make_shared<const std::vector<std::uint64_t>>(cached_pass(
      state.rows, "sides", filter.name, [&] { return sides_of_rows(state.table(), filter); }));
  const bool skips = state.table().dataset.options().nulls == Nulls::skip;
  const auto keeps = [bits, skips, column = filter.column,
                      location = state.table().dataset.location()](const RowAsSample& row) {
    const std::uint64_t side = ((*bits)[to_size(row.ticks / 32)] >> (2 * (row.ticks % 32))) & 3U;
    if (side != 0 || skips) return side == 3;
    fail({location, ": column \"", column, "\" has a null in row ", row.ticks,
          " of the table, which is so on neither side of the split; choose the null policy skip"});
  };
  RowFilter bound{keeps, filter.name};
  if (filter.name) state.column_filters.emplace(*filter.name, bound);
  return bound;
}

}  // namespace ddpstream::detail
