#pragma once

#include <string>
#include <vector>

#include "ddpstream/core/detail/base/linkage.hpp"
#include "ddpstream/table/detail/index/indexed_table.hpp"
#include "ddpstream/table/summary.hpp"  // NOLINT(*-include-cycle)

namespace ddpstream::detail {

DDPSTREAM_INLINE TableSummary summary_of(const RowStore& store) {
  const Dataset& dataset = store.table().dataset;
  const GroupIndex& index = store.table().index;
  const Roles& roles = dataset.roles();
  TableSummary summary{.features = Roles::joined({&roles.numbers, &roles.categories}),
                       .files = length(dataset.files()),
                       .rows = index.rows(),
                       .groups = dataset.spec().plain ? 0 : length(index.keys),
                       .blocks = store.blocks(),
                       .in_memory = store.is_resident(),
                       .in_order = index.in_order,
                       .filtered_files = dataset.files_passed_over(),
                       .filtered_rows = index.counts.filtered,
                       .skipped_rows = index.counts.skipped,
                       .repeated_rows = store.checks().repeats};
  for (const Finding& finding : store.checks().findings) {
    summary.warnings.push_back(with_way_to_allow(finding));
    summary.findings.push_back(finding.name);
  }
  for (const Roles::VarLen& column : roles.varlen) {
    if (TableSpec::has(roles.features, column.name) || column.kind == Roles::VarLen::Kind::codes)
      summary.features.push_back(column.name);
  }
  Snapshot snapshot;
  for (const DataFile& file : dataset.files())
    snapshot.files[file.source().relative] = file.fingerprint();
  summary.snapshot = snapshot.to_string();
  summary.newer_files = dataset.files_beyond_snapshot();
  std::vector<std::string> names = dataset.spec().keys;
  names.push_back(dataset.spec().time);
  names.append_range(dataset.values());
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (index.counts.nulls[i] > 0) summary.nulls[names[i]] = index.counts.nulls[i];
  }
  return summary;
}

}  // namespace ddpstream::detail
