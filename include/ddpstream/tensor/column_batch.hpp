#pragma once

#include <cstddef>
#include <span>
#include <tuple>
#include <utility>
#include <variant>
#include <vector>

#include <ATen/TensorOperators.h>
#include <ATen/core/Tensor.h>

#include "ddpstream/array/to_arrays.hpp"
#include "ddpstream/tensor/collate.hpp"

// The batches of a table whose columns have roles, as tensors. array/columns.hpp has their members.
namespace ddpstream {

namespace detail {

template <class>
using AnyTensor = at::Tensor;

/// Gives the first `N` parts of a batch the buffers of those of another.
template <std::size_t N>
void adopt_parts(auto& batch, auto& arrays) {
  [&]<std::size_t... I>(std::index_sequence<I...>) {
    ((std::get<I>(batch.tensors()) = as_tensor(std::move(std::get<I>(arrays.tensors())))), ...);
  }(std::make_index_sequence<N>{});
}

inline void adopt_named(NamedColumns<at::Tensor>& batch, NamedArrays arrays) {
  for (const auto& [name, numbers] : arrays.columns)
    batch.columns[name] = std::visit([](const auto& array) { return as_tensor(array); }, numbers);
  batch.text = std::move(arrays.text);
}

/// Gives a batch its tensors, in their order.
void assign_parts(auto& batch, const std::vector<at::Tensor>& parts) {
  auto part = parts.begin();
  std::apply([&](auto&... member) { ((member = *part++), ...); }, batch.tensors());
}

}  // namespace detail

template <class Block>
// NOLINTNEXTLINE(misc-multiple-inheritance): its bases are only groups of members
struct ColumnBatch : detail::WindowParts<detail::AnyTensor>, detail::NamedColumns<at::Tensor> {
  std::vector<Window<Block>> windows;  ///< Where they came from, for their keys and times.

  /// Like `y`: how much each counts.
  [[nodiscard]] at::Tensor y_weight() const { return weight.unsqueeze(-1) * y_mask; }

  /// Takes `y`, or a prediction of it, back to the labels' own units.
  [[nodiscard]] at::Tensor unscale(const at::Tensor& scaled) const {
    return (scaled.reshape_as(y) * scale.unsqueeze(1)) + center.unsqueeze(1);
  }
};

template <class Block>
// NOLINTNEXTLINE(misc-multiple-inheritance): its bases are only groups of members
struct RecordBatch : detail::RecordParts<detail::AnyTensor, Padded>,
                     detail::NamedColumns<at::Tensor> {
  std::vector<Record<Block>> records;  ///< Where they came from.

  /// Like `y`: how much each counts.
  [[nodiscard]] at::Tensor y_weight() const { return weight.unsqueeze(-1) * y_mask; }
};

template <class Block>
  requires detail::HasColumns<Window<Block>>
struct Collate<Window<Block>> {
  static ColumnBatch<Block> apply(std::vector<Window<Block>> windows,
                                  const Normalization& normalization = {}) {
    ColumnArrays<Block> arrays = detail::to_arrays(std::move(windows), normalization);
    ColumnBatch<Block> batch;
    detail::adopt_parts<std::tuple_size_v<decltype(arrays.tensors())>>(batch, arrays);
    detail::adopt_named(batch, std::move(static_cast<detail::NamedArrays&>(arrays)));
    batch.windows = std::move(arrays.windows);
    return batch;
  }

  static ColumnBatch<Block> apply(std::span<const Window<Block>> windows) {
    return apply(std::vector(windows.begin(), windows.end()));
  }
};

template <class Block>
struct Collate<Record<Block>> {
  static RecordBatch<Block> apply(std::vector<Record<Block>> records,
                                  const Normalization& normalization = {}) {
    RecordArrays<Block> arrays = detail::to_arrays(std::move(records), normalization);
    RecordBatch<Block> batch;
    detail::adopt_parts<std::tuple_size_v<decltype(arrays.tensors())> - 1>(batch, arrays);
    const auto padded = [](const auto& list) {
      return Padded{detail::as_tensor(list.values), detail::as_tensor(list.lengths)};
    };
    for (const auto& [name, list] : arrays.lists) batch.lists[name] = std::visit(padded, list);
    detail::adopt_named(batch, std::move(static_cast<detail::NamedArrays&>(arrays)));
    batch.records = std::move(arrays.records);
    return batch;
  }

  static RecordBatch<Block> apply(std::span<const Record<Block>> records) {
    return apply(std::vector(records.begin(), records.end()));
  }
};

}  // namespace ddpstream
