#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <ranges>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "ddpstream/core/detail/base/recent_cache.hpp"
#include "ddpstream/core/detail/order/shuffled_order.hpp"
#include "ddpstream/core/error.hpp"

// The arithmetic of Mix. Any position of any epoch can be reached at once.
namespace ddpstream::detail {

__extension__ using Wide = __int128;

/// How many of an epoch's samples each source gives. Without `weights` the `sizes` decide, and
/// a `total` of 0 is the sum of those.
inline std::vector<Index> quotas_of(const std::vector<Index>& sizes, std::vector<double> weights,
                                    Index total, const std::vector<std::string>& names) {
  if (weights.empty() && total == 0) return sizes;
  if (weights.empty()) {
    for (const Index size : sizes) weights.push_back(static_cast<double>(size));
  }
  if (total == 0) total = std::accumulate(sizes.begin(), sizes.end(), Index{0});
  const double sum = std::accumulate(weights.begin(), weights.end(), 0.0);
  if (sum == 0)
    fail({"this Mix has nothing to draw from; give it a source with samples and weight"});
  std::vector<Index> quotas;
  double ahead = 0;
  for (Index given = 0; const double weight : weights) {
    const std::size_t source = quotas.size();
    ahead += weight;
    quotas.push_back(std::llround(ahead / sum * static_cast<double>(total)) - given);
    given += quotas.back();
    if (weight > 0 && sizes[source] == 0)
      fail({"source ", names[source], " of this Mix has a weight and no samples; leave it out"});
    if (weight > 0 && quotas.back() == 0) {
      fail({"source ", names[source], " of this Mix would never be drawn from, as its share of ",
            total, " samples is less than one; ask for more samples, or give it more weight"});
    }
  }
  return quotas;
}

/// Interleaves several sources. Each gets its count of turns, spread evenly over all of them.
///
/// It halves the sources again and again. The turns are cut into one stretch for each of the
/// smaller half's, which falls somewhere within it, so that no rank is left with one source for
/// good.
class Interleaving {
 public:
  struct Turn {
    std::size_t source;
    Index number;  ///< Among that source's.
  };

  Interleaving(const std::vector<Index>& counts, std::uint64_t key) : key_{key} {
    for (const Index count : counts) ahead_.push_back(ahead_.back() + count);
  }

  [[nodiscard]] Index turns() const { return ahead_.back(); }

  Turn operator()(Index turn) const {
    std::size_t first = 0;
    for (std::size_t end = ahead_.size() - 1; end - first > 1;) {
      const std::size_t middle = (first + end) / 2;
      const Index all = ahead_[end] - ahead_[first];
      const Index left = ahead_[middle] - ahead_[first];
      const Index fewer = std::min(left, all - left);
      const auto [before, to_fewer] = among_fewer(turn, fewer, all, middle);
      turn = to_fewer ? before : turn - before;
      (to_fewer == (fewer == left) ? end : first) = middle;
    }
    return {.source = first, .number = turn};
  }

  /// How many of the turns before `turn` are a source's.
  [[nodiscard]] Index count_before(Index turn, std::size_t source) const {
    for (std::size_t first = 0, end = ahead_.size() - 1; end - first > 1;) {
      const std::size_t middle = (first + end) / 2;
      const Index all = ahead_[end] - ahead_[first];
      const Index left = ahead_[middle] - ahead_[first];
      const Index fewer = std::min(left, all - left);
      const Index before = turn < all ? among_fewer(turn, fewer, all, middle).first : fewer;
      turn = (source < middle) == (fewer == left) ? before : turn - before;
      (source < middle ? end : first) = middle;
    }
    return turn;
  }

 private:
  /// How many turns before this one belong to the half with `fewer` of `all`, and whether it does.
  [[nodiscard]] std::pair<Index, bool> among_fewer(Index turn, Index fewer, Index all,
                                                   std::size_t middle) const {
    if (fewer == 0) return {0, false};
    const auto stretch = static_cast<Index>(((Wide{turn + 1} * fewer) - 1) / all);
    const auto begin = static_cast<Index>(Wide{stretch} * all / fewer);
    const auto size = static_cast<std::uint64_t>((Wide{stretch + 1} * all / fewer) - begin);
    const Index chosen = begin + static_cast<Index>(hash_words(key_, middle, stretch) % size);
    return {stretch + (turn > chosen ? 1 : 0), turn == chosen};
  }

  std::uint64_t key_;
  std::vector<Index> ahead_{0};
};

/// How far a source of `size` samples has got in its endless sequence of shuffled passes.
struct SourceProgress {
  Index size = 0;
  Index pass = 0;  ///< Those before it are complete.
  std::vector<std::pair<Index, Index>> left{
      {0, size}};  ///< The places in it that are still to come.

  /// The samples of that pass which have come.
  [[nodiscard]] Index drawn() const {
    return std::accumulate(left.begin(), left.end(), size,
                           [](Index all, auto some) { return all - (some.second - some.first); });
  }

  /// Where the samples of a pass lie, if they are numbered so that those which have come are first.
  [[nodiscard]] Index place_of(Index in_pass, Index number) const {
    if (in_pass != pass) return number;
    for (const auto& [begin, end] : left | std::views::reverse) {
      if (size - number <= end - begin) return end - (size - number);
      number += end - begin;
    }
    return 0;
  }

