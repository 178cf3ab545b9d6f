#pragma once

#include <tuple>

#include <ATen/ATen.h>

#include "ddpstream/core/detail/base/digest.hpp"
#include "ddpstream/tensor/dataset.hpp"
#include "ddpstream/tensor/packed_batch.hpp"
#include "ddpstream/tensor/window_batch.hpp"

// Lets `digest` hash tensors, and the batches that hold them.
namespace ddpstream::detail {

template <>
struct DigestRule<at::Tensor> {
  template <int Depth>
  static Digest of(const at::Tensor& tensor) {
    if (!tensor.defined()) return {};
    const at::Tensor plain = tensor.detach().to_dense().cpu().contiguous();
    return {.hash = hash_bytes({static_cast<const char*>(plain.data_ptr()), plain.nbytes()})};
  }
};

template <class Block>
struct DigestRule<WindowBatch<Block>> {
  template <int Depth>
  static Digest of(const WindowBatch<Block>& batch) {
    return digest<Depth>(std::tie(batch.x, batch.y));
  }
};

template <class Block>
struct DigestRule<ColumnBatch<Block>> {
  template <int Depth>
  static Digest of(const ColumnBatch<Block>& batch) {
    Digest all = digest<Depth>(batch.tensors());
    for (const auto& column : batch.columns) all << digest<Depth>(column.second);
    return all;
  }
};

template <class Block>
struct DigestRule<RecordBatch<Block>> {
  template <int Depth>
  static Digest of(const RecordBatch<Block>& batch) {
    Digest all = digest<Depth>(std::tie(batch.x, batch.cat, batch.y));
    for (const auto& list : batch.lists) all << digest<Depth>(list.second.values);
    for (const auto& column : batch.columns) all << digest<Depth>(column.second);
    for (const auto& texts : batch.text) all << digest<Depth>(texts.second);
    return all;
  }
};

template <>
struct DigestRule<PackedBatch> {
  template <int Depth>
  static Digest of(const PackedBatch& batch) {
    return digest<Depth>(batch.tokens);
  }
};

template <class Example>
  requires is_example<Example>
struct DigestRule<Example> {
  template <int Depth>
  static Digest of(const Example& example) {
    return digest<Depth>(std::tie(example.data, example.target));
  }
};

}  // namespace ddpstream::detail
