#pragma once

#include <span>

#include <ATen/core/Tensor.h>

#include "ddpstream/array/packed.hpp"
#include "ddpstream/tensor/column_batch.hpp"

// The batches of Pack as tensors. array/packed.hpp has their members.
namespace ddpstream {

struct PackedBatch : detail::PackedParts<detail::AnyTensor> {
  /// Like `labels`: 1 where there is one. With it, `Output::weighted` weights a loss by tokens.
  [[nodiscard]] at::Tensor y_weight() const { return labels.ne(no_label).to(at::kFloat); }
};

template <>
struct Collate<PackedRow> {
  static PackedBatch apply(std::span<const PackedRow> rows) {
    PackedArrays arrays = detail::collate_packed(rows);
    PackedBatch batch;
    detail::adopt_parts<std::tuple_size_v<decltype(batch.tensors())>>(batch, arrays);
    batch.max_seqlen = arrays.max_seqlen;
    for (auto& [name, array] : arrays.whole_fields)
      batch.whole_fields[name] = detail::as_tensor(std::move(array));
    for (auto& [name, array] : arrays.real_fields)
      batch.real_fields[name] = detail::as_tensor(std::move(array));
    return batch;
  }
};

template <>
struct Collate<Document> : detail::CollatePadded<Document> {};

}  // namespace ddpstream
