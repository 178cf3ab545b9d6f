#pragma once

#include <atomic>
#include <limits>
#include <string>
#include <vector>

#include "ddpstream/table/detail/index/indexed_table.hpp"

namespace ddpstream::detail {

/// A row for each group, with its static numbers and then its static categories. A null says
/// nothing, so one value in a group is enough.
inline std::vector<float> read_statics(const IndexedTable& table) {
  const Dataset& dataset = table.dataset;
  const Roles& roles = dataset.roles();
  const Roles::Names names = Roles::joined({&roles.static_numbers, &roles.static_categories});
  std::vector<float> statics(table.index.groups() * names.size(),
                             std::numeric_limits<float>::quiet_NaN());
  const KeyTable groups = table.index.key_table();
  const auto refuse = [&](std::size_t at, const char* what, const char* advice) {
    fail({dataset.location(), ": the static column \"", names[at % names.size()], "\" has ", what,
          " for the key ", quote(table.index.keys.decoded(at / names.size()).to_string()), "; ",
          advice});
  };
  const auto note = [&](std::size_t at, float value) {
    const std::atomic_ref slot{statics[at]};
    float known = slot.load(std::memory_order_relaxed);
    if (is_nan(value) || (is_nan(known) && slot.compare_exchange_strong(known, value))) return;
    if (known != value) refuse(at, "several values", "fix them, or make it a feature");
  };

  const Index threads = table.budget.threads(table.budget.bytes() / 2, table.budget.reader_bytes());
  parallel_for("reading the static columns of " + dataset.location(), dataset.chunks().size(),
               threads, [&](std::size_t chunk) {
                 table.read(chunk, {.keys = true, .statics = true}, [&](const Tile& tile) {
                   tile.for_each_run([&](const auto& key, Index first, Index end) {
                     const std::size_t group = groups.find(key);
                     if (group == KeyTable::absent) table.fail_changed(chunk);
                     for (std::size_t i = 0; i < names.size(); ++i) {
                       const float* values =
                           tile.column(dataset.width() + 1 + static_cast<Index>(i));
                       for (Index row = first; row < end; ++row)
                         note((group * names.size()) + i, values[row]);
                     }
                   });
                   return true;
                 });
               });

  for (std::size_t at = 0; at < statics.size() && dataset.options().nulls == Nulls::error; ++at) {
    if (at % names.size() < roles.static_numbers.size() && is_nan(statics[at]))
      refuse(at, "only nulls", "choose the null policy zero");
  }
  return statics;
}

}  // namespace ddpstream::detail
