#pragma once

#include <optional>

#include "ddpstream/core/normalization.hpp"

namespace ddpstream::detail {

/// What the layers that know no table may ask of one, as a pipeline sees it after its splits.
class TableInfo {  // NOLINT(*-special-member-functions): it is only ever held by pointer
 public:
  virtual ~TableInfo() = default;

  /// Throws if the data checks have a finding that is not allowed.
  virtual void require_clean() const = 0;

  /// Throws if an `earlier` table has the same columns, and gives them other numbers in a batch.
  /// With `both_measure`, each is normalised by its own moments.
  virtual void require_same_encoding(const TableInfo& earlier, bool both_measure) const = 0;

  /// The moments of the training rows, or else those that are `given`, once they are checked.
  [[nodiscard]] virtual Normalization normalization(const std::optional<Normalization>& given,
                                                    bool has_late_split) const = 0;
};

}  // namespace ddpstream::detail
