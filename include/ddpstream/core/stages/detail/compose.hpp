#pragma once

#include <utility>

#include "ddpstream/core/detail/base/shared.hpp"
#include "ddpstream/core/detail/run/merge.hpp"
#include "ddpstream/core/detail/run/nodes.hpp"
#include "ddpstream/core/detail/run/scan.hpp"
#include "ddpstream/core/pipeline.hpp"

// Carries out a stage's `Transition` at compile time. python/src/stage.hpp does so at run time.

namespace ddpstream::detail {

/// A pipeline's last node, in the form that the next stage needs.
template <Input Form, class Node, Marks M>
auto input_node(const Pipeline<Node, M>& pipeline) {
  if constexpr (Form == Input::stream && Pipeline<Node, M>::indexed) {
    return ScanNode<Node, M>{pipeline.node()};
  } else if constexpr (Form == Input::forked) {
    return ForkNode<Node>{pipeline.node(), has(M, Marks::batched)};
  } else if constexpr (Form == Input::merged && has(M, Marks::forked)) {
    return JoinNode<Node>{pipeline.node(), has(M, Marks::batched)};
  } else {
    return pipeline.node();
  }
}

/// What that node opens.
template <Input Form, class P>
using InputOf = decltype(input_node<Form>(std::declval<const P&>()).open(Context{}));

/// The pipeline followed by `stage`, which may have `configure(facts, plan)`.
template <Transition T, class P, class S>
auto then(const P& pipeline, S stage) {
  constexpr Facts facts = facts_of<P>;
  require<facts, T.rules>();
  if constexpr (violation(T.rules, facts) != nullptr) {
    return pipeline;
  } else {
    constexpr Marks marks = T.marks_after(facts);
    Plan plan = pipeline.plan();
    if constexpr (requires { stage.configure(facts, plan); }) stage.configure(facts, plan);
    auto input = input_node<T.input>(pipeline);
    if constexpr (!T.opens) {
      return make_pipeline<marks>(std::move(input), plan);
    } else {
      using Node = StageNode<decltype(input), S>;
      Node node{share<const typename Node::Link>(std::move(input), std::move(stage))};
      if constexpr (T.cached && Pipeline<Node>::indexed && !has(marks, Marks::varies)) {
        return make_pipeline<marks>(CacheNode<Node>{std::move(node)}, plan);
      } else {
        return make_pipeline<marks>(std::move(node), plan);
      }
    }
  }
}

}  // namespace ddpstream::detail
