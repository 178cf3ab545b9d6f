#pragma once

#include <utility>
#include <vector>

#include "ddpstream/array/to_arrays.hpp"
#include "ddpstream/tensor/collate.hpp"
#include "ddpstream/tensor/packed_batch.hpp"
#include "ddpstream/tensor/window_batch.hpp"

namespace ddpstream {

/// Collates each batch into CPU tensors; see `Collate`. On an indexed pipeline the workers do it.
struct ToTensor : detail::Collation<ToTensor, detail::Rule::tensors_of_batches> {
  template <class T>
  static auto collate(std::vector<T> batch, [[maybe_unused]] const Normalization& normalization) {
    if constexpr (std::same_as<T, bool>) {
      return ddpstream::collate(batch, [](bool flag) { return flag; });
    } else if constexpr (detail::TableSample<T> && !detail::is_group<T>) {
      return Collate<T>::apply(std::move(batch), normalization);
    } else {
      return Collate<T>::apply(std::move(batch));
    }
  }
};

}  // namespace ddpstream
