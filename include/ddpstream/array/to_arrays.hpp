#pragma once

#include <concepts>
#include <functional>
#include <span>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "ddpstream/array/array.hpp"
#include "ddpstream/array/columns.hpp"
#include "ddpstream/array/detail/dense.hpp"
#include "ddpstream/array/detail/table_batches.hpp"
#include "ddpstream/array/packed.hpp"
#include "ddpstream/core/normalization.hpp"
#include "ddpstream/core/stages/map.hpp"

namespace ddpstream {

/// A batch of windows as arrays. If it is empty, so are its windows and their targets.
template <class Block, class T = float>
struct WindowArrays {
  Array<T> x;  ///< The input rows: [batch, length, ...]. From a table, [batch, length, features].
  Array<T> y;  ///< The target rows: [batch, targets, ...]. From a table, [batch, targets] labels.
  std::vector<Window<Block>> windows;  ///< Where they came from, for their keys and times.
};

namespace detail {

inline constexpr auto targets_of = [](const auto& window) { return window.targets(); };

template <class T>
auto to_arrays(std::vector<T> samples, const Normalization& normalization = {});

template <std::size_t I, class T>
auto part_to_arrays(std::vector<T>& samples) {
  std::vector<std::remove_cvref_t<std::tuple_element_t<I, T>>> parts;
  parts.reserve(samples.size());
  for (T& sample : samples) parts.push_back(std::get<I>(std::move(sample)));
  return to_arrays(std::move(parts));
}

/// Windows whose rows are a table's, or plain numbers.
template <class T>
concept NumericWindow = is_window<T> && (TableSample<T> || DenseRows<T>);

template <class Block>
auto windows_to_arrays(std::vector<Window<Block>> windows,
                       [[maybe_unused]] const Normalization& normalization) {
  const std::span<const Window<Block>> all{windows};
  if constexpr (TableSample<Window<Block>>) {
    WindowParts<Array> parts = Block::collate(Block::Refs::of(all), normalization);
    if constexpr (HasColumns<Window<Block>>) {
      auto named = Block::named_columns(Block::Refs::of(all));
      return ColumnArrays<Block>{std::move(parts), std::move(named), std::move(windows)};
    } else {
      return WindowArrays<Block>{std::move(parts.x), std::move(parts.y), std::move(windows)};
    }
  } else {
    auto x = dense_rows(all, std::identity{});
    auto y = dense_rows(all, targets_of);
    return WindowArrays<Block, std::ranges::range_value_t<decltype(x)>>{std::move(x), std::move(y),
                                                                        std::move(windows)};
  }
}

template <class T>
auto to_arrays(std::vector<T> samples, [[maybe_unused]] const Normalization& normalization) {
  if constexpr (Dense<T>::value) {
    return dense_fields<T>(samples, std::identity{});
  } else if constexpr (std::same_as<T, std::string>) {
    return samples;
  } else if constexpr (std::same_as<T, PackedRow>) {
    return collate_packed(samples);
  } else if constexpr (is_record<T>) {
    return std::remove_cvref_t<decltype(*samples[0].block())>::collate_records(std::move(samples),
                                                                               normalization);
  } else if constexpr (NumericWindow<T>) {
    return windows_to_arrays(std::move(samples), normalization);
  } else if constexpr ((is_vector<T> || is_group<T> || std::same_as<T, Document>) && DenseRows<T>) {
    const std::span<const T> all{samples};
    auto values = dense_rows(all, std::identity{});
    return PaddedArrays<std::ranges::range_value_t<decltype(values)>>{.values = std::move(values),
                                                                      .lengths = lengths_of(all)};
  } else if constexpr (requires { typename T::first_type; }) {
    return std::pair{part_to_arrays<0>(samples), part_to_arrays<1>(samples)};
  } else if constexpr (TupleLike<T>) {
    return [&]<std::size_t... I>(std::index_sequence<I...>) {
      return std::make_tuple(part_to_arrays<I>(samples)...);
    }(std::make_index_sequence<std::tuple_size_v<T>>{});
  } else {
    static_assert(false,
                  "ddpstream: no rule turns this type into arrays. Map the samples to numbers, "
                  "std::arrays or vectors of those, strings, or pairs and tuples of all these.");
    return samples;
  }
}

/// The base of `ToArrays` and `ToTensor`, which give it `Self::collate(batch, normalization)`.
template <class Self, Rule OfBatches>
struct Collation : Stage {  // NOLINT(*-crtp-constructor-accessibility): Self is an aggregate
  TableBatches table{};     ///< It is empty unless the samples are a table's.

  template <class P>
  [[nodiscard]] auto attach(const P& pipeline) const {
    Self stage;
    stage.table = TableBatches::of(pipeline);
    return then<Transition{.rules = {OfBatches}}>(pipeline, std::move(stage));
  }

  auto open(auto upstream, const Context& context) const {
    const auto normalization = share<const Normalization>(table.begin(context));
    return map_samples(std::move(upstream), [normalization](auto batch, auto /*id*/) {
      return Self::collate(std::move(batch), *normalization);
    });
  }
};

}  // namespace detail

/// Collates each batch into `Array`s, whose first dimension is the batch. It is `ToTensor` without
/// LibTorch. On an indexed pipeline the workers do it.
struct ToArrays : detail::Collation<ToArrays, detail::Rule::arrays_of_batches> {
  static auto collate(auto batch, const Normalization& normalization) {
    return detail::to_arrays(std::move(batch), normalization);
  }
};

}  // namespace ddpstream
