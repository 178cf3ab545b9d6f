#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "ddpstream/table/detail/decode/tile_decoder.hpp"
#include "ddpstream/table/detail/spec/roles.hpp"

// What the rows of a masked table need beyond decoding.
namespace ddpstream::detail {

/// Fills the column after the stored ones with each row's state, and returns it.
inline const float* write_states(Tile& tile, const Roles& roles, bool plain) {
  using enum Roles::Use;
  float* states = tile.column(length(roles.uses));
  const bool may_lie_ahead = roles.has_past && !plain;
  std::fill_n(states, tile.size,
              may_lie_ahead ? std::numeric_limits<float>::quiet_NaN() : Roles::observed);
  for (Index i = 0; const Roles::Use use : roles.uses) {  // The labels come after the features.
    const float* values = tile.column(i++);
    if (use != label && (!may_lie_ahead || (use != past && use != optional_past))) continue;
    const float state = use == label ? Roles::labelled : Roles::observed;
    for (Index row = 0; row < tile.size; ++row)
      states[row] = is_nan(values[row]) ? states[row] : state;
  }
  return states;
}

inline void check_weights(const Field& field, const float* weights, Keep keep) {
  for (Index row = 0; row < length(keep); ++row) {
    if (keep[to_size(row)] == 0 || (!(weights[row] < 0) && !std::isinf(weights[row]))) continue;
    throw BadValue{&field, row, exact_text(weights[row]), "a weight must be finite, and 0 or more"};
  }
}

}  // namespace ddpstream::detail
