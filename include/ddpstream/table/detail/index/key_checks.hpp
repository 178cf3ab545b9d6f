#pragma once

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include <arrow/util/utf8.h>

#include "ddpstream/table/detail/base/key_list.hpp"
#include "ddpstream/table/detail/base/numbers.hpp"
#include "ddpstream/table/detail/spec/findings.hpp"

// Checks for text keys that are probably one key in two forms.
namespace ddpstream::detail {

/// A key's bytes, with `change` applied to each of its texts.
inline std::string with_texts(std::string_view key, const auto& change) {
  std::string changed;
  while (!key.empty()) {
    const std::size_t size = key.front() == 't' ? word_of_key_part(key) : 0;
    if (key.front() == 't') {
      append_key_part(changed, change(key.substr(key_part_size, size)));
    } else {
      changed += key.substr(0, key_part_size);
    }
    key.remove_prefix(key_part_size + size);
  }
  return changed;
}

/// Whether letter case is part of the keys, as it is of ids in base 62 such as `x7Qa`.
inline bool case_matters(const KeyList& keys) {
  const auto turns_upper = [](char one, char next) {
    return one >= 'a' && one <= 'z' && next >= 'A' && next <= 'Z';
  };
  std::size_t mixed = 0;
  for (std::size_t i = 0; i < keys.size(); ++i) {
    const std::string text = keys.decoded(i).to_string();
    mixed += std::ranges::adjacent_find(text, turns_upper) == text.end() ? 0U : 1U;
  }
  return mixed > std::max<std::size_t>(keys.size() / 8, 8);
}

inline std::string keys_spelt_two_ways(const KeyList& keys, bool fold_case) {
  const auto normalized = [&](std::string_view text) {
    return fold_case ? lowered(bare_key(text)) : bare_key(text);
  };
  std::vector<std::pair<std::uint64_t, std::size_t>> bare(keys.size());
  bool any_other = false;
  for (std::size_t i = 0; i < keys.size(); ++i) {
    const std::string key = with_texts(keys[i], normalized);
    any_other |= key != keys[i];
    bare[i] = {hash_bytes(key), i};
  }
  if (!any_other) return "";
  std::ranges::sort(bare);
  Index count = 0;
  std::pair example{keys.size(), keys.size()};
  for (std::size_t i = 1; i < bare.size(); ++i) {
    if (bare[i - 1].first != bare[i].first) continue;
    ++count;
    example = std::min(example, {bare[i - 1].second, bare[i].second});
  }
  if (count == 0) return "";
  return join({counted(count, "key looks", "keys look"),
               " like another in a second spelling, such as ",
               quote(keys.decoded(example.first).to_string()), " and ",
               quote(keys.decoded(example.second).to_string()),
               ", and count as different; if they are the same, write them one way"});
}

inline std::string keys_not_in_utf8(const KeyList& keys) {
  arrow::util::InitializeUTF8();
  Index count = 0;
  std::string example;
  for (std::size_t i = 0; i < keys.size(); ++i) {
    std::string text = keys.decoded(i).to_string();
    if (arrow::util::ValidateUTF8(text) || count++ > 0) continue;
    std::ranges::replace_if(text, [](char c) { return static_cast<unsigned char>(c) > 127; }, '?');
    example = quote(text);
  }
  if (count == 0) return "";
  return join({counted(count, "key is", "keys are"), " not UTF-8, such as ", example,
               ", and will not match the same key from a file that is; save the files as UTF-8"});
}

inline Findings key_findings(const KeyList& keys) {
  const auto is_text = [](const Key::Part& part) {
    return std::holds_alternative<std::string>(part);
  };
  if (keys.size() == 0 || std::ranges::none_of(keys.decoded(0).parts(), is_text)) return {};
  std::string spelling = keys_spelt_two_ways(keys, true);
  if (!spelling.empty() && case_matters(keys)) spelling = keys_spelt_two_ways(keys, false);
  Findings findings{{"spelling", spelling}, {"encoding", keys_not_in_utf8(keys)}};
  std::erase_if(findings, [](const Finding& finding) { return finding.text.empty(); });
  return findings;
}

}  // namespace ddpstream::detail
