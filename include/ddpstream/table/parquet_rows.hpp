#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <arrow/type_fwd.h>

#include "ddpstream/core/detail/run/shard_store.hpp"
#include "ddpstream/table/source.hpp"

namespace ddpstream {

/// A row of Parquet, with its values as they are stored. It keeps its batch in memory.
struct ParquetRow {
  std::shared_ptr<arrow::RecordBatch> batch;  ///< It has the columns that were asked for.
  Index row = 0;                              ///< Within `batch`.

  std::shared_ptr<arrow::Scalar> operator[](const std::string& column) const;
};

namespace detail {

/// A decoded row group.
struct ParquetBlock {
  std::vector<std::shared_ptr<arrow::RecordBatch>> batches;
  Locator batch_of;
  Shared<const Selection> kept;  ///< Of all the table's rows, or null.
  Index first = 0;               ///< Among those.

  [[nodiscard]] Locator::Place find(Index i) const {
    return batch_of.find(kept ? (*kept)[kept->count_before(first) + i] - first : i);
  }

  ParquetRow operator[](std::size_t i) const {
    const auto [batch, row] = find(static_cast<Index>(i));
    return {batches[batch], row};
  }
};

/// The `columns` of the rows that pass the table's filter and are on these sides of its splits.
Shared<const ShardStore<ParquetBlock>> open_parquet_rows(TableSpec spec,
                                                         const std::vector<RowFilter>& sides);

}  // namespace detail

/// Starts a pipeline of `ParquetRow`s with `columns` of any type, which are read in place. Of the
/// options, those that choose rows or concern memory and the cache apply.
template <class Block = detail::ParquetBlock>
auto parquet_rows(Locations location, std::vector<std::string> columns, TableOptions options = {}) {
  detail::TableSpec spec =
      detail::make_spec(std::move(location), detail::FileFormat::parquet, std::move(options));
  spec.give_roles({.columns = std::move(columns)});
  return Pipeline{detail::LazyNode<detail::ShardSequence<Block>>{
      [spec] { return detail::ShardSequence<Block>{detail::open_parquet_rows(spec, {})}; }}};
}

}  // namespace ddpstream

#ifndef DDPSTREAM_COMPILED
#include "ddpstream/table/impl/parquet_rows.hpp"
#endif
