#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

#include "ddpstream/array/array.hpp"
#include "ddpstream/core/record.hpp"
#include "ddpstream/core/window.hpp"

// The batches of a table whose columns have roles. Whatever is null, missing or padding is 0.
namespace ddpstream {

/// Samples of different lengths, filled up with zeros to the longest in the batch.
template <class T>
struct PaddedArrays {
  Array<T> values;       ///< [batch, longest, ...]
  Array<Index> lengths;  ///< [batch]
};

namespace detail {

/// `Of<T>` is an array or a tensor. `columns_of` names the columns of each.
template <template <class> class Of>
struct WindowParts {
  Of<float> x;    ///< [batch, length, features]
  Of<Index> cat;  ///< [batch, length, categorical features]
  Of<bool> mask;  ///< [batch, length]: false for padding, a row that was not observed, and a null
                  ///< label in `x`.

  // What is known ahead, in the rows after the window up to its last target.
  Of<float> future_x;    ///< [batch, rows, features]
  Of<Index> future_cat;  ///< [batch, rows, categorical features]
  Of<bool> future_mask;  ///< [batch, rows]: whether the table has the row.

  Of<float> static_x;    ///< [batch, features]
  Of<Index> static_cat;  ///< [batch, categorical features]

  Of<float> y;       ///< [batch, targets, labels]
  Of<bool> y_mask;   ///< The same shape: whether each is known.
  Of<float> weight;  ///< [batch, targets]: 0 where no label is known, and by default 1 elsewhere.

  // [batch, labels]. In its own units, a label is `y * scale + center`.
  Of<float> center;
  Of<float> scale;

  [[nodiscard]] auto tensors(this auto&& b) {
    return std::tie(b.x, b.cat, b.mask, b.future_x, b.future_cat, b.future_mask, b.static_x,
                    b.static_cat, b.y, b.y_mask, b.weight, b.center, b.scale);
  }
};

/// The columns that a batch has by name. A null text is empty.
template <class Numbers>
struct NamedColumns {
  /// Those of the option `columns`, as [batch]: int64, uint64, float64 or bool. A time is int64 in
  /// its stored unit, and its null is the least int64.
  std::map<std::string, Numbers> columns;
  std::map<std::string, std::vector<std::string>> text;
};

using NamedArrays =
    NamedColumns<std::variant<Array<Index>, Array<std::uint64_t>, Array<double>, Array<bool>>>;

template <template <class> class Of, class List>
struct RecordParts {
  Of<float> x;       ///< [batch, features]
  Of<Index> cat;     ///< [batch, categorical features]
  Of<float> y;       ///< [batch, labels]
  Of<bool> y_mask;   ///< The same shape: whether each is known.
  Of<float> weight;  ///< [batch]

  std::map<std::string, List> lists;  ///< Of int64 or of float32, by column. A null is empty.

  auto tensors() { return std::tie(x, cat, y, y_mask, weight, lists); }
};

}  // namespace detail

template <class Block>
// NOLINTNEXTLINE(misc-multiple-inheritance): its bases are only groups of members
struct ColumnArrays : detail::WindowParts<Array>, detail::NamedArrays {
  std::vector<Window<Block>> windows;  ///< Where they came from, for their keys and times.
};

template <class Block>
// NOLINTNEXTLINE(misc-multiple-inheritance): its bases are only groups of members
struct RecordArrays
    : detail::RecordParts<Array, std::variant<PaddedArrays<Index>, PaddedArrays<float>>>,
      detail::NamedArrays {
  std::vector<Record<Block>> records;  ///< Where they came from.
};

}  // namespace ddpstream
