#pragma once

#include <algorithm>
#include <concepts>
#include <functional>
#include <map>
#include <ranges>
#include <string>
#include <type_traits>
#include <vector>

#include "ddpstream/core/detail/base/by_value.hpp"
#include "ddpstream/core/pipeline.hpp"
#include "ddpstream/core/window.hpp"

namespace ddpstream {

/// What every rank would get in one epoch, held against what a lone process gets.
struct Rehearsal {
  struct Rank {
    Index samples = 0;
    Index steps = 0;
    Index duplicates = 0;  ///< Samples that this rank or a lower one had already delivered.
    Index strays = 0;      ///< Samples that a lone process does not get at all.
    Index omissions = 0;   ///< Samples of this rank's that nobody delivered; see `omissions`.
  };

  std::vector<Rank> ranks;

  /// Samples that nobody delivered. On a stream, only those that `drop_last` left out can be traced
  /// to a rank, so this may be more than the ranks' sum.
  Index omissions = 0;

  [[nodiscard]] bool exactly_once() const {
    const auto clean = [](const Rank& rank) { return rank.duplicates + rank.strays == 0; };
    return omissions == 0 && std::all_of(ranks.begin(), ranks.end(), clean);
  }

  /// A line for each rank, and a verdict.
  [[nodiscard]] std::string to_string() const {
    std::string text;
    for (Index number = 0; const Rank& rank : ranks) {
      text += detail::join({"rank ", number++, ": ", rank.samples, " samples, ", rank.steps,
                            " steps, ", rank.duplicates, " duplicates, ", rank.strays, " strays, ",
                            rank.omissions, " omissions\n"});
    }
    if (exactly_once()) return text + "every sample exactly once\n";
    Index extra = 0;
    for (const Rank& rank : ranks) extra += rank.duplicates + rank.strays;
    return text +
           detail::join({"NOT exactly once: ", extra, " too many, ", omissions, " omitted\n"});
  }
};

namespace detail {

/// Tells samples apart by value, groups and records by key, and windows by the place of their last
/// row.
struct OwnIdentity {
  template <class T>
  auto operator()(const T& sample) const {
    if constexpr (is_window<T>) {
      return sample.block()->place(sample.first() + length(sample) - 1);
    } else if constexpr (is_group<T> || is_record<T>) {
      return sample.key();
    } else {
      static_assert(std::totally_ordered<T>,
                    "ddpstream: these samples cannot be compared. Give rehearse a function that "
                    "returns a sample's identity, or the identities in a collated batch.");
      return sample;
    }
  }
};

/// The identities of the samples in one step.
template <bool Batched, class Step, class Identify>
auto identities(const Step& step, const Identify& identify) {
  const auto collect = [](const auto& range, const auto& function) {
    std::vector<decltype(durable(std::invoke(function, *std::ranges::begin(range))))> names;
    names.reserve(std::ranges::size(range));
    for (const auto& element : range) names.push_back(durable(std::invoke(function, element)));
    return names;
  };
  if constexpr (!Batched) {
    return collect(std::span{&step, 1}, identify);
  } else if constexpr (is_vector<Step>) {
    return collect(step, identify);
  } else {
    return collect(std::invoke(identify, step), std::identity{});
  }
}

/// The samples that a lone process gets, and how many of each the ranks still owe.
template <class Name>
class DeliveryCounts {
 public:
  explicit DeliveryCounts(std::vector<Name> order) : order_{std::move(order)} {
    for (const Name& name : order_) ++owed_[name];
  }

  Rehearsal::Rank deliver(const std::vector<Name>& names) {
    Rehearsal::Rank rank{.samples = length(names)};
    for (const Name& name : names) {
      const auto entry = owed_.find(name);
      if (entry == owed_.end()) {
        ++rank.strays;
      } else if (entry->second-- <= 0) {
        ++rank.duplicates;
      }
    }
    return rank;
  }

  /// Counts what is still owed among the positions of one shard.
  Index write_off(Shard shard, bool contiguous) {
    const Share share{shard, length(order_), contiguous};
    Index omissions = 0;
    for (Index k = share.count_before(length(order_)); k-- > 0;) {
      if (owed_[order_[to_size(share.index_of(k))]]-- > 0) ++omissions;
    }
    return omissions;
  }

 private:
  std::vector<Name> order_;
  std::map<Name, Index> owed_;
};

}  // namespace detail

/// Plays all `world` ranks of a pipeline, one after the other, in this process.
///
/// Call it in a test, or once before a loop of your own. `identify(sample)` returns something
/// ordered that tells samples apart; when batches have been collated, it gets a batch and returns a
/// range of those. Equal samples are counted, so the data may hold repeats. The source is read
/// `world + 1` times, and every identity is kept in memory. Where a `Take` cuts each rank's stream
/// short, a lone process may be cut at other samples, so rehearse without it.
template <class Node, detail::Marks M, class Identify = detail::OwnIdentity>
Rehearsal rehearse(const Pipeline<Node, M>& pipeline, std::integral auto world,
                   const Identify& identify = {}, Index epoch = 0) {
  using P = Pipeline<Node, M>;
  const auto plan_of = [&](Index rank) {
    detail::Plan plan = pipeline.plan();
    const Shard shard{rank, world};
    if (has(M, detail::Marks::ranked)) plan.shard = shard;
    return plan;
  };
  const auto names_in = [&](auto& steps) {
    constexpr bool batched = has(M, detail::Marks::batched);
    decltype(detail::identities<batched>(*steps.begin(), identify)) names;
    for (const auto& step : steps) {
      for (auto& name : detail::identities<batched>(step, identify))
        names.push_back(std::move(name));
    }
    return names;
  };

  detail::Plan alone = plan_of(0);
  alone.lanes = alone.lanes_or_default();
  alone.batch = alone.global_batch();
  alone.drop_last = false;
  alone.stands_for = alone.shard.world_size();
  alone.shard = {};
  alone.workers = 1;
  auto whole = P{pipeline.node(), alone}.epoch(epoch);
  detail::DeliveryCounts account{names_in(whole)};

  Rehearsal result;
  for (Index number = 0; number < static_cast<Index>(world); ++number) {
    auto steps = P{pipeline.node(), plan_of(number)}.epoch(epoch);
    Rehearsal::Rank rank = account.deliver(names_in(steps));
    rank.steps = steps.steps();
    rank.omissions = steps.dropped();
    result.ranks.push_back(rank);
  }
  // From the end, since of several equal samples it is the last that a short epoch leaves out.
  for (auto number = static_cast<Index>(world); number-- > 0;) {
    const Index omissions = account.write_off({number, world}, alone.contiguous);
    result.omissions += omissions;
    if (P::indexed) result.ranks[detail::to_size(number)].omissions = omissions;
  }
  return result;
}

}  // namespace ddpstream
