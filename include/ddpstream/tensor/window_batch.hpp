#pragma once

#include <functional>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

#include <ATen/core/Tensor.h>

#include "ddpstream/array/to_arrays.hpp"
#include "ddpstream/tensor/collate.hpp"
#include "ddpstream/tensor/column_batch.hpp"

namespace ddpstream {

/// A batch of windows as tensors. If it is empty, so is every dimension.
template <class Block>
struct WindowBatch {
  at::Tensor x;  ///< The input rows: [batch, length, ...]. From a table, [batch, length, features].
  at::Tensor y;  ///< The target rows: [batch, targets, ...]. From a table, [batch, targets] labels.
  std::vector<Window<Block>> windows;  ///< Where they came from, for their keys and times.

  auto tensors() { return std::tie(x, y); }
};

template <class Block>
struct Collate<Window<Block>> {
  static WindowBatch<Block> apply(std::vector<Window<Block>> windows,
                                  [[maybe_unused]] const Normalization& normalization = {}) {
    if constexpr (detail::NumericWindow<Window<Block>>) {
      auto [x, y, same] = detail::to_arrays(std::move(windows), normalization);
      return {detail::as_tensor(std::move(x)), detail::as_tensor(std::move(y)), std::move(same)};
    } else {
      const auto stacked = [&](const auto& rows_of) {
        const at::Tensor rows =
            detail::collate_rows(std::span<const Window<Block>>{windows}, rows_of);
        if (windows.empty()) return rows.unsqueeze(1).narrow(1, 0, 0);
        return rows.unflatten(0, {detail::length(windows), -1});
      };
      return {stacked(std::identity{}), stacked(detail::targets_of), std::move(windows)};
    }
  }

  static WindowBatch<Block> apply(std::span<const Window<Block>> windows) {
    return apply(std::vector(windows.begin(), windows.end()));
  }
};

}  // namespace ddpstream
