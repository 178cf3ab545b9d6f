#pragma once

#include <concepts>
#include <utility>
#include <vector>

#include "ddpstream/core/concepts.hpp"
#include "ddpstream/core/context.hpp"
#include "ddpstream/core/detail/base/views.hpp"
#include "ddpstream/core/detail/order/plan.hpp"
#include "ddpstream/core/detail/run/nodes.hpp"
#include "ddpstream/core/detail/run/rules.hpp"
#include "ddpstream/core/epoch.hpp"
#include "ddpstream/core/position.hpp"

namespace ddpstream {
namespace detail {

/// Whether each sample is valid only until the next one is asked for.
template <class S, Marks M>
concept FleetingViews = has(M, Marks::fleeting) && has_views<Sample<S>>;

}  // namespace detail

/// A source and the stages after it. It is immutable and cheap to copy, and is not a range: only
/// an epoch of it is. Nothing is read before an epoch is opened.
///
/// `Node` is the last stage, which holds those before it. `Node::open` gives its output for an
/// epoch.
template <class Node, detail::Marks M = detail::Marks::none>
class Pipeline {  // NOLINT(*-special-member-functions)
 public:
  using Opened = decltype(std::declval<const Node&>().open(std::declval<const Context&>()));

  /// Whether the length is known and any position can be reached at once. If not, it is a stream.
  static constexpr bool indexed = Indexed<Opened>;

  /// What comes out of the last stage: a sample, or after `Batch` a batch.
  using Element = Sample<Opened>;

  explicit Pipeline(Node node, detail::Plan plan = {}) : node_{std::move(node)}, plan_{plan} {}

  // Moving one copies it, so that it can still be used.
  Pipeline(const Pipeline&) = default;
  Pipeline& operator=(const Pipeline&) = default;

  /// This rank's steps of epoch `number`, counted from 0.
  [[nodiscard]] auto epoch(std::integral auto number) const {
    return open_at({.epoch = static_cast<Index>(number)});
  }

  [[nodiscard, deprecated(DDPSTREAM_DANGLING)]] auto epoch(std::integral auto number) const
    requires(has(M, detail::Marks::forked) && detail::FleetingViews<Opened, M>)
  {
    return open_at({.epoch = static_cast<Index>(number)});
  }

  /// This rank's steps of the rest of an epoch. An indexed pipeline seeks; a stream replays. It
  /// refuses the position of a pipeline with other data, stages or seeds.
  [[nodiscard]] auto resume(const Position& position) const {
    require_own(position);
    return open_at(position);
  }

  /// The samples in an epoch over all ranks, before `drop_last` or a `Take` of steps removes any.
  [[nodiscard]] Index samples(Index epoch = 0) const
    requires indexed
  {
    detail::Progress progress{plan_, {.epoch = epoch}, true, has(M, detail::Marks::batched)};
    const Index size = detail::size_of(node_.open(progress.context(false)));
    return has(M, detail::Marks::batched) ? progress.counters().samples : size;
  }

  /// The steps that every rank takes in an epoch.
  [[nodiscard]] Index steps(Index epoch = 0) const
    requires(indexed && has(M, detail::Marks::batched))
  {
    return plan_.steps_in(samples(epoch));
  }

  /// The position just before a step of an epoch, without going there.
  [[nodiscard]] Position position_of(Index epoch, Index step) const
    requires(indexed && has(M, detail::Marks::batched))
  {
    detail::Progress progress{plan_, {.epoch = epoch}, true, true};
    static_cast<void>(node_.open(progress.context(false)));
    Position position = progress.position(detail::at_least(0, "the step", step));
    position.identity = progress.identity(detail::description_of(node_).identity());
    return position;
  }

  /// Where each sample of this rank's batch came from, `step` steps after `start`. It reads none,
  /// except that Pack and Bucket need their lengths. A sample that is skipped has its entry too.
  [[nodiscard]] std::vector<std::vector<Origin>> origins(const Position& start, Index step) const
    requires(indexed && has(M, detail::Marks::batched))
  {
    require_own(start);
    detail::Progress progress{plan_, start, true, true};
    progress.trace(step);
    static_cast<void>(node_.open(progress.context(false)));
    return progress.counters().origins;
  }

  [[nodiscard]] std::vector<std::vector<Origin>> origins(std::integral auto epoch, Index step) const
    requires(indexed && has(M, detail::Marks::batched))
  {
    return origins(Position{.epoch = static_cast<Index>(epoch)}, step);
  }

  /// The rank that the pipeline serves.
  [[nodiscard]] Shard shard() const { return plan_.shard; }

  // These only turn a loop over the pipeline itself into an error that states the fix.
  struct NotAnIterator {
    Opened& operator*() const;
    void operator++();
    bool operator==(const NotAnIterator&) const;
  };
  NotAnIterator begin() const {
    static_assert(false, "ddpstream: a pipeline is not a range. Loop over pipeline.epoch(e).");
    return {};
  }
  NotAnIterator end() const { return {}; }

  // The rest is for the library's own stages.
  static constexpr detail::Marks marks = M;
  [[nodiscard]] const Node& node() const { return node_; }
  [[nodiscard]] const detail::Plan& plan() const { return plan_; }

 private:
  void require_own(const Position& position) const {
    if (position.identity.empty()) return;
    const detail::Description own = detail::description_of(node_);
    position.identity.require_of(own.identity());
    if (position.identity.parts().contains("version") && !own.changed_defaults.empty())
      detail::fail({own.changed_defaults});
  }

  [[nodiscard]] auto open_at(const Position& position) const {
    detail::require<detail::facts_of<Pipeline>,
                    {detail::Rule::sharded, detail::Rule::skips_need_batches}>();
    return Epoch<Node, M>{node_, plan_, position};
  }

  Node node_;
  detail::Plan plan_;
};

/// The same pipeline, in a type that does not show its stages. Pipelines that differ only in their
/// splits or `Scale` then have one type, so a program can choose among them at run time.
template <class Node, detail::Marks M>
auto erase_stages(const Pipeline<Node, M>& pipeline) {
  using Erased = detail::AnyNode<typename Pipeline<Node, M>::Opened>;
  return Pipeline<Erased, M>{Erased::of(pipeline.node()), pipeline.plan()};
}

namespace detail {

template <class T>
inline constexpr bool is_pipeline = false;

template <class Node, Marks M>
inline constexpr bool is_pipeline<Pipeline<Node, M>> = true;

template <Marks M, class Node>
auto make_pipeline(Node node, const Plan& plan) {
  return Pipeline<Node, M>{std::move(node), plan};  // NOLINT(*-c-style-cast): it means M
}

}  // namespace detail
}  // namespace ddpstream
