#pragma once

#include <algorithm>
#include <concepts>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "ddpstream/core/pass_through.hpp"
#include "ddpstream/core/stage.hpp"

namespace ddpstream {
namespace detail {

template <Indexed S>
class TakenSequence : public PassThrough<TakenSequence<S>, S> {
 public:
  TakenSequence(S upstream, Index count) : TakenSequence::PassThrough{std::move(upstream)} {
    for (const Index edge : this->upstream().edges()) {
      edges_.push_back(std::min(edge, count));
      if (edge >= count) break;
    }
  }

  [[nodiscard]] std::span<const Index> edges() const { return edges_; }

 private:
  std::vector<Index> edges_;
};

template <Stream S>
struct TakenStream {
  S upstream;
  Index left;

  std::optional<Sample<S>> next() {
    if (left-- <= 0) return std::nullopt;
    return upstream.next();
  }

  [[nodiscard]] SampleId id() const { return upstream.id(); }
};

}  // namespace detail

/// Ends the epoch after `count` of whatever flows where it stands: samples in all ahead of
/// `RankShard`, samples per rank after it, and steps after `Batch`.
class Take : public Stage {
 public:
  explicit Take(std::integral auto count) : count_{detail::at_least(0, "Take's count", count)} {}

  static constexpr detail::Transition transition(detail::Facts p) {
    using enum detail::Marks;
    if (has(p.marks, batched)) return {.opens = false};
    return {.input = detail::Input::merged, .added = mark_if(has(p.marks, ranked), varies)};
  }

  void configure(detail::Facts p, detail::Plan& plan) {
    if (has(p.marks, detail::Marks::batched)) plan.max_steps = std::min(plan.max_steps, count_);
    per_rank_ = has(p.marks, detail::Marks::ranked);
  }

  template <Indexed S>
  auto open(S upstream, const Context& context) const {
    const Index ranks = per_rank_ ? context.internal.plan.shard.world_size() : 1;
    return detail::TakenSequence<S>{std::move(upstream), count(context) * ranks};
  }

  template <Stream S>
  auto open(S upstream, const Context& context) const {
    return detail::TakenStream<S>{std::move(upstream), count(context)};
  }

  [[nodiscard]] std::string describe() const { return detail::join({"Take ", count_}); }

 private:
  [[nodiscard]] Index count(const Context& context) const {
    return per_rank_ ? count_ * context.internal.plan.stands_for : count_;
  }

  Index count_;
  bool per_rank_ = false;
};

template <class P>
inline constexpr bool detail::dangles<P, Take> =
    has(P::marks, detail::Marks::forked) && detail::CannotBeHeld<P>;

}  // namespace ddpstream
