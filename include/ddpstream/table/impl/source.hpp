#pragma once

#include <string>
#include <utility>
#include <vector>

#include "ddpstream/core/detail/base/linkage.hpp"
#include "ddpstream/table/detail/index/indexed_table.hpp"
#include "ddpstream/table/detail/source/remote.hpp"
#include "ddpstream/table/source.hpp"  // NOLINT(*-include-cycle)

namespace ddpstream::detail {

DDPSTREAM_INLINE Description describe_table(const TableView& view) {
  const Dataset& dataset = view.rows().table().dataset;
  const Roles& roles = dataset.roles();
  std::string named;
  for (const Roles::VarLen& column : roles.varlen) named += join({", ", column.name});
  for (const Roles::Exact& column : roles.exact) {
    named +=
        join({", ", column.name, " of type ",
              hash_key(std::tuple{column.kind, column.format.unit, column.format.counting.size}) %
                  1000});
  }
  return {.data = {join({"a table with hash ", view.rows().fingerprint() >> 32U})},
          .details = {join({counted(dataset.rows(), "row", "rows"), " in ",
                            counted(dataset.files().size(), "file", "files")})},
          .features = join(
              {"the features ", listed(roles.numbers), roles.labels.empty() ? "" : " and a label"}),
          .named = std::move(named),
          .changed_defaults = dataset.changed_defaults()};
}

DDPSTREAM_INLINE bool register_storage() noexcept {
  remote_storage = &arrow_storage;
  return true;
}

DDPSTREAM_INLINE TableSpec make_spec(Locations locations, FileFormat format, TableOptions options) {
  at_least(0, "the number of rows in a block", options.block_rows);
  at_least(0, "the number of threads", options.threads);
  require_finding_names(options.allow);
  if (!options.features.empty() && !options.drop.empty()) {
    fail({"both features and columns to drop are given; give one or the other"});
  }
  if (options.decimal_mark != 0 && options.decimal_mark != '.' && options.decimal_mark != ',') {
    fail({"the decimal mark must be a point or a comma"});
  }
  std::vector<Comparison> where = parse_where(options.where);
  std::optional<TimePattern> pattern;
  if (!options.time_format.empty()) pattern.emplace(options.time_format);
  std::optional<Snapshot> snapshot;
  if (!options.snapshot.empty()) snapshot = Snapshot::parse(options.snapshot);
  return {.locations = std::move(locations.list),
          .format = format,
          .options = std::move(options),
          .where = std::move(where),
          .time_pattern = std::move(pattern),
          .snapshot = std::move(snapshot)};
}

}  // namespace ddpstream::detail
