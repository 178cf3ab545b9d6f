#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ddpstream/core/vocabulary.hpp"

namespace ddpstream {

/// Roles for a table's columns beyond features and one label. A source that is given these, even
/// empty, makes a `ColumnBatch` of its windows in place of a `WindowBatch`.
struct Columns {
  /// Those that become codes, whatever their role. One that has no other role is a feature, or
  /// static if it is part of the key.
  std::vector<std::string> categorical{};

  /// Those that are known ahead, such as prices. They are features of the past rows too.
  std::vector<std::string> future_features{};

  /// Those that have one value for a whole group.
  std::vector<std::string> static_features{};

  /// In place of `TableOptions::label`. One may also be named as a feature.
  std::vector<std::string> labels{};

  /// The column that says how much each row's labels count.
  std::string weight{};

  /// The period of the rows, such as `1d`, `1mo`, `1b` for business days, or a number. Missing ones
  /// become masked rows.
  std::string every{};

  /// Further categoricals that are known ahead, from the time: `quarter`, `month`, `week`, `day`,
  /// `dayofyear`, `weekday`, `hour` or `minute`.
  std::vector<std::string> calendar{};

  /// For plain rows, the columns that stay text. Parquet shows that by itself, but CSV does not.
  std::vector<std::string> text{};

  /// That of another table. By default it is made from this one's training rows.
  std::optional<Vocabulary> vocabulary{};

  /// Those that a batch has by name and as they are stored, such as 64-bit ids. A window has the
  /// value of its last row. They are features only if they are named as such.
  std::vector<std::string> columns{};

  /// Categorical columns whose codes come from a hash, each with its number of buckets.
  std::map<std::string, Index> hashed{};

  /// A feature's value gets code 0 if the training rows have it fewer times than this.
  Index min_count = 1;

  /// Categorical columns, each with another whose codes it shares, as a list of past items does
  /// with the item.
  std::map<std::string, std::string> same_codes{};

  /// What fills up each column of lists. The default is -100 for one named `labels`, and else 0.
  std::map<std::string, Index> pad{};
};

}  // namespace ddpstream
