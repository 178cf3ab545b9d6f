#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <ranges>
#include <span>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include <ATen/core/Tensor.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros.h>

#include "ddpstream/array/detail/dense.hpp"
#include "ddpstream/core/error.hpp"
#include "ddpstream/core/window.hpp"
#include "ddpstream/tensor/detail/as_tensor.hpp"

// Turning a batch of samples into tensors whose first dimension is the batch.
namespace ddpstream {

/// How samples of type `T` become one batch. Specialise it for a type of your own:
///
///     template <>
///     struct ds::Collate<Photo> {
///       static PhotoBatch apply(std::span<const Photo> photos) {
///         return {ds::collate(photos, &Photo::pixels), ds::collate(photos, &Photo::label)};
///       }
///     };
///
/// Workers call it at the same time, and the span may be empty.
template <class T>
struct Collate {
  static_assert(false,
                "ddpstream: no rule turns this type into tensors. Map the samples to numbers, "
                "arrays, vectors, tensors or tuples of those, or specialise ddpstream::Collate.");
};

template <std::ranges::contiguous_range R>
auto collate(const R& samples) {
  using T = std::ranges::range_value_t<R>;
  return Collate<T>::apply(std::span<const T>{samples});
}

/// Collates one member of each sample, or a function of it.
template <std::ranges::sized_range R, class Field>
auto collate(const R& samples, const Field& field) {
  using T =
      std::remove_cvref_t<std::invoke_result_t<Field, std::ranges::range_reference_t<const R>>>;
  if constexpr (detail::Dense<T>::value) {
    return detail::as_tensor(detail::dense_fields<T>(samples, field));
  } else {
    std::vector<T> fields;
    fields.reserve(std::ranges::size(samples));
    for (const auto& sample : samples) fields.push_back(std::invoke(field, sample));
    return collate(fields);
  }
}

/// Samples of different lengths, filled up with zeros to the longest in the batch.
struct Padded {
  at::Tensor values;   ///< [batch, longest, ...]
  at::Tensor lengths;  ///< [batch], int64

  auto tensors() { return std::tie(values); }
};

/// Marks a tensor whose first dimension differs between samples, so that it is padded.
struct Ragged {
  at::Tensor tensor;
};

namespace detail {

inline std::string shape_text(const at::Tensor& tensor) {
  return tensor.defined() ? c10::str(tensor.scalar_type(), " ", tensor.sizes()) : "undefined";
}

/// Refuses a tensor that differs from the batch's first in type, or in a dimension from `from` on.
inline void require_alike(const at::Tensor& first, const at::Tensor& other, std::size_t from) {
  const bool alike = first.defined() && other.defined() && first.dim() == other.dim() &&
                     first.sizes().size() >= from && first.scalar_type() == other.scalar_type() &&
                     first.sizes().slice(from) == other.sizes().slice(from);
  if (alike) return;
  fail({"one batch has the tensors ", shape_text(first), " and ", shape_text(other),
        "; give all one type and shape, or wrap them in Ragged if only the first size differs"});
}

/// Pads `rows`, the rows of all samples one after the other.
inline Padded pad(const at::Tensor& rows, std::span<const Index> lengths) {
  std::vector<std::int64_t> shape = rows.sizes().vec();
  shape.front() = lengths.empty() ? 0 : std::ranges::max(lengths);
  shape.insert(shape.begin(), length(lengths));
  Padded padded{.values = at::zeros(shape, rows.options()),
                .lengths = at::empty({length(lengths)}, at::kLong)};
  std::ranges::copy(lengths, padded.lengths.data_ptr<std::int64_t>());
  for (std::int64_t sample = 0, first = 0; const std::int64_t count : lengths) {
    padded.values.select(0, sample++).narrow(0, 0, count).copy_(rows.narrow(0, first, count));
    first += count;
  }
  return padded;
}

/// The rows of all samples in one tensor. `rows_of(sample)` gives a range of them.
template <class T, class RowsOf>
at::Tensor collate_rows(std::span<const T> samples, const RowsOf& rows_of) {
  using Row = std::ranges::range_value_t<std::invoke_result_t<RowsOf, const T&>>;
  std::vector<Row> rows;
  for (const T& sample : samples) {
    for (auto&& row : rows_of(sample)) rows.push_back(row);
  }
  const auto joined = collate(rows, std::identity{});
  static_assert(std::same_as<decltype(joined), const at::Tensor>,
                "ddpstream: each row of a vector, group or window must collate to one tensor. Map "
                "the samples to what the model takes.");
  return joined;
}

template <class T>
struct CollatePadded {
  static Padded apply(std::span<const T> samples) {
    if constexpr (DenseRows<T>) {
      return {.values = as_tensor(dense_rows(samples, std::identity{})),
              .lengths = as_tensor(lengths_of(samples))};
    } else {
      return pad(collate_rows(samples, std::identity{}), lengths_of(samples));
    }
  }
};

}  // namespace detail

/// Numbers give [batch] and arrays [batch, n, ...], of the same type.
template <class T>
  requires detail::Dense<T>::value
struct Collate<T> {
  static at::Tensor apply(std::span<const T> samples) { return collate(samples, std::identity{}); }
};

/// Tensors are stacked. With no sample to take a shape from, an empty batch has the shape [0].
template <>
struct Collate<at::Tensor> {
  static at::Tensor apply(std::span<const at::Tensor> samples) {
    if (samples.empty()) return at::empty({0});
    for (const at::Tensor& sample : samples) detail::require_alike(samples.front(), sample, 0);
    return at::stack({samples.data(), samples.size()});
  }
};

template <>
struct Collate<Ragged> {
  static Padded apply(std::span<const Ragged> samples) {
    std::vector<at::Tensor> tensors;
    std::vector<std::int64_t> lengths;
    for (const Ragged& sample : samples) {
      detail::require_alike(samples.front().tensor, sample.tensor, 1);
      tensors.push_back(sample.tensor);
      lengths.push_back(sample.tensor.size(0));
    }
    return detail::pad(samples.empty() ? at::empty({0}) : at::cat(tensors), lengths);
  }
};

/// Texts, such as names, are passed through.
template <>
struct Collate<std::string> {
  static std::vector<std::string> apply(std::span<const std::string> samples) {
    return {samples.begin(), samples.end()};
  }
};

/// Vectors and groups are `Padded`, even in a batch where all have one length.
template <class T>
struct Collate<std::vector<T>> : detail::CollatePadded<std::vector<T>> {};

template <class Block>
struct Collate<Group<Block>> : detail::CollatePadded<Group<Block>> {};

template <class A, class B>
struct Collate<std::pair<A, B>> {
  static auto apply(std::span<const std::pair<A, B>> samples) {
    return std::pair{collate(samples, &std::pair<A, B>::first),
                     collate(samples, &std::pair<A, B>::second)};
  }
};

template <class... Ts>
struct Collate<std::tuple<Ts...>> {
  static auto apply(std::span<const std::tuple<Ts...>> samples) {
    return [&]<std::size_t... I>(std::index_sequence<I...>) {
      return std::make_tuple(collate(samples, [](const auto& all) { return std::get<I>(all); })...);
    }(std::index_sequence_for<Ts...>{});
  }
};

}  // namespace ddpstream
