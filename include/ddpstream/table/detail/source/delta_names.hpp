#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ddpstream/core/detail/base/parse.hpp"
#include "ddpstream/core/error.hpp"
#include "ddpstream/table/detail/base/scanner.hpp"

namespace ddpstream::detail {

/// Selects the files of a Delta log that give the table's current state, in replay order: the parts
/// of the last complete checkpoint, then each later commit.
inline std::vector<std::string> delta_replay(const std::vector<std::string>& names,
                                             std::string_view table) {
  std::map<Index, std::string> commits;
  // By version and number of parts.
  std::map<std::pair<Index, Index>, std::map<Index, std::string>> checkpoints;
  Index last = 0;
  for (const std::string& name : names) {
    Scanner in{name};
    const auto number = [&in](std::size_t width) {
      const std::string_view digits = in.take_while(is_digit);
      const Index value = parse_number<Index>(digits).value_or(max_size);
      in.require(digits.size() == width && value < max_size && in.accept("."));
      return value;
    };
    const Index version = number(20);
    const bool is_checkpoint = in.accept_word("checkpoint.");
    const bool in_parts = is_checkpoint && in.at_digit();
    const Index part = in_parts ? number(10) : 1;
    const Index parts = in_parts ? number(10) : 1;
    if (!in.accept_word(is_checkpoint ? "parquet" : "json") || !in.done()) continue;
    if (part < 1 || part > parts) continue;
    (is_checkpoint ? checkpoints[{version, parts}][part] : commits[version]) = name;
    last = std::max(last, version);
  }

  std::vector<std::string> replay;
  Index next = 0;
  for (const auto& [checkpoint, parts] : checkpoints) {
    if (length(parts) != checkpoint.second) continue;
    replay.clear();
    for (const auto& [part, name] : parts) replay.push_back(name);
    next = checkpoint.first + 1;
  }
  for (; next <= last; ++next) {
    if (!commits.contains(next)) {
      fail({table, ": the Delta log has neither commit ", next,
            " nor a checkpoint after it that can be read; copy the whole of _delta_log, or list "
            "the table's files"});
    }
    replay.push_back(commits[next]);
  }
  return replay;
}

}  // namespace ddpstream::detail
