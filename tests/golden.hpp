#pragma once

#include <cstdint>

#include "support.hpp"

// The expected values of the golden tests were made by release 93c9237. Stored positions and
// checkpoints mean nothing under other ones, so they never change.

/// FNV-1a over whole numbers. It owes nothing to the library's own hashes.
struct Fold {
  std::uint64_t value = 0xcbf29ce484222325;

  void add(std::integral auto number) {
    value = (value ^ static_cast<std::uint64_t>(number)) * 0x100000001b3;
    value ^= value >> 32U;
  }
};

/// Folds what each sample draws in epoch 2, which follows from its id.
std::uint64_t fold_ids(const auto& pipeline) {
  const ds::RandomMap draw{5, [](const auto& /*sample*/, ds::Random& random) { return random(); }};
  Fold fold;
  for (const std::uint64_t drawn : (pipeline | draw).epoch(2)) fold.add(drawn);
  return fold.value;
}
