#pragma once

#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "ddpstream/core/detail/base/shared.hpp"
#include "ddpstream/core/detail/run/nodes.hpp"
#include "ddpstream/core/pipeline.hpp"
#include "ddpstream/io/locations.hpp"
#include "ddpstream/table/detail/batch/table_view.hpp"
#include "ddpstream/table/options.hpp"

namespace ddpstream {
namespace detail {

/// The table's fingerprint and feature names.
Description describe_table(const TableView& view);

/// Indexes a table, and gives its groups or its plain rows.
template <class Samples>
struct OpenTable {
  TableSpec spec;

  [[nodiscard]] Samples open(const Context& /*context*/) const {
    if constexpr (std::same_as<Samples, Records>) {
      return Records::open(spec);
    } else {
      using Store = std::remove_cvref_t<decltype(*std::declval<Samples>().store())>;
      return groups_of(share<const Store>(TableView::open(spec)));
    }
  }
};

/// The first node of a table's pipeline. It indexes the table when it is first opened.
template <class Samples>
class TableNode {
 public:
  explicit TableNode(TableSpec spec) : samples_{OpenTable<Samples>{std::move(spec)}} {}

  [[nodiscard]] Samples open(const Context& context) const { return samples_.open(context); }
  [[nodiscard]] auto parents() const { return std::tie(samples_); }
  [[nodiscard]] Description describe() const { return describe_table(*open({}).store()); }

 private:
  CacheNode<OpenTable<Samples>> samples_;
};

/// A table as its plain rows, unless `GroupBy` follows.
template <class Block>
class TableSource : public TableNode<Records> {
 public:
  using ColumnName = std::string;

  explicit TableSource(const TableSpec& spec) : TableNode{spec}, spec_{spec} {}

  [[nodiscard]] const TableSpec& spec() const { return spec_; }

  [[nodiscard]] TableNode<TableGroups<Block>> grouped(const std::vector<ColumnName>& keys,
                                                      const ColumnName& time) const {
    TableSpec whole = spec_;
    whole.keys = keys;
    whole.time = time;
    return TableNode<TableGroups<Block>>{std::move(whole)};
  }

 private:
  TableSpec spec_;
};

/// Lets the other layers reach URIs and decompress, also in a program that opens no table.
bool register_storage() noexcept;
inline const bool storage_is_registered = register_storage();

/// Checks the options, and reads nothing.
TableSpec make_spec(Locations locations, FileFormat format, TableOptions options);

inline auto table_source(Locations locations, FileFormat format, TableOptions options) {
  return Pipeline{
      TableSource<TableBlock>{make_spec(std::move(locations), format, std::move(options))}};
}

inline auto table_source(Locations locations, FileFormat format, TableOptions options,
                         Columns columns) {
  TableSpec spec = make_spec(std::move(locations), format, std::move(options));
  spec.give_roles(std::move(columns));
  return Pipeline{TableSource<ColumnBlock>{spec}};
}

}  // namespace detail

/// Starts a pipeline from Parquet: a file, all those below a folder or a URI such as
/// `s3://bucket/sales`, a Delta table, a pattern or a list. Its samples are its rows, unless
/// `GroupBy` with column names follows.
///
/// Rows may lie in any order, and a group may span row groups and files. The table is indexed when
/// the first epoch is opened, once for all the pipelines that share the `GroupBy`. Only the columns
/// in use are read.
inline auto parquet(Locations location, TableOptions options = {}) {
  return detail::table_source(std::move(location), detail::FileFormat::parquet, std::move(options));
}

/// The same for CSV with a header, which may be compressed as `.gz`, `.bz2` or `.zst`.
inline auto csv(Locations location, TableOptions options = {}) {
  return detail::table_source(std::move(location), detail::FileFormat::csv, std::move(options));
}

/// The same for either: a file named `.csv`, `.tsv` or `.txt` is CSV, and any other Parquet.
inline auto table(Locations location, TableOptions options = {}) {
  return detail::table_source(std::move(location), detail::FileFormat::by_name, std::move(options));
}

// The same three for a table whose columns have further roles.
inline auto parquet(Locations location, TableOptions options, Columns columns) {
  return detail::table_source(std::move(location), detail::FileFormat::parquet, std::move(options),
                              std::move(columns));
}

inline auto csv(Locations location, TableOptions options, Columns columns) {
  return detail::table_source(std::move(location), detail::FileFormat::csv, std::move(options),
                              std::move(columns));
}

inline auto table(Locations location, TableOptions options, Columns columns) {
  return detail::table_source(std::move(location), detail::FileFormat::by_name, std::move(options),
                              std::move(columns));
}

}  // namespace ddpstream

#ifndef DDPSTREAM_COMPILED
#include "ddpstream/table/detail/batch/impl/block.hpp"
#include "ddpstream/table/detail/batch/impl/table_view.hpp"
#include "ddpstream/table/impl/source.hpp"
#endif
