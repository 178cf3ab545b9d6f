#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ddpstream/table/detail/batch/series.hpp"
#include "ddpstream/table/detail/batch/statics.hpp"
#include "ddpstream/table/detail/batch/table_view.hpp"
#include "ddpstream/table/detail/time/calendar.hpp"

namespace ddpstream::detail {

/// The result of `make()`, through `RowStore::cache_pass`.
template <class Make>
auto cached_pass(const RowStore& store, const char* kind, const std::optional<std::string>& name,
                 const Make& make) {
  decltype(make()) result;
  store.cache_pass(kind, name, [&] { result = make(); }, result);
  return result;
}

/// One group in a pass over a table.
struct RowsOfGroup {
  std::size_t thread;
  std::size_t block_number;
  const StoredBlock* block;
  std::size_t group;
  Index first;  ///< Its first row in the block.
  std::span<const std::uint8_t>
      passes;  ///< For each row, whether it passes all the pass's filters.

  [[nodiscard]] Rows row(Index i) const { return block->rows().from(first + i); }
  [[nodiscard]] bool has_any() const { return std::ranges::contains(passes, 1); }
};

/// What all views of a table share.
struct TableState {  // NOLINT(*-special-member-functions): its store holds it in place
  TableState(TableSpec spec, Shared<const TableView> model)
      : rows{std::move(spec)},
        like{std::move(model)},
        calendar{columns().calendar, table().index.time_format, table().index.zone} {
    const GroupIndex& index = table().index;
    if (table().largest_block().rows > Place::most_rows) {
      fail({table().dataset.location(), ": a block may have at most ", Place::most_rows,
            " rows; choose a smaller block_rows"});
    }
    if (!columns().every.empty()) every.emplace(columns().every, index.time_format, index.zone);
    if (roles().statics() > 0)
      rows.cache_pass("statics", "", [this] { statics = read_statics(table()); }, statics);
  }

  RowStore rows;
  Shared<const TableView> like;  ///< The table that this one is like, or null.
  Calendar calendar;
  std::optional<Period> every;
  Mappable<float> statics;

  // The two sides of a split share an encoding.
  mutable std::mutex encodings_mutex;
  mutable std::map<std::pair<std::string, ScaleBy>, Shared<const Encoding>> encodings;

  // And a split by a column reads that once for each side.
  mutable std::mutex filters_mutex;
  mutable std::map<std::string, RowFilter> column_filters;

  [[nodiscard]] const IndexedTable& table() const { return rows.table(); }
  [[nodiscard]] const Roles& roles() const { return table().dataset.roles(); }
  [[nodiscard]] const Columns& columns() const { return table().dataset.spec().roles(); }

  [[nodiscard]] const float* statics_of(std::size_t group) const {
    return statics.data() + (group * roles().statics());
  }

  [[nodiscard]] Series series(const StoredBlock& block, const Segment& segment) const {
    return {segment, block.rows().from(segment.first), every ? &*every : nullptr};
  }

  /// A stored row as a split sees it. `key` is the hash of its group's key. A plain row has its
  /// place in its file and that file's length instead, so no filter or other file moves it across a
  /// split.
  [[nodiscard]] RowAsSample as_sample(const StoredBlock& block, Index row,
                                      std::uint64_t key) const {
    const Dataset& dataset = table().dataset;
    if (dataset.spec().plain) {
      const Index number = block.rows().times[row];
      const Chunk& chunk = *--std::ranges::upper_bound(dataset.chunks(), number, {}, &Chunk::first);
      key = hash_words(dataset.files()[chunk.file].stated_rows(),
                       number - chunk.first + chunk.first_in_file);
    }
    return {
        {key}, block.rows().times[row], dataset.has_time() ? &table().index.time_format : nullptr};
  }

  /// The cells of a row's lists and texts. `row` counts from the start of the block.
  [[nodiscard]] VarLenColumns::Cells varlen_cells(const StoredBlock& block, std::size_t group,
                                                  Index row) const {
    const Index in_group = block.span().first + row - table().index.starts[group];
    const std::size_t first = to_size(in_group) * roles().varlen.size();
    if (const char* mapped = rows.mapped_cells(group)) return {mapped, first};
    const float* end = block.rows().from(block.span().rows).features;  // Lists and texts follow.
    const auto* cells = reinterpret_cast<const char*>(end);            // NOLINT(*-reinterpret-cast)
    return {cells + table().varlen.bytes(block.span().first_group, group), first};
  }

  /// A row's labels, which are followed by its weight.
  [[nodiscard]] const float* labels_of(const Rows& row) const {
    return roles().masked ? row.features + roles().first_label() : row.labels;
  }

  [[nodiscard]] bool lacks_label(std::size_t label) const {
    return std::ranges::all_of(table().dataset.chunks(), [&](const Chunk& chunk) {
      return table().dataset.fields(chunk).values[roles().first_label() + label].is_absent();
    });
  }

  /// Calls `visit(RowsOfGroup)` for each group, on several threads.
  void for_each_group(std::span<const RowFilter> tests, const auto& visit) const {
    rows.require_budget(1);
    const GroupIndex& index = table().index;
    parallel_for("measuring " + table().dataset.location(), table().blocks.size(),
                 table().threads_over_blocks(), [&](std::size_t number, std::size_t thread) {
                   const BlockSpan& span = table().blocks[number];
                   const Shared<const StoredBlock> block = rows.load(static_cast<Index>(number));
                   std::vector<std::uint8_t> passes;
                   for (std::size_t group = span.first_group; group < span.end_group; ++group) {
                     const Index first = index.starts[group] - span.first;
                     const std::uint64_t key = index.keys.decoded(group).stable_hash();
                     passes.assign(to_size(index.rows_in(group)), 1);
                     for (Index row = first; std::uint8_t& passed : std::span{passes}.first(
                                                 tests.empty() ? 0 : passes.size())) {
                       const RowAsSample sample = as_sample(*block, row++, key);
                       passed = std::ranges::all_of(
                           tests, [&](const RowFilter& test) { return test.keeps(sample); });
                     }
                     visit(RowsOfGroup{thread, number, block.pointer, group, first, passes});
                   }
                 });
  }
};

/// Returns nullopt if any of the filters has no name.
inline std::optional<std::string> name_of(std::span<const RowFilter> tests) {
  std::string name;
  for (const RowFilter& test : tests) {
    if (!test.name) return std::nullopt;
    name += *test.name + " | ";
  }
  return name;
}

}  // namespace ddpstream::detail
