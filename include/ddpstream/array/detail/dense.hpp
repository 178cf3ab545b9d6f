#pragma once

#include <algorithm>
#include <array>
#include <functional>
#include <ranges>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "ddpstream/array/array.hpp"

// Copying samples that are plain numbers into arrays.
namespace ddpstream::detail {

/// Numbers and nested `std::array`s of them: what can be copied into an array byte for byte.
template <class T>
struct Dense : std::bool_constant<std::is_arithmetic_v<T> && sizeof(T) <= 8> {
  using Scalar = T;
  static void add_shape(std::vector<Index>& /*shape*/) {}
};

template <class T, std::size_t N>
struct Dense<std::array<T, N>> : std::bool_constant<Dense<T>::value && (N > 0)> {
  using Scalar = Dense<T>::Scalar;
  static void add_shape(std::vector<Index>& shape) {
    shape.push_back(N);
    Dense<T>::add_shape(shape);
  }
};

/// An uninitialised array of `T`s, whose own dimensions follow those of `shape`.
template <class T>
auto dense_array(std::vector<Index> shape) {
  Dense<T>::add_shape(shape);
  return Array<typename Dense<T>::Scalar>(std::move(shape));
}

template <class T>
T* elements_of(const Array<typename Dense<T>::Scalar>& array) {
  return reinterpret_cast<T*>(array.data());  // NOLINT(*-reinterpret-cast): T is such numbers
}

/// [samples, ...], of what `field` gives for each. That is a `T`.
template <class T>
auto dense_fields(const auto& samples, const auto& field) {
  auto array = dense_array<T>({static_cast<Index>(std::ranges::size(samples))});
  for (auto* out = elements_of<T>(array); const auto& sample : samples) {
    new (out++) T(std::invoke(field, sample));
  }
  return array;
}

template <class R>
concept DenseRows = Dense<std::ranges::range_value_t<R>>::value;

/// [samples, longest, ...], of the range that `rows_of` gives for each. Short ones end in zeros.
template <class T, class RowsOf>
auto dense_rows(std::span<const T> samples, const RowsOf& rows_of) {
  using Row = std::ranges::range_value_t<std::invoke_result_t<RowsOf, const T&>>;
  Index longest = 0;
  for (const T& sample : samples) longest = std::max(longest, length(rows_of(sample)));
  auto array = dense_array<Row>({length(samples), longest});
  for (auto* out = elements_of<Row>(array); const T& sample : samples) {
    Row* const end = out + longest;
    std::fill(std::ranges::copy(rows_of(sample), out).out, end, Row{});
    out = end;
  }
  return array;
}

template <class T>
Array<Index> lengths_of(std::span<const T> samples) {
  return dense_fields<Index>(samples, [](const T& sample) { return length(sample); });
}

}  // namespace ddpstream::detail
