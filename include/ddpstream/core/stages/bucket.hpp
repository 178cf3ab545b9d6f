#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <functional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "ddpstream/core/detail/base/recent_cache.hpp"
#include "ddpstream/core/pass_through.hpp"
#include "ddpstream/core/stage.hpp"
#include "ddpstream/core/stages/detail/lengths.hpp"

namespace ddpstream {
namespace detail {

/// Sorts a pool when it is first read. Pools rise and fall in turn, so that a step which reaches
/// into the next has like lengths too.
template <Indexed S, class Length>
class BucketedSequence : public PassThrough<BucketedSequence<S, Length>, S> {
 public:
  BucketedSequence(S upstream, Length length_of, Index pool)
      : BucketedSequence::PassThrough{std::move(upstream)},
        length_of_{std::move(length_of)},
        pool_{pool},
        edges_{0, size_of(this->upstream())} {}

  [[nodiscard]] std::span<const Index> edges() const { return edges_; }
  [[nodiscard]] Index mixed_lanes() const { return 1; }

  [[nodiscard]] Index source(Index i) const { return entry(i).index; }

  /// Workers and ranks that saw different lengths would each sort the pool in another way.
  void transform(const auto& sample, Index i) const {
    const auto [sorted_by, index] = entry(i);
    const auto now = static_cast<Index>(std::invoke(length_of_, sample));
    if (now == sorted_by) return;
    fail({"sample ", index, " had length ", sorted_by, ", and now has ", now,
          "; ahead of Bucket, draw random numbers with RandomMap only"});
  }

  /// Looking ahead must not sort, and a pool has the same blocks in any order.
  [[nodiscard]] BlockRef block_of(Index i) const
    requires Paged<S>
  {
    return this->upstream().block_of(i);
  }

 private:
  struct Entry {
    Index length;
    Index index;  // Upstream.
  };

  [[nodiscard]] Entry entry(Index i) const {
    const Index pool = i / pool_;
    return (*orders_->get(pool, [&] { return sort(pool); }))[to_size(i % pool_)];
  }

  [[nodiscard]] std::vector<Entry> sort(Index pool) const {
    const Index first = pool * pool_;
    const Index end = std::min(first + pool_, edges_.back());
    std::vector<Entry> order;
    order.reserve(to_size(end - first));
    for (const Index size : read_lengths(this->upstream(), first, end, length_of_))
      order.push_back({size, first + length(order)});
    const Index sign = pool % 2 == 0 ? -1 : 1;
    std::ranges::sort(order, {},
                      [&](Entry one) { return std::pair{sign * one.length, one.index}; });
    return order;
  }

  Length length_of_;
  Index pool_;
  std::array<Index, 2> edges_;
  Shared<RecentCache<std::vector<Entry>>> orders_ = share<RecentCache<std::vector<Entry>>>();
};

}  // namespace detail

/// Puts samples of like length next to each other, so that a step pads little and its ranks finish
/// together. It sorts each pool of consecutive samples, so it goes after `Shuffle`. The first step
/// has its pool's longest, and shows at once whether they fit.
///
/// Every rank asks every sample for its length, so put what is costly after it.
template <class Length = detail::OwnLength>
class Bucket : public Stage {
 public:
  /// `length_of(sample)` is by default its `size()`.
  explicit Bucket(Length length_of = {}) : length_of_{std::move(length_of)} {
    static_assert(!std::integral<Length>, "ddpstream: write Bucket{}.pool(size).");
  }

  /// How many samples are sorted together. More pad less, and leave less to chance.
  [[nodiscard]] Bucket pool(std::integral auto samples) const {
    Bucket copy = *this;
    copy.pool_ = detail::at_least(1, "the size of a pool", samples);
    return copy;
  }

  static constexpr detail::Transition transition(detail::Facts /*p*/) {
    return {
        .rules = {detail::Rule::on_samples, detail::Rule::needs_an_index, detail::Rule::no_skips}};
  }

  template <Indexed S>
  auto open(S upstream, const Context& context) const {
    if (context.internal.plan.drop_last)
      detail::fail(
          {"after Bucket, drop_last would always leave out the shortest or the longest samples; "
           "keep the last batch"});
    return detail::BucketedSequence<S, Length>{std::move(upstream), length_of_, pool_};
  }

  [[nodiscard]] std::string describe() const { return detail::join({"Bucket ", pool_}); }

 private:
  Length length_of_;
  Index pool_ = 16'384;
};

}  // namespace ddpstream
