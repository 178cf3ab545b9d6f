#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <map>
#include <numeric>
#include <string>
#include <tuple>
#include <vector>

#include "ddpstream/array/detail/dense.hpp"
#include "ddpstream/core/tokens.hpp"

// The batches of Pack. A segment is a document, or the piece of it that is in one row.
namespace ddpstream {
namespace detail {

/// `Of<T>` is an array or a tensor.
template <template <class> class Of>
struct PackedParts {
  /// What PyTorch's cross entropy leaves out.
  static constexpr Index no_label = ddpstream::no_label;

  Of<Index> tokens;     ///< [batch, length]
  Of<Index> segments;   ///< The same shape. They count from 1 in each row, and 0 is padding.
  Of<Index> positions;  ///< Within the segment, from 0. Padding has 0.
  Of<Index> labels;     ///< The next token of the segment, or `no_label`. They need no shifting.

  /// For attention over the flattened batch: where each segment begins, and then the total. A row's
  /// padding is one more segment here.
  Of<std::int32_t> cu_seqlens;
  Index max_seqlen = 0;

  /// The documents' further fields by name, in the shape of `tokens`.
  std::map<std::string, Of<Index>> whole_fields{};
  std::map<std::string, Of<float>> real_fields{};

  auto tensors() { return std::tie(tokens, segments, positions, labels, cu_seqlens); }
};

}  // namespace detail

using PackedArrays = detail::PackedParts<Array>;

namespace detail {

void collate_fields(const auto& rows, const std::vector<Index>& shape, PackedArrays& batch) {
  std::map<std::string, bool> is_real;
  for (const PackedRow& row : rows) {
    for (const auto& [name, field] : row.fields) is_real[name] |= field.is_real;
  }
  const auto fill = [&]<class T>(const std::string& name, std::map<std::string, Array<T>>& arrays) {
    T* out = (arrays[name] = Array<T>{shape}).data();
    for (const PackedRow& row : rows) {
      const auto field = row.fields.find(name);
      for (std::size_t i = 0; i < row.tokens.size(); ++i)
        *out++ = field == row.fields.end() ? T{} : static_cast<T>(field->second.values.at(i));
    }
  };
  for (const auto& [name, real] : is_real)
    real ? fill(name, batch.real_fields) : fill(name, batch.whole_fields);
}

/// Of `PackedRow`s, or references to them. If there are none, they have the length 0 too.
PackedArrays collate_packed(const auto& rows) {
  const std::vector<Index> shape{
      length(rows), rows.empty() ? 0 : length(static_cast<const PackedRow&>(rows[0]).tokens)};
  if (shape[0] * shape[1] > std::numeric_limits<std::int32_t>::max()) {
    fail({"a batch of ", shape[0], " rows of ", shape[1],
          " has 2^31 tokens or more; use a smaller one"});
  }
  PackedArrays batch{
      Array<Index>{shape}, Array<Index>{shape}, Array<Index>{shape}, Array<Index>{shape}, {}};
  std::vector<Index> starts{0};
  const auto add = [&](const Index* tokens, const Index* labels, Index count, Index segment) {
    const Index at = starts.back();
    std::copy_n(tokens, count, batch.tokens.data() + at);
    std::fill_n(batch.segments.data() + at, count, segment);
    if (segment > 0) {
      std::iota(batch.positions.data() + at, batch.positions.data() + at + count, Index{0});
      *std::copy_n(labels + 1, count - 1, batch.labels.data() + at) = PackedArrays::no_label;
    } else {
      std::fill_n(batch.positions.data() + at, count, 0);
      std::fill_n(batch.labels.data() + at, count, PackedArrays::no_label);
    }
    batch.max_seqlen = std::max(batch.max_seqlen, count);
    starts.push_back(at + count);
  };
  for (const PackedRow& row : rows) {
    if (length(row.tokens) != shape[1]) {
      fail({"one batch has rows of ", shape[1], " and of ", row.tokens.size(),
            " tokens; pack all to one length"});
    }
    if (!row.labels.empty() && row.labels.size() != row.tokens.size())
      fail({"a row's labels do not fit its tokens"});
    const Index* labels = (row.labels.empty() ? row.tokens : row.labels).data();
    Index used = 0;
    for (Index segment = 1; const Index count : row.lengths) {
      if (count < 1 || count > shape[1] - used) fail({"a row's lengths do not fit its tokens"});
      add(row.tokens.data() + used, labels + used, count, segment++);
      used += count;
    }
    if (used < shape[1]) add(row.tokens.data() + used, nullptr, shape[1] - used, 0);
  }
  collate_fields(rows, shape, batch);
  batch.cu_seqlens =
      dense_fields<std::int32_t>(starts, [](Index at) { return static_cast<std::int32_t>(at); });
  return batch;
}

}  // namespace detail
}  // namespace ddpstream
