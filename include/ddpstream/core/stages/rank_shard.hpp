#pragma once

#include <concepts>
#include <cstdint>
#include <utility>

#include "ddpstream/core/detail/base/by_value.hpp"
#include "ddpstream/core/detail/base/hash.hpp"
#include "ddpstream/core/launch.hpp"
#include "ddpstream/core/shard.hpp"
#include "ddpstream/core/stage.hpp"
#include "ddpstream/core/stages/filter.hpp"

namespace ddpstream {

/// Ranks take samples in turn. On an indexed pipeline a step is then the same at any world size.
struct Interleaved {};

/// Each rank takes one run of an indexed pipeline. Steps and positions then depend on the world
/// size.
struct Contiguous {};

/// All samples with the same `key(sample)` go to one rank. The result is a stream.
template <class Key>
struct ByKey {
  explicit ByKey(Key projection) : key{std::move(projection)} {}
  Key key;
};

/// Gives each rank its own part of the samples. Every sample goes to exactly one.
///
/// On an indexed pipeline no rank touches another's samples, wherever this stands. On a stream
/// every rank runs the stages ahead of it, so put costly ones after.
template <class Policy = Interleaved>
class RankShard : public Stage {
  static constexpr bool by_key = requires(Policy policy) { policy.key; };
  static constexpr bool contiguous = std::same_as<Policy, Contiguous>;

 public:
  /// Takes the rank and the world size from the launcher; see `detect_launch`.
  explicit RankShard(Policy policy = {}) : RankShard{detect_launch().shard, std::move(policy)} {}

  explicit RankShard(Shard shard, Policy policy = {}) : shard_{shard}, policy_{std::move(policy)} {}

  static constexpr detail::Transition transition(detail::Facts p) {
    using enum detail::Rule;
    using detail::Marks;
    const detail::Rules rules{one_rank_stage, on_samples};
    if (p.indexed && !by_key) return {.rules = rules, .added = Marks::ranked, .opens = false};
    return {.rules = rules.with(ranks_before_workers, true)
                         .with(shards_before_skips, true)
                         .with(runs_need_a_length, contiguous),
            .input = detail::Input::stream,
            .added = Marks::ranked | mark_if(by_key, Marks::by_key),
            .removed = mark_if(!by_key, lost_by_sharding(p.marks))};
  }

  void configure(detail::Facts /*p*/, detail::Plan& plan) const {
    plan.shard = shard_;
    plan.contiguous = contiguous;
  }

  auto open(Stream auto upstream, const Context& context) const {
    const auto rank = static_cast<std::uint64_t>(context.internal.plan.shard.rank());
    const auto world = static_cast<std::uint64_t>(context.internal.plan.shard.world_size());
    if constexpr (by_key) {
      return detail::filter_samples(std::move(upstream), [=, this](const auto& sample) {
        return detail::hash_key(detail::by_value(detail::field_of(policy_.key, sample))) % world ==
               rank;
      });
    } else {
      auto has_turn = [=, turn = std::uint64_t{0}](const auto& /*sample*/) mutable {
        return turn++ % world == rank;
      };
      return detail::filter_samples(std::move(upstream), has_turn);
    }
  }

  [[nodiscard]] std::string describe() const {
    return std::same_as<Policy, Interleaved> ? "RankShard" : "RankShard by key";
  }

 private:
  Shard shard_;
  Policy policy_;
};

RankShard(Shard) -> RankShard<>;

/// Stands in for `RankShard` where every rank is meant to get every sample.
struct Replicated : Stage {
  static constexpr detail::Transition transition(detail::Facts /*p*/) {
    return {.rules = {detail::Rule::one_rank_stage},
            .added = detail::Marks::replicated,
            .opens = false};
  }
};

}  // namespace ddpstream
