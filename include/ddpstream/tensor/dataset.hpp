#pragma once

#include <ranges>
#include <span>
#include <type_traits>
#include <utility>

#include <torch/data/datasets/base.h>
#include <torch/data/example.h>

#include "ddpstream/core/source.hpp"
#include "ddpstream/tensor/collate.hpp"

namespace ddpstream {
namespace detail {

template <class T>
inline constexpr bool is_example = false;

template <class Data, class Target>
inline constexpr bool is_example<torch::data::Example<Data, Target>> =
    !std::same_as<Target, torch::data::example::NoTarget>;

}  // namespace detail

/// Starts an indexed pipeline from a `torch::data::Dataset`, or anything with its `get` and `size`.
///
/// An lvalue is borrowed and an rvalue owned. As with LibTorch's loader, workers call `get` at the
/// same time; unlike there, they all call it on this one object.
template <class Dataset>
auto from_dataset(Dataset&& dataset) {
  const auto held = detail::hold(std::forward<Dataset>(dataset));
  const auto size = held->size();
  if (!size) detail::fail({"the dataset has no size; read it as a range, with from_factory"});
  const auto samples = from(std::views::iota(std::size_t{0}, *size) |
                            std::views::transform([held](std::size_t i) { return held->get(i); }));
  constexpr auto marks =
      detail::may_change<Dataset>() ? detail::Marks::borrowed : detail::Marks::none;
  return detail::make_pipeline<marks>(samples.node(), {});
}

template <class Data, class Target>
struct Collate<torch::data::Example<Data, Target>> {
  using Example = torch::data::Example<Data, Target>;

  static auto apply(std::span<const Example> samples) {
    auto data = collate(samples, &Example::data);
    if constexpr (std::same_as<Target, torch::data::example::NoTarget>) {
      return data;
    } else {
      auto target = collate(samples, &Example::target);
      return torch::data::Example<decltype(data), decltype(target)>{std::move(data),
                                                                    std::move(target)};
    }
  }
};

}  // namespace ddpstream
