#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <span>
#include <utility>

#include "ddpstream/core/detail/base/hash.hpp"
#include "ddpstream/core/detail/order/shuffled_order.hpp"
#include "ddpstream/core/pass_through.hpp"
#include "ddpstream/core/stage.hpp"

namespace ddpstream {
namespace detail {

template <Indexed S>
class ShuffledSequence : public PassThrough<ShuffledSequence<S>, S> {
 public:
  ShuffledSequence(S upstream, std::uint64_t key, Index lanes)
      : ShuffledSequence::PassThrough{std::move(upstream)},
        edges_{0, size_of(this->upstream())},
        order_{this->upstream().edges(), key, lanes_for(this->upstream(), lanes)} {}

  [[nodiscard]] std::span<const Index> edges() const { return edges_; }
  [[nodiscard]] Index source(Index i) const { return order_(i); }
  [[nodiscard]] Index mixed_lanes() const { return order_.lanes(); }

  [[nodiscard]] BlockRef block_of(Index i) const
    requires Paged<S>
  {
    return this->upstream().block_of(order_.lanes() > 1 ? order_.near(i) : order_(i));
  }

  void read_each(const Progression& positions, const auto& use) const {
    detail::read_each(this->upstream(), order_(positions), use);
  }

 private:
  std::array<Index, 2> edges_;
  ShuffledOrder order_;
};

}  // namespace detail

/// Gives an indexed pipeline a new order in every epoch, the same on all ranks and all platforms.
/// It takes no memory per sample.
class Shuffle : public Stage {
 public:
  explicit Shuffle(std::integral auto seed) : seed_{static_cast<std::uint64_t>(seed)} {}

  /// How many blocks of a table are mixed at a time. The default, `max(8, 4 * world size)`, lets
  /// each rank mix at least four; fix it to get one order at several world sizes. A source of one
  /// block, such as a vector, is shuffled whole and has no use for lanes. Tar shards use up to 24
  /// times as many.
  [[nodiscard]] Shuffle lanes(std::integral auto count) const {
    Shuffle copy = *this;
    copy.lanes_ = detail::at_least(1, "the lane count", count);
    return copy;
  }

  static constexpr detail::Transition transition(detail::Facts /*p*/) {
    return {.rules = {detail::Rule::on_samples, detail::Rule::shuffle_needs_a_length},
            .added = detail::Marks::varies | detail::Marks::shuffled};
  }

  void configure(detail::Facts p, detail::Plan& plan) const {
    plan.shuffles_mix |= has(p.marks, detail::Marks::mixed);
    plan.shuffled = true;
    if (lanes_ > 0) plan.lanes = lanes_;
  }

  template <Indexed S>
  auto open(S upstream, const Context& context) const {
    return detail::ShuffledSequence<S>{std::move(upstream),
                                       detail::hash_words(seed_, context.epoch),
                                       context.internal.plan.lanes_or_default()};
  }

  [[nodiscard]] std::string describe() const { return detail::join({"Shuffle seed ", seed_}); }

 private:
  std::uint64_t seed_;
  Index lanes_ = 0;
};

}  // namespace ddpstream
