#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "ddpstream/core/error.hpp"

// A finding is a sign that a table would give wrong data. It is an error unless it is allowed.
namespace ddpstream::detail {

struct Finding {
  std::string name;
  std::string text;  ///< It has a count, an example and the way out.
};

using Findings = std::vector<Finding>;

inline constexpr std::array<std::string_view, 11> finding_names{
    "repeats", "rounding", "infinite", "spelling",      "encoding", "zone",
    "deleted", "notes",    "codes",    "normalization", "hidden"};

inline void require_finding_names(const std::vector<std::string>& allow) {
  for (const std::string& name : allow) {
    if (std::ranges::contains(finding_names, name)) continue;
    fail({"there is no finding \"", name, "\" to allow; they are ", listed(finding_names)});
  }
}

inline std::string with_way_to_allow(const Finding& finding) {
  return join({finding.text, ". To accept this, add \"", finding.name, "\" to allow"});
}

/// Throws one error with all the findings that are not allowed.
inline void refuse_findings(const Findings& findings, const std::vector<std::string>& allow) {
  std::vector<std::string> texts;
  for (const Finding& finding : findings) {
    if (!std::ranges::contains(allow, finding.name)) texts.push_back(with_way_to_allow(finding));
  }
  if (texts.size() == 1) fail({texts[0]});
  if (!texts.empty())
    fail({"the table has ", texts.size(), " problems:\n- ", listed(texts, "\n- ")});
}

}  // namespace ddpstream::detail
