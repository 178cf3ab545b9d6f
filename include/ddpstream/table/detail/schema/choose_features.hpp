#pragma once

#include <algorithm>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "ddpstream/table/detail/schema/fields.hpp"

namespace ddpstream::detail {

struct ChosenFeatures {
  TableSpec::Names features;
  TableSpec::Names hidden{};       ///< Those that are left out because every file hides them.
  TableSpec::Names with_hidden{};  ///< The features that version 0.1 chose.
};

/// The columns, in lower case, that some file has and does not hide.
inline std::set<std::string> visible_columns(std::span<const DataFile> files) {
  std::set<std::string> visible;
  std::set<std::pair<const Schema*, const void*>> seen;
  for (const DataFile& file : files) {
    if (!seen.emplace(&file.schema(), file.source().logged_columns.get()).second) continue;
    for (const std::string& name : column_names(file)) {
      if (!file.hides(name)) visible.insert(lowered(name));
    }
  }
  return visible;
}

/// The features that were named, or else those of the `columns` that have no other role.
inline ChosenFeatures choose_features(const TableSpec& spec, const TableSpec::Names& columns,
                                      std::span<const DataFile> files) {
  const TableOptions& options = spec.options;
  if (!spec.has_default_features()) return {options.features};
  const Columns& roles = spec.roles();
  TableSpec::Names taken{spec.time, options.label, roles.weight};
  taken = Roles::joined(
      {&taken, &spec.keys, &options.drop, &roles.labels, &roles.static_features, &roles.columns});
  std::erase(taken, "");
  TableSpec::Names all = columns;
  for (const std::string& name : taken) {
    const bool exact = std::ranges::contains(columns, name);
    std::erase_if(all, [&](const auto& other) {
      return exact ? other == name : same_but_for_case(other, name);
    });
  }
  std::erase_if(all, is_row_numbers);

  ChosenFeatures chosen{.features = {}, .with_hidden = all};
  const std::set<std::string> visible = visible_columns(files);
  const TableSpec::Names with_roles = spec.role_columns();
  for (const std::string& name : all) {
    const bool stays = visible.contains(lowered(name)) || TableSpec::has(with_roles, name) ||
                       spec.allows("hidden");
    (stays ? chosen.features : chosen.hidden).push_back(name);
  }
  if (chosen.features.empty() && !spec.columns)
    fail({spec.location(), ": no column is left to be a feature; name one"});
  return chosen;
}

}  // namespace ddpstream::detail
