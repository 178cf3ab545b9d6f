#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <span>
#include <tuple>
#include <utility>
#include <variant>
#include <vector>

#include "ddpstream/array/columns.hpp"
#include "ddpstream/core/normalization.hpp"

// A dense block has a table block's rows as a batch has them, with padding and missing periods
// written out. Each window is then a slice of it, which a device can gather with no kernel of ours.

namespace ddpstream::detail {

using AnyArray = std::variant<Array<float>, Array<Index>, Array<bool>>;

/// In the order of a batch's `tensors()`. In a dense block, the first two dimensions count its
/// rows.
using AnyParts = std::vector<AnyArray>;

inline AnyParts any_parts(const WindowParts<Array>& parts, bool masked) {
  if (!masked) return {parts.x, parts.y};
  return std::apply([](const auto&... part) { return AnyParts{part...}; }, parts.tensors());
}

/// What all the dense blocks of a pipeline have in common.
struct DenseFormat {
  /// A part of a batch that is `count` rows of that part of the dense block, from `shift` after a
  /// window's own.
  struct Cut {
    std::size_t part;
    Index shift;
    Index count;
    bool operator==(const Cut&) const = default;
  };

  Index row_bytes = 0;
  std::vector<Cut> cuts{};

  /// Whether `y` is still to be scaled by each window's `center` and `scale`. So are the columns of
  /// `x` that are labels, which are listed with their label, and in which null is still NaN.
  bool scales = false;
  std::vector<std::pair<Index, Index>> labels_in_x{};

  bool operator==(const DenseFormat&) const = default;
};

struct DenseLayout {
  DenseFormat format;
  Index rows = 0;
  std::function<Index(Index)> row_of{};  ///< A window's row in the dense block, from its `first()`.
};

}  // namespace ddpstream::detail
