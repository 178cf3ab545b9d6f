#pragma once

#include <optional>
#include <utility>

#include "ddpstream/array/to_arrays.hpp"
#include "ddpstream/core/normalization.hpp"

namespace ddpstream {

/// Right after `ToArrays` or `ToTensor` on a table, gives each feature in `x` mean 0 and deviation
/// 1. A constant feature becomes 0, and nulls and padding stay 0. Labels stay as they are, and so
/// does everything if `normalization` has no features.
///
/// With no argument it measures the training side of its pipeline's splits, so both sides get the
/// same moments. Given moments are refused if they were measured on rows that those hold out.
class Normalize : public Stage {
 public:
  Normalize() = default;
  explicit Normalize(Normalization normalization) : normalization_{std::move(normalization)} {}

  /// It adds no node. The collation before it normalises each value as it copies it.
  template <class Node, detail::Marks M>
  auto attach(const Pipeline<Node, M>& pipeline) const {
    const Node& node = pipeline.node();
    constexpr bool follows_collation = requires {
      node.link->stage.table;
      requires detail::TableSample<
          typename Sample<decltype(node.link->upstream.open({}))>::value_type>;
    };
    static_assert(follows_collation,
                  "ddpstream: Normalize scales the samples of a table. Put it right after ToArrays "
                  "or ToTensor.");
    if constexpr (follows_collation) {
      auto collation = node.link->stage;
      collation.table.normalization = normalization_;
      return Pipeline<Node, M>{
          Node{detail::share<const typename Node::Link>(node.link->upstream, collation)},
          pipeline.plan()};
    } else {
      return pipeline;
    }
  }

 private:
  std::optional<Normalization> normalization_;
};

}  // namespace ddpstream
