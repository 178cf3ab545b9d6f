#pragma once

#include <algorithm>
#include <cstring>
#include <span>
#include <string_view>
#include <vector>

#include "ddpstream/table/detail/batch/collate_exact.hpp"
#include "ddpstream/table/detail/batch/encoder.hpp"

namespace ddpstream::detail {

/// A plain row's lists and texts.
inline VarLenColumns::Cells varlen_cells(const TableRecord& record) {
  const auto [group, row] = Place::of(record.first());
  return record.block()->view().state().varlen_cells(record.block()->stored(), to_size(group), row);
}

/// Shuffled rows are cache misses, which overlap if they are asked for this many rows ahead.
inline constexpr std::size_t rows_ahead = 24;

template <class T>
PaddedArrays<T> padded_lists(std::span<const std::string_view> cells, Index pad) {
  Array<Index> lengths{{length(cells)}};
  std::ranges::transform(cells, lengths.data(),
                         [](std::string_view cell) { return length(cell) / Index{sizeof(T)}; });
  const Index longest = std::ranges::max(lengths);
  Array<T> values{{length(cells), longest}};
  std::ranges::fill(values, static_cast<T>(pad));
  for (std::size_t i = 0; i < cells.size(); ++i) {
    if (i + rows_ahead < cells.size()) {
      const std::string_view later = cells[i + rows_ahead];
      __builtin_prefetch(later.data());
      __builtin_prefetch(later.data() + later.size());
    }
    std::memcpy(values.data() + (i * to_size(longest)), cells[i].data(), cells[i].size());
  }
  return {std::move(values), std::move(lengths)};
}

/// Turns the stored categories in some records' lists into codes.
inline void encode_lists(const PaddedArrays<Index>& lists, std::span<const TableRecord> records,
                         std::size_t dictionary) {
  for (Index i = 0; i < length(records); ++i) {
    const Encoding::Code code = records[to_size(i)].block()->view().encoding().code(dictionary);
    for (Index& value : std::span{lists.values.data() + (i * lists.values.shape()[1]),
                                  to_size(lists.lengths.data()[i])})
      value = value < 0 ? 0 : code.of(value);
  }
}

/// Fills `x`, `cat` and the labels. `rows` has the place of each record's stored row.
inline void collate_numbers(RecordArrays<ColumnBlock>& batch, std::span<const float* const> rows,
                            const Normalization& normalization) {
  constexpr std::size_t most = 256;  // These are copied side by side, and stay in the CPU cache.
  const Roles& roles = batch.records[0].block()->roles();
  const Encoder encoder{roles, normalization};
  const std::size_t width = to_size(roles.width());
  std::vector<float> gathered(std::min(most, rows.size()) * width);
  for (std::size_t first = 0, end = 0; first < rows.size(); first = end) {
    const TableView& view = batch.records[first].block()->view();
    for (;
         end < std::min(first + most, rows.size()) && &batch.records[end].block()->view() == &view;
         ++end) {
      if (end + rows_ahead < rows.size()) prefetch_elements(rows[end + rows_ahead], roles.width());
      std::copy_n(rows[end], width, gathered.data() + ((end - first) * width));
    }
    const RowSpan some{gathered.data(), width, end - first};
    const std::size_t label = first * roles.labels.size();
    encoder.numbers(some, batch.x.data() + (first * roles.numbers.size()));
    encoder.categories(view.encoding(), some, batch.cat.data() + (first * roles.categories.size()),
                       roles.categories.size());
    encoder.labels(view.encoding(), some, batch.y.data() + label, batch.y_mask.data() + label,
                   batch.weight.data() + first);
  }
}

inline void collate_varlen(RecordArrays<ColumnBlock>& batch) {
  const std::vector<TableRecord>& records = batch.records;
  std::vector<VarLenColumns::Cells> rows(records.size());
  std::ranges::transform(records, rows.begin(), varlen_cells);
  std::vector<std::string_view> cells(records.size());
  for (std::size_t column = 0;
       const auto& [name, kind, pad, dictionary] : records[0].block()->roles().varlen) {
    using enum Roles::VarLen::Kind;
    for (std::size_t i = 0; i < rows.size(); ++i) {
      if (i + rows_ahead < rows.size()) __builtin_prefetch(rows[i + rows_ahead].bounds_of(column));
      cells[i] = rows[i][column];
    }
    ++column;
    if (kind == text) {
      batch.text[name] = {cells.begin(), cells.end()};
    } else if (kind == floats) {
      batch.lists[name] = padded_lists<float>(cells, pad);
    } else {
      const PaddedArrays<Index> lists = padded_lists<Index>(cells, pad);
      if (kind == codes) encode_lists(lists, records, dictionary);
      batch.lists[name] = lists;
    }
  }
}

/// Fills the arrays of a batch from its records. An empty batch has no columns.
inline void collate_records(RecordArrays<ColumnBlock>& batch, const Normalization& normalization) {
  const std::vector<TableRecord>& records = batch.records;
  const Roles none;
  const Roles& roles = records.empty() ? none : records[0].block()->roles();
  const Index size = length(records);
  batch.x = Array<float>{{size, length(roles.numbers)}};
  batch.cat = Array<Index>{{size, length(roles.categories)}};
  batch.y = Array<float>{{size, length(roles.labels)}};
  batch.y_mask = Array<bool>{batch.y.shape()};
  batch.weight = Array<float>{{size}};
  if (records.empty()) return;

  std::vector<const float*> rows(records.size());
  std::ranges::transform(records, rows.begin(), [](const TableRecord& record) {
    return record.block()->stored().rows().from(Place::of(record.first()).row).features;
  });
  collate_numbers(batch, rows, normalization);
  if (!roles.varlen.empty()) collate_varlen(batch);
  if (roles.exact.empty()) return;
  std::vector<ExactRow> exact;
  exact.reserve(rows.size());
  for (std::size_t i = 0; i < rows.size(); ++i)
    exact.push_back({&records[i].block()->view().state(), rows[i]});
  collate_exact(exact, batch);
}

}  // namespace ddpstream::detail
