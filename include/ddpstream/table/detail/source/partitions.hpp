#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ddpstream/core/detail/base/percent.hpp"

// The columns that Hive and Spark keep in the names of folders, as in
// `month=2024-03/part-0.parquet`.
namespace ddpstream::detail {

struct Partition {
  std::string column;
  std::optional<std::string> value;  ///< Nullopt for null.

  bool operator==(const Partition&) const = default;
};

/// In order from the outermost folder. If two folders name one column, the inner one wins.
inline std::vector<Partition> parse_partitions(std::string_view relative_path) {
  std::vector<Partition> partitions;
  for (std::size_t slash = 0; (slash = relative_path.find('/')) != std::string_view::npos;
       relative_path.remove_prefix(slash + 1)) {
    const std::string_view folder = relative_path.substr(0, slash);
    const std::size_t sign = folder.find('=');
    if (sign == 0 || sign == std::string_view::npos) continue;
    Partition partition{.column = percent_decoded(folder.substr(0, sign)), .value = {}};
    const std::string_view value = folder.substr(sign + 1);
    if (value != "__HIVE_DEFAULT_PARTITION__") partition.value = percent_decoded(value);
    std::erase_if(partitions,
                  [&](const Partition& outer) { return outer.column == partition.column; });
    partitions.push_back(std::move(partition));
  }
  return partitions;
}

}  // namespace ddpstream::detail
