#pragma once

#include <concepts>

#include "ddpstream/core/error.hpp"

namespace ddpstream {

/// One process's place among those that share the data. A lone process is rank 0 of 1.
class Shard {
 public:
  Shard() = default;

  Shard(std::integral auto rank, std::integral auto world)
      : rank_{static_cast<Index>(rank)}, world_{static_cast<Index>(world)} {
    if (world_ < 1 || world_ > max_world) {
      detail::fail({"the world size must be between 1 and ", max_world, ", not ", world_});
    }
    if (rank_ < 0 || rank_ >= world_) {
      detail::fail({"rank ", rank_, " is outside a world of ", world_, "; ranks count from 0"});
    }
  }

  [[nodiscard]] Index rank() const { return rank_; }
  [[nodiscard]] Index world_size() const { return world_; }

  bool operator==(const Shard&) const = default;

 private:
  static constexpr Index max_world = Index{1} << 20;

  Index rank_ = 0;
  Index world_ = 1;
};

}  // namespace ddpstream
