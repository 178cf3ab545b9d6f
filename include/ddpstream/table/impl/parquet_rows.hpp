#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "ddpstream/core/detail/base/linkage.hpp"
#include "ddpstream/table/detail/batch/table_state.hpp"
#include "ddpstream/table/detail/source/listing.hpp"
#include "ddpstream/table/detail/source/parquet_shard.hpp"
#include "ddpstream/table/parquet_rows.hpp"  // NOLINT(*-include-cycle)

namespace ddpstream {

DDPSTREAM_INLINE std::shared_ptr<arrow::Scalar> ParquetRow::operator[](
    const std::string& column) const {
  const auto values = batch->GetColumnByName(column);
  if (!values) detail::fail_no_column("a row", column, batch->schema()->field_names());
  return detail::unwrap(values->GetScalar(row), column);
}

namespace detail {

/// The files of a table, and which of their rows it has.
struct ChosenRows {
  std::vector<SourceFile> files;
  Shared<const Selection> kept{};  ///< Null for all.
  Index rows = 0;                  ///< That `kept` chooses from.

  [[nodiscard]] std::vector<ListedFile> listed_files() const {
    std::vector<ListedFile> all;
    all.reserve(files.size());
    for (const SourceFile& file : files) all.push_back({file.name, file.size, file.version()});
    return all;
  }
};

/// Filters and splits are those of the same table with no columns, so they mean the same here.
inline ChosenRows choose_rows(TableSpec spec, const std::vector<RowFilter>& sides) {
  if (sides.empty() && spec.where.empty() && !spec.snapshot) {
    Findings findings;
    ChosenRows all{list_files(spec.locations, findings)};
    refuse_findings(findings, spec.options.allow);
    return all;
  }
  spec.columns = Columns{};
  spec.plain = spec.no_features = true;
  const TableView view{TableView::open(std::move(spec))};
  view.require_clean();
  std::vector<RowFilter> filters(sides.size());
  std::ranges::transform(sides, filters.begin(),
                         [&](const RowFilter& side) { return view.bound(side); });
  const IndexedTable& table = view.rows().table();
  std::vector<std::uint64_t> bits(to_size(table.dataset.rows() / 64) + 1);
  for (Index number = 0; number < length(table.blocks); ++number) {
    const Shared<const StoredBlock> block = view.rows().load_metadata(number);
    for (Index row = 0; row < block->span().rows; ++row) {
      const RowAsSample sample = view.state().as_sample(*block, row, 0);
      if (std::ranges::all_of(filters,
                              [&](const RowFilter& filter) { return filter.keeps(sample); }))
        bits[to_size(sample.ticks / 64)] |= std::uint64_t{1} << (sample.ticks % 64);
    }
  }
  return {view.rows().listing(), share<const Selection>(std::move(bits)), table.dataset.rows()};
}

inline Shared<const ShardStore<ParquetBlock>> open_rows(const Shared<const ChosenRows>& chosen,
                                                        const std::vector<std::string>& columns,
                                                        const ShardOptions& options) {
  const auto index = share<const ShardIndex>(
      chosen->listed_files(), hash_words(hash_bytes(listed(columns, "\n")), 1), options,
      [&](const ShardIndex& /*index*/, std::size_t i) {
        return ParquetShard{chosen->files[i], columns}.count();
      });
  std::vector<Index> firsts{0};
  for (const BlockRecord& record : index->records())
    firsts.push_back(firsts.back() + record.samples);
  if (chosen->kept && firsts.back() != chosen->rows)
    fail({chosen->files.at(0).name,
          ": the table's files changed while they were opened; start again"});

  const auto load = [=](std::size_t number) {
    const SourceFile& file = chosen->files[to_size(index->records()[number].shard)];
    ParquetShard::Batches batches = ParquetShard{file, columns}.read(*index, number);
    std::vector<Index> edges{0};
    for (const auto& batch : batches) edges.push_back(edges.back() + batch->num_rows());
    return ParquetBlock{std::move(batches), Locator{std::move(edges)}, chosen->kept,
                        firsts[number]};
  };
  return index->store<ParquetBlock>(load, chosen->kept);
}

DDPSTREAM_INLINE Shared<const ShardStore<ParquetBlock>> open_parquet_rows(
    TableSpec spec, const std::vector<RowFilter>& sides) {
  const std::vector<std::string> columns = spec.roles().columns;
  if (columns.empty())
    fail({spec.location(), ": the list of columns is empty; name those to read"});
  const TableOptions& given = spec.options;
  if (!given.label.empty() || !given.features.empty() || !given.drop.empty())
    fail({spec.location(),
          ": rows that are read in place have no label or features; name all in columns"});
  const ShardOptions options{given.cache, given.prepared, given.memory, given.threads};
  return open_rows(share<const ChosenRows>(choose_rows(std::move(spec), sides)), columns, options);
}

}  // namespace detail
}  // namespace ddpstream
