#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ddpstream/core/bytes.hpp"
#include "ddpstream/core/index.hpp"
#include "ddpstream/table/date_order.hpp"

namespace ddpstream {

/// What to do with a null or NaN in a feature, a key or the time. A null label is never filled: it
/// is masked, or its window is left out. `summarize` counts all that is removed or filled.
enum class Nulls : unsigned char {
  error,
  skip,   ///< Removes rows with a null key, time or feature. A window joins the rows around them.
  zero,   ///< Fills features with 0. A null key or time is an error.
  ffill,  ///< Fills features with the group's value before, or 0. A null key or time is an error.
};

/// What to do with rows that have the key and the time of another.
enum class Repeats : unsigned char {
  keep = 1,  ///< For events that really share a time. Checkpoints hold these numbers.
  error,
  first,  ///< Keeps the first, in the order of the files' paths and then of their rows.
  last,
};

struct TableOptions {
  /// The column to predict. Leave it empty where there is none.
  std::string label{};

  /// The input columns, in this order. The default is every column of the files in schema order,
  /// other than the key, the time, the label, those in `drop`, a pandas index and Delta's hidden
  /// ones.
  std::vector<std::string> features{};
  std::vector<std::string> drop{};

  /// The rows to use, such as `day >= 2024-03-01 and city != 'New York'`. Null matches nothing.
  std::string where{};

  Nulls nulls = Nulls::error;

  /// The most that this table's rows may take in this process. It never affects the order.
  Bytes memory = "1G";

  /// The folder for the index and the regrouped rows of a table that does not fit in `memory`. The
  /// default is `ddpstream` under `XDG_CACHE_HOME` or `~/.cache`.
  std::string cache{};

  /// For text that does not show these by itself. `decimal_mark` is '.' or ',', and is for CSV.
  DateOrder date_order = DateOrder::unknown;
  char decimal_mark = 0;

  /// The rows in a block, the unit that `Shuffle` mixes. It affects the shuffled order. The
  /// default, 0, is as many as take 8 MiB.
  Index block_rows = 0;

  /// The threads that decode at a time. The default, 0, is one for each core, up to 8.
  Index threads = 0;

  Repeats repeats = Repeats::error;

  /// How a time column of text or numbers is spelled, as for `strptime`: `%m/%Y`, for instance.
  std::string time_format{};

  /// Further spellings of null, such as `?`. Numbers, such as `-999`, count in the features and the
  /// label only, and none counts in a key.
  std::vector<std::string> null_marks{};

  /// Beyond this size, entries of the cache that no job is using are removed, the least recently
  /// used first. The default is a quarter of its disk.
  std::optional<Bytes> cache_limit{};

  /// An earlier `TableSummary::snapshot`. The table then has the files that it had, whatever has
  /// been added, so a run can resume on it. One that has changed or gone is an error.
  std::string snapshot{};

  /// A folder that all ranks share, on a disk or at `s3://`. The table's index and regrouped rows
  /// are made there once, by whoever comes first, and each rank then reads only its own blocks.
  std::string prepared{};

  /// The time column's zone, such as `Europe/Berlin`, where the files have only offsets or none.
  /// Times without an offset are then on that zone's clock.
  std::string zone{};

  /// The names of the findings to accept, such as `rounding`. Any other finding is an error, which
  /// gives its name.
  std::vector<std::string> allow{};
};

}  // namespace ddpstream
