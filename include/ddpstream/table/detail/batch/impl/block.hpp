#pragma once

#include "ddpstream/core/detail/base/linkage.hpp"
#include "ddpstream/table/detail/batch/collate_records.hpp"
#include "ddpstream/table/detail/batch/dense_blocks.hpp"
#include "ddpstream/table/detail/batch/window_indexer.hpp"

namespace ddpstream {

DDPSTREAM_INLINE TableBlock::TableBlock(const detail::TableView& view, Index number,
                                        detail::Shared<const detail::StoredBlock> stored)
    : view_{&view},
      number_{number},
      stored_{std::move(stored)},
      masked_{roles().masked},
      labelled_{!roles().labels.empty()},
      timed_{view.rows().table().dataset.has_time()} {}

DDPSTREAM_INLINE const detail::Roles& TableBlock::roles() const { return view_->state().roles(); }

DDPSTREAM_INLINE const detail::StoredBlock& TableBlock::load() const {
  return *(stored_ = view_->rows().load_metadata(number_));
}

DDPSTREAM_INLINE detail::Series TableBlock::series(Index row) const {
  return view_->state().series(stored(), view_->segment(detail::Place::of(row).segment, number_));
}

DDPSTREAM_INLINE TableRow TableBlock::masked_row(Index i) const {
  const detail::Series rows = series(i);
  const auto stored = rows.row_at(rows.period_at(i));
  if (!stored) return {};
  TableRow found{.features = {rows.values(*stored), roles().numbers.size()},
                 .labels = {rows.values(*stored) + roles().first_label(), roles().labels.size()}};
  if (!labelled_) return found;
  found.label = found.labels[0];
  if (const std::size_t number = roles().dictionary_of_label[0]; number < roles().coded.size())
    found.label = static_cast<float>(view_->encoding().code(number)(found.label));
  return found;
}

DDPSTREAM_INLINE Key TableBlock::key(Index row) const {
  const detail::Segment segment = view_->segment(detail::Place::of(row).segment, number_);
  return view_->rows().table().index.keys.decoded(segment.group);
}

DDPSTREAM_INLINE std::optional<Time> TableBlock::known_time(Index row) const {
  if (!timed_) return std::nullopt;
  const detail::Series rows = series(row);
  const Index period = rows.period_at(row);
  const auto ticks = rows.ticks_at(period, rows.row_at(period));
  return ticks ? std::optional{Time{*ticks, view_->rows().table().index.time_format}}
               : std::nullopt;
}

DDPSTREAM_INLINE ColumnValue TableBlock::column(Index row, std::string_view name) const {
  const detail::TableState& state = view_->state();
  for (const detail::Roles::Exact& exact : roles().exact) {
    if (exact.name != name) continue;
    const detail::Series rows = series(row);
    const auto found = rows.row_at(rows.period_at(row));
    return detail::exact_value({&state, found ? rows.values(*found) : nullptr}, exact);
  }
  for (std::size_t i = 0; i < roles().varlen.size(); ++i) {
    if (roles().varlen[i].name != name ||
        roles().varlen[i].kind != detail::Roles::VarLen::Kind::text)
      continue;
    const auto [group, own] = detail::Place::of(row);
    return state.varlen_cells(stored(), detail::to_size(group), own)[i];
  }
  detail::fail({"the samples have no column ", detail::quote(name),
                " with one value; name such a column in the table's columns"});
}

DDPSTREAM_INLINE Time TableBlock::required_time(Index row) const {
  if (const auto known = known_time(row)) return *known;
  if (!timed_) detail::RowAsSample::fail_no_time();
  detail::fail(
      {"a row of the key ", detail::quote(key(row).to_string()),
       " lies outside the table, so it has no time; give the period of the rows as every"});
}

/// With masks, the dense form of a block depends on the view's codes and segments.
DDPSTREAM_INLINE std::uint64_t TableBlock::serial() const {
  return masked_ ? detail::hash_words(view_->serial(), number_) : stored().span().serial;
}

DDPSTREAM_INLINE void TableBlock::check_shape(const detail::WindowShape& shape) const {
  detail::check_shape(roles(), shape);
}

DDPSTREAM_INLINE bool TableBlock::has_labels(Index first, Index end) const {
  const float* labels = stored().rows().labels + detail::Place::of(first).row;
  return !labelled_ || std::none_of(labels, labels + (end - first), detail::is_nan);
}

DDPSTREAM_INLINE detail::WindowParts<Array> TableBlock::collate(
    const Refs& windows, const Normalization& normalization) {
  return detail::WindowCollator::collate(windows, normalization,
                                         detail::WindowCollator::Mode::whole);
}

DDPSTREAM_INLINE detail::NamedArrays TableBlock::named_columns(const Refs& windows) {
  return detail::collate_exact(windows);
}

DDPSTREAM_INLINE detail::DenseLayout TableBlock::dense_layout(const Refs& window) {
  return detail::DenseBlockBuilder{window}.layout();
}

DDPSTREAM_INLINE detail::AnyParts TableBlock::dense_block(const Refs& window,
                                                          const Normalization& normalization) {
  const auto mode = detail::WindowCollator::Mode::unscaled;
  return detail::any_parts(detail::WindowCollator::collate(
                               detail::DenseBlockBuilder{window}.tiles(), normalization, mode),
                           window.masked);
}

DDPSTREAM_INLINE detail::AnyParts TableBlock::host_parts(const Refs& windows,
                                                         const Normalization& normalization,
                                                         bool only_constants) {
  using enum detail::WindowCollator::Mode;
  return detail::any_parts(
      detail::WindowCollator::collate(windows, normalization, only_constants ? constants : whole),
      windows.masked);
}

DDPSTREAM_INLINE Document ColumnBlock::document(const TableRecord& record, std::size_t column) {
  return {detail::varlen_cells(record)[column], detail::TokenType::of<Index>(),
          record.block().owner};
}

DDPSTREAM_INLINE RecordArrays<ColumnBlock> ColumnBlock::collate_records(
    std::vector<TableRecord> records, const Normalization& normalization) {
  RecordArrays<ColumnBlock> batch;
  batch.records = std::move(records);
  detail::collate_records(batch, normalization);
  return batch;
}

}  // namespace ddpstream
