#pragma once

#include "support.hpp"

/// What an indexed pipeline of `Ints` owes: equal steps, and the same ones on any ranks from any
/// position. Returns the tokens of epoch 1, in order.
Ints check_indexed_contract(const auto& samples) {
  const auto pipeline = [&](int rank, int world) {
    return samples | as_rank(rank, world) | ds::Batch::global(6);
  };
  const auto steps_from = [&](const ds::Position& position, int world) {
    Batches joined;
    for (int rank = 0; rank < world; ++rank) {
      const auto own = drain(pipeline(rank, world).resume(position));
      if (rank == 0) joined.resize(own.size());
      REQUIRE(own.size() == joined.size());
      for (std::size_t i = 0; i < own.size(); ++i) joined[i] = sorted(joined[i] + flat(own[i]));
    }
    return joined;
  };
  Batches rest = steps_from({.epoch = 1}, 1);
  const Ints all = flat(rest);
  for (int step = 0; !rest.empty(); ++step, rest.erase(rest.begin())) {
    for (const int world : {1, 3, 4})
      CHECK(steps_from(pipeline(1, 2).position_of(1, step), world) == rest);
  }
  CHECK(ds::rehearse(pipeline(0, 1), 3).exactly_once());
  return sorted(all);
}
