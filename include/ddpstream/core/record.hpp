#pragma once

#include <string_view>
#include <utility>

#include "ddpstream/core/detail/base/shared.hpp"
#include "ddpstream/core/index.hpp"

namespace ddpstream {

/// A row of a table that has no `GroupBy`. Like a window, it keeps its block alive.
template <class Block>
class Record {
 public:
  Record(detail::Shared<const Block> block, Index first)
      : block_{std::move(block)}, first_{first} {}

  /// Its numeric features and its first label.
  [[nodiscard]] auto row() const { return block_->row(first_); }

  /// Its number, counted from 0 over all the files that the table reads.
  [[nodiscard]] Index key() const { return block_->number(first_); }

  /// Its value in one of the table's `columns`, or in a column of text.
  [[nodiscard]] auto column(std::string_view name) const { return block_->column(first_, name); }

  // Where the row lies, for code that copies rows in bulk.
  [[nodiscard]] const detail::Shared<const Block>& block() const { return block_; }
  [[nodiscard]] Index first() const { return first_; }

 private:
  detail::Shared<const Block> block_;
  Index first_;
};

namespace detail {

template <class T>
inline constexpr bool is_record = false;
template <class Block>
inline constexpr bool is_record<Record<Block>> = true;

/// A group, window or record of a table.
template <class T>
concept TableSample = requires(const T& sample) { sample.block()->roles(); };

/// One of a table that was given `Columns`, or a plain row.
template <class T>
concept HasColumns = TableSample<T> && requires(const T& sample) { sample.block()->has_columns; };

/// A sequence of a table's samples that no stage but windows, splits and `Scale` has touched, so
/// its store can still be told which rows are for training.
template <class S>
concept OverTable = requires(const S& sequence) { sequence.store()->columns(); };

}  // namespace detail

}  // namespace ddpstream