  /// After `earlier` samples, and then the first `count` of an epoch's `quota` in `lanes`.
  [[nodiscard]] SourceProgress after(Wide earlier, Index count, Index quota, Index lanes) const {
    if (size == 0) return *this;
    const Wide start = drawn() + earlier;
    const Wide passes = (start + count) / size;
    const auto begin = static_cast<Index>(std::max<Wide>(start - (passes * size), 0));
    const auto end = static_cast<Index>(std::min<Wide>(start + quota - (passes * size), size));
    const auto turns = static_cast<Index>((start + count) % size) - begin;
    const SourceProgress whole = passes == 0 ? *this : SourceProgress{size};
    SourceProgress next{size, pass + static_cast<Index>(passes), {}};
    for (Index lane = 0; lane < lanes; ++lane) {
      next.keep(whole,
                begin + part_begin(end - begin, lanes, lane) + pieces_in(turns - lane, lanes),
                begin + part_begin(end - begin, lanes, lane + 1));
    }
    next.keep(whole, end, size);
    return next;
  }

 private:
  /// Adds the samples that `whole` numbers from `first` to `last`.
  void keep(const SourceProgress& whole, Index first, Index last) {
    for (Index number = whole.drawn(); const auto& [begin, end] : whole.left) {
      const Index from = std::max(begin, begin + first - number);
      const Index to = std::min(end, begin + last - number);
      if (from < to && (left.empty() || left.back().second != from)) left.emplace_back(from, to);
      if (from < to) left.back().second = to;
      number += end - begin;
    }
  }
};

/// What one epoch draws from one source: `quota` samples, after `earlier` ones from `progress` on.
///
/// The passes do not depend on the lanes, so what is left of one is the same at any world size.
/// Only the epoch's stretch of each is cut into lanes.
class SourceSampler {
 public:
  struct Draw {
    std::uint64_t pass;
    Index index;
  };

  SourceSampler(std::span<const Index> edges, Index quota, SourceProgress progress, Wide earlier,
                Index lanes, std::uint64_t key)
      : edges_{edges.begin(), edges.end()},
        quota_{quota},
        lanes_{lanes},
        key_{key},
        progress_{std::move(progress)},
        first_pass_{quota > 0 ? static_cast<std::uint64_t>(
                                    progress_.pass + ((progress_.drawn() + earlier) / edges.back()))
                              : 0},
        skipped_{quota > 0 ? static_cast<Index>((progress_.drawn() + earlier) % edges.back()) : 0} {
  }

  /// Whether the epoch makes whole passes, and no other has a part of them.
  [[nodiscard]] bool has_whole_passes() const {
    return quota_ == 0 || (skipped_ == 0 && quota_ % edges_.back() == 0);
  }

  Draw operator()(Index number) const {
    const Index size = edges_.back();
    const Index nth = (skipped_ + number) / size;
    const Index begin = nth == 0 ? skipped_ : 0;
    const Index end = std::min(size, skipped_ + quota_ - (nth * size));
    const Index turn = ((skipped_ + number) % size) - begin;
    const std::uint64_t pass = first_pass_ + static_cast<std::uint64_t>(nth);
    const auto order =
        orders_->get(nth, [&] { return ShuffledOrder{edges_, hash_words(key_, pass), 1}; });
    const Index in_pass = begin + part_begin(end - begin, lanes_, turn % lanes_) + (turn / lanes_);
    return {pass, (*order)(progress_.place_of(static_cast<Index>(pass), in_pass))};
  }

 private:
  std::vector<Index> edges_;
  Index quota_;
  Index lanes_;
  std::uint64_t key_;
  SourceProgress progress_;
  std::uint64_t first_pass_;
  Index skipped_;  // What earlier epochs took of the first pass.
  Shared<RecentCache<ShuffledOrder>> orders_ = share<RecentCache<ShuffledOrder>>();
};

/// Which source each position of an epoch draws from.
///
/// A turn is a `stripe` of positions, one for each lane, so that a rank keeps to its own lanes in
/// every source. What fills no stripe comes at the end.
class MixedOrder {
 public:
  MixedOrder(const std::vector<Index>& quotas, Index stripe, std::uint64_t key)
      : quotas_{quotas},
        stripe_{stripe},
        stripes_{each([=](Index quota) { return quota / stripe; }), key},
        rest_{each([=](Index quota) { return quota % stripe; }), key} {}

  [[nodiscard]] Index stripe() const { return stripe_; }
  [[nodiscard]] Index size() const { return (stripes_.turns() * stripe_) + rest_.turns(); }

  Interleaving::Turn operator()(Index position) const {
    if (position / stripe_ < stripes_.turns()) {
      const auto [source, number] = stripes_(position / stripe_);
      return {source, (number * stripe_) + (position % stripe_)};
    }
    const auto [source, number] = rest_(position - (stripes_.turns() * stripe_));
    return {source, (quotas_[source] / stripe_ * stripe_) + number};
  }

  /// How many of the positions before `position` draw from a source.
  [[nodiscard]] Index count_before(Index position, std::size_t source) const {
    const Index striped = stripes_.turns() * stripe_;
    if (position >= striped)
      return (quotas_[source] / stripe_ * stripe_) + rest_.count_before(position - striped, source);
    const bool is_own = stripes_(position / stripe_).source == source;
    return (stripes_.count_before(position / stripe_, source) * stripe_) +
           (is_own ? position % stripe_ : 0);
  }

 private:
  template <class Part>
  [[nodiscard]] std::vector<Index> each(const Part& part) const {
    std::vector<Index> parts(quotas_.size());
    std::ranges::transform(quotas_, parts.begin(), part);
    return parts;
  }

  std::vector<Index> quotas_;
  Index stripe_;
  Interleaving stripes_;
  Interleaving rest_;
};

}  // namespace ddpstream::detail
