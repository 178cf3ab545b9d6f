#pragma once

#include <concepts>
#include <map>
#include <string>
#include <vector>

#include "ddpstream/core/detail/groups/series.hpp"
#include "ddpstream/core/pipeline.hpp"
#include "ddpstream/table/source.hpp"

namespace ddpstream {

struct TableSummary {
  std::vector<std::string> features;  ///< In their order in a row; see also `columns_of`.
  Index files = 0;
  Index rows = 0;  ///< Those that are left.
  Index groups = 0;
  Index blocks = 0;
  bool in_memory = false;  ///< If not, blocks are loaded again in every epoch.
  bool in_order = false;   ///< Whether the files have each group's rows together, by time.

  Index filtered_files = 0;  ///< In folders that the filter rules out, so never opened.
  Index filtered_rows = 0;   ///< In the other files.
  Index skipped_rows = 0;    ///< By `Nulls::skip`.

  /// By column, in the rows that pass the filter. `Nulls::error` counts only a lone `label`'s.
  std::map<std::string, Index> nulls{};

  /// The rows with the key and time of another. `Repeats::first` and `last` have left them out.
  Index repeated_rows = 0;

  /// What looks wrong, each with a count, an example and the way out. Reading the table is an
  /// error unless its `allow` has all the `findings`, which are their names.
  std::vector<std::string> warnings{};
  std::vector<std::string> findings{};

  std::string snapshot{};  ///< Its files, as a text to store for the option of that name.
  Index newer_files = 0;   ///< Those that that option has left out.
};

struct WindowSummary {
  Index windows = 0;
  Index short_groups = 0;  ///< Groups with too few rows for a window.
  Index gaps = 0;          ///< Steps in time beyond the largest gap.
  Index lost_to_gaps = 0;  ///< Windows that would have reached across one.
  Index unlabelled = 0;    ///< Windows that are left out because their label is null.

  /// Those that have targets on both sides of a split by time, and so are on neither.
  Index straddling = 0;
};

namespace detail {

template <class P>
concept WindowedTable = OverTable<typename P::Opened> && is_window<typename P::Element>;

template <class P>
concept GroupedTable = OverTable<typename P::Opened> && !WindowedTable<P>;

TableSummary summary_of(const RowStore& store);

inline WindowSummary summary_of(Index windows, const WindowCounts& counts) {
  return {windows,           counts.short_groups, counts.gaps, counts.lost_to_gaps,
          counts.unlabelled, counts.straddling};
}

}  // namespace detail

/// Indexes `parquet(...) | GroupBy{...}`, or a table of plain rows, if that is still to do, and
/// says what it found.
TableSummary summarize(const detail::GroupedTable auto& groups) {
  return detail::summary_of(groups.node().open({}).store()->rows());
}

/// Calls `visit(key)` for each group of `parquet(...) | GroupBy{...}`, without reading their rows.
void for_each_key(const detail::GroupedTable auto& groups, const auto& visit) {
  groups.node().open({}).for_each_run([&](const detail::Run& group, Index /*samples*/,
                                          const auto& block) { visit(block->key(group.first)); });
}

/// Says what `SlidingWindow` has made of a table's groups, even if that is no window at all. After
/// a split, only `windows` changes, and on the validation side `straddling`.
WindowSummary summarize(const detail::WindowedTable auto& windows) {
  try {
    const auto opened = windows.node().open({});
    return detail::summary_of(detail::size_of(opened), opened.cut().counts);
  } catch (const detail::NoWindows& none) {
    return detail::summary_of(0, none.counts);
  }
}

/// The columns and the vocabulary of any pipeline over plain rows, or over a table with `Columns`.
template <class Node, detail::Marks M>
ColumnSummary columns_of(const Pipeline<Node, M>& pipeline) {
  if (const auto columns = detail::description_of(pipeline.node()).columns) return columns();
  detail::fail({"this pipeline has no table whose columns have roles; give its source Columns"});
}

}  // namespace ddpstream

#ifndef DDPSTREAM_COMPILED
#include "ddpstream/table/impl/summary.hpp"
#endif
