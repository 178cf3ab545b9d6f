#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "ddpstream/array/columns.hpp"
#include "ddpstream/array/detail/dense_blocks.hpp"
#include "ddpstream/core/detail/base/row_iterator.hpp"
#include "ddpstream/core/normalization.hpp"
#include "ddpstream/core/tokens.hpp"
#include "ddpstream/table/detail/index/stored_block.hpp"

namespace ddpstream {

class TableBlock;

namespace detail {

class TableView;
struct Roles;
struct Series;

/// A row as samples number it. Padding and missing periods have numbers too, though nothing is
/// stored for them. In a segment that has neither, `row` is the stored row in its block.
struct Place {
  static constexpr Index most_rows = Index{1} << 30;  ///< In a block, a segment or a window.

  Index segment;
  Index row;

  static Place of(Index place) { return {place >> 32, (place & 0xffff'ffff) - most_rows}; }
  [[nodiscard]] Index packed() const { return (segment << 32) + most_rows + row; }
};

/// A batch's windows, which all have one shape, without ownership of their blocks.
struct WindowRefs {
  bool masked = false;
  Index length = 0;
  Index to_target = 0;  ///< From a window's first row to its first target.
  Index targets = 0;
  std::vector<std::pair<const TableBlock*, Index>> firsts{};

  template <class Block>
  static WindowRefs of(std::span<const Window<Block>> windows) {
    if (windows.empty()) return {.masked = HasColumns<Window<Block>>};
    const Window<Block>& first = windows[0];
    WindowRefs refs{first.block()->is_masked(), detail::length(first),
                    first.first_target() - first.first(), detail::length(first.targets())};
    refs.firsts.resize(windows.size());
    for (std::size_t i = 0; i < windows.size(); ++i)
      refs.firsts[i] = {windows[i].block().pointer, windows[i].first()};
    return refs;
  }
};

}  // namespace detail

/// One row of a table. It is valid for as long as the sample that gave it. Null is NaN, and the
/// spans are empty for padding and for a missing period.
struct TableRow {
  std::span<const float> features;                        ///< The numeric ones.
  float label = std::numeric_limits<float>::quiet_NaN();  ///< The first, or its code.
  std::span<const float> labels{};  ///< All of them. Only numeric ones mean anything here.
};

/// A sample's value in one of the table's `columns`. A text is valid for as long as the sample. A
/// null is NaN, an empty text or no time.
using ColumnValue =
    std::variant<std::int64_t, std::uint64_t, double, bool, std::string_view, std::optional<Time>>;

/// Whole groups of a table, as its samples see them.
class TableBlock {
 public:
  using Refs = detail::WindowRefs;

  /// Without `stored`, the block's times and labels are loaded when they are first needed.
  TableBlock(const detail::TableView& view, Index number,
             detail::Shared<const detail::StoredBlock> stored = {});

  [[nodiscard]] TableRow row(Index i) const {
    if (masked_) return masked_row(i);
    const detail::Rows own = stored().rows().from(detail::Place::of(i).row);
    const std::span features{own.features, detail::to_size(own.width)};
    return labelled_ ? TableRow{features, *own.labels, {own.labels, 1}} : TableRow{features};
  }

  [[nodiscard]] auto begin() const { return detail::RowIterator<TableBlock>{this, 0}; }
  [[nodiscard]] Key key(Index row) const;

  /// Nullopt without `order_by`, and for a row that is not stored unless the table has `every`.
  [[nodiscard]] std::optional<Time> known_time(Index row) const;

  [[nodiscard]] Time time(Index row) const {
    return timed_ && !masked_ ? stored().time(detail::Place::of(row).row) : required_time(row);
  }

  [[nodiscard]] ColumnValue column(Index row, std::string_view name) const;

  // The rest is for the library.
  [[nodiscard]] const detail::TableView& view() const { return *view_; }
  [[nodiscard]] const detail::Roles& roles() const;
  [[nodiscard]] bool is_masked() const { return masked_; }
  [[nodiscard]] Index index() const { return number_; }
  [[nodiscard]] std::uint64_t serial() const;
  [[nodiscard]] Index place(Index row) const { return row; }
  [[nodiscard]] detail::Series series(Index row) const;
  [[nodiscard]] Index number(Index row) const {
    return stored().rows().times[detail::Place::of(row).row];
  }
  [[nodiscard]] const detail::StoredBlock& stored() const { return stored_ ? *stored_ : load(); }

  // For the windows of a stream of groups, which never has masks.
  void check_shape(const detail::WindowShape& shape) const;
  [[nodiscard]] bool has_labels(Index first, Index end) const;
  [[nodiscard]] bool follows_gap(Index row, const TimeSpan& span) const {
    if (!timed_) static_cast<void>(required_time(row));  // It throws.
    return stored().follows_gap(detail::Place::of(row).row, span);
  }

  /// Without masks, only `x` and `y` are filled.
  static detail::WindowParts<Array> collate(const Refs& windows,
                                            const Normalization& normalization);

  static detail::NamedArrays named_columns(const Refs& windows);

  // For `CutOnDevice`; see array/detail/dense_blocks.hpp.
  static detail::DenseLayout dense_layout(const Refs& window);
  static detail::AnyParts dense_block(const Refs& window, const Normalization& normalization);
  static detail::AnyParts host_parts(const Refs& windows, const Normalization& normalization,
                                     bool only_constants);

 private:
  [[nodiscard]] const detail::StoredBlock& load() const;
  [[nodiscard]] TableRow masked_row(Index i) const;
  [[nodiscard]] Time required_time(Index row) const;

  const detail::TableView* view_;
  Index number_;
  mutable detail::Shared<const detail::StoredBlock> stored_;
  bool masked_, labelled_, timed_;
};

/// The block of a table that was given `Columns`, or of plain rows. Its type makes their samples
/// collate to a `ColumnBatch` or a `RecordBatch`.
class ColumnBlock : public TableBlock {
 public:
  static constexpr bool has_columns = true;

  using TableBlock::TableBlock;

  static Document document(const Record<ColumnBlock>& record, std::size_t column);
  static RecordArrays<ColumnBlock> collate_records(std::vector<Record<ColumnBlock>> records,
                                                   const Normalization& normalization);
};

using TableGroup = Group<TableBlock>;
using TableWindow = Window<TableBlock>;
using ColumnWindow = Window<ColumnBlock>;
using TableRecord = Record<ColumnBlock>;

}  // namespace ddpstream
