#pragma once

#include <limits>

#include "ddpstream/core/index.hpp"

namespace ddpstream {

/// Tracks a score for which lower is better, so negate a score for which higher is. It is a plain
/// value that can be saved, and ranks that give it the same scores make the same decisions.
struct Plateau {
  double best = std::numeric_limits<double>::infinity();
  Index since_best = 0;  ///< Epochs without a new best.
  Index since_cut = 0;   ///< The same, but reset whenever `cut_due` returns true.

  /// Returns whether this epoch's score is the best so far. NaN never is.
  bool observe(double score) {
    const bool improved = score < best;
    if (improved) best = score;
    since_best = improved ? 0 : since_best + 1;
    since_cut = improved ? 0 : since_cut + 1;
    return improved;
  }

  /// Whether to cut the learning rate now: after every `epochs` epochs without a new best.
  bool cut_due(Index epochs) {
    if (since_cut < epochs) return false;
    since_cut = 0;
    return true;
  }
};

}  // namespace ddpstream
