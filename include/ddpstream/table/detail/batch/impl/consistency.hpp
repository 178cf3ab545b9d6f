#pragma once

#include <algorithm>
#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "ddpstream/core/detail/base/linkage.hpp"
#include "ddpstream/table/detail/batch/encoding.hpp"

// Training and validation data must get the same numbers for the same values, and those numbers
// must not depend on held-out rows.
namespace ddpstream::detail {

/// Where a `Normalization` came from.
struct MeasuredRows {
  std::uint64_t rows_hash;
  std::vector<RowFilter> filters;
  Roles::Names numbers;
  bool masked;
};

DDPSTREAM_INLINE Normalization TableView::measure(const std::optional<RowFilter>& side) const {
  require_clean();
  const Roles& roles = state().roles();
  const Dataset& dataset = state().table().dataset;
  std::vector<RowFilter> filters = settings_.training;
  if (side) filters.push_back(bound(*side));
  const std::vector<ColumnSums> sums = cached_pass(rows(), "moments", name_of(filters),
                                                   [&] { return sum_columns(state(), filters); });
  if (!sums.empty() && std::ranges::count(sums, 0, &ColumnSums::count) == length(sums))
    fail({dataset.location(), ": the split leaves no rows to measure; hold out fewer"});
  Normalization result;
  for (const std::string& name : measured_columns(roles)) {
    const Moments moments = sums[result.features.size()].moments();
    result.features.push_back(TableSpec::has(roles.coded, name) ? Moments{} : moments);
  }
  if (!roles.labels.empty()) result.label = result.features[sums.size() - roles.labels.size()];
  if (!roles.masked) result.features.resize(roles.numbers.size());
  result.source = std::make_shared<const MeasuredRows>(
      MeasuredRows{dataset.rows_hash(), std::move(filters), roles.numbers, roles.masked});
  return result;
}

/// Whether any of the `measured` rows is held out by one of a view's splits.
inline bool measures_held_out(const TableView::Settings& view, std::vector<RowFilter> measured) {
  const auto was_applied = [&](const RowFilter& split) {
    return split.name && std::ranges::contains(measured, split.name, &RowFilter::name);
  };
  if (std::ranges::all_of(view.training, was_applied)) return false;
  measured.push_back({[&](const RowAsSample& row) {
    return !std::ranges::all_of(view.training, [&](const auto& split) { return split.keeps(row); });
  }});
  std::atomic<bool> found = false;
  view.state->for_each_group(measured, [&](const RowsOfGroup& rows) {
    if (rows.has_any()) found = true;
  });
  return found;
}

inline bool is_other_order(const Roles::Names& one, const Roles::Names& other) {
  return !std::ranges::equal(one, other, same_but_for_case) &&
         std::ranges::is_permutation(one, other, same_but_for_case);
}

// NOLINTNEXTLINE(misc-no-recursion): it asks the table that this one is like
DDPSTREAM_INLINE Normalization TableView::normalization(const std::optional<Normalization>& given,
                                                        bool has_late_split) const {
  const Dataset& dataset = state().table().dataset;
  const auto refuse = [&](const char* name, std::initializer_list<Piece> text) {
    refuse_findings({{name, dataset.location() + ": " + join(text)}}, dataset.options().allow);
  };
  const std::scoped_lock lock{normalization_mutex_};
  if (!given && has_late_split) {
    refuse("normalization", {"Normalize cannot tell which rows this pipeline's split holds out; "
                             "split by the table's own key or time, ahead of Shuffle"});
  }
  if (!given && !state().like && state().columns().vocabulary && settings_.training.empty()) {
    refuse("normalization",
           {"this table has the vocabulary of another, so it needs that one's moments too; ",
            "give them to Normalize, or open the table like the other"});
  }
  if (!given && !own_moments_)
    own_moments_ = state().like ? state().like->normalization({}, false) : measure({});
  Normalization result = given ? *given : *own_moments_;  // NOLINT(*-unchecked-optional-access)
  if (!result.source || result.features.empty()) return result;

  const MeasuredRows& source = *result.source;
  const Roles& roles = state().roles();
  if (is_other_order(source.numbers, roles.numbers)) {
    fail({dataset.location(), ": the normalisation is for the features ", listed(source.numbers),
          ", and the table has ", listed(roles.numbers), "; give both tables the same features"});
  }
  if (roles.masked && !source.masked && roles.labels.size() == 1)
    result.features.push_back(result.label);
  if (!given || result.source == checked_moments_ || source.rows_hash != dataset.rows_hash())
    return result;
  if ((has_late_split && source.filters.empty()) || measures_held_out(settings_, source.filters)) {
    refuse("normalization",
           {"the normalisation was measured on rows that this pipeline's split holds out; ",
            "give Normalize no argument, or measure(table, split.train())"});
  }
  if (!has_late_split) checked_moments_ = result.source;
  return result;
}

/// What two tables with the same columns encode differently, or an empty text.
inline std::string other_encoding(const TableView& earlier, const TableView& later,
                                  bool both_measure) {
  const Roles& one = earlier.state().roles();
  const Roles& other = later.state().roles();
  for (const auto part : {&Roles::numbers, &Roles::categories, &Roles::static_numbers,
                          &Roles::static_categories, &Roles::labels}) {
    if (is_other_order(one.*part, other.*part))
      return join(
          {"the columns ", listed(other.*part), " in this order, and not as ", listed(one.*part)});
  }
  const VocabularyData& first = earlier.encoding().vocabulary.data();
  const VocabularyData& second = later.encoding().vocabulary.data();
  for (const auto& [column, values] : second.categories) {
    const auto known = first.categories.find(column);
    if (known == first.categories.end()) continue;
    const auto differs = std::ranges::mismatch(values, known->second).in1;
    if (differs != values.end())
      return join({"another code for ", quote(*differs), " in column ", quote(column)});
  }
  if (first.hashed != second.hashed) return "other hash buckets";
  for (const auto& [label, scales] : second.scales) {
    const auto known = first.scales.find(label);
    if (known != first.scales.end() && !scales.by_key.get().empty() &&
        scales.by_key.get() != known->second.by_key.get())
      return "other scales for the label " + quote(label);
  }
  if (both_measure && earlier.normalization({}, false) != later.normalization({}, false))
    return "another normalisation";
  return "";
}

DDPSTREAM_INLINE void TableView::require_same_encoding(const TableInfo& earlier,
                                                       bool both_measure) const {
  const auto& other = dynamic_cast<const TableView&>(earlier);
  const auto dataset_of = [](const TableView& view) -> const Dataset& {
    return view.state().table().dataset;
  };
  // Labels do not count, since a table to predict from may have none.
  const Roles::Names labels =
      Roles::joined({&state().roles().labels, &other.state().roles().labels});
  const auto columns_of = [&](const TableView& view) {
    const Roles& r = view.state().roles();
    std::set<std::string> names;
    for (const std::string& name : Roles::joined({&r.numbers, &r.coded, &r.static_numbers})) {
      if (!TableSpec::has(labels, name)) names.insert(lowered(name));
    }
    return names;
  };
  if (spec().allows("codes") || other.spec().allows("codes") || !settings_.training.empty() ||
      columns_of(*this) != columns_of(other) ||
      (columns_of(other).empty() && state().roles().labels != other.state().roles().labels))
    return;
  // A table with a vocabulary is compared only with the one that it is like, which may have a
  // split.
  const std::uint64_t rows = dataset_of(other).rows_hash();
  const bool is_comparable =
      state().like ? dataset_of(*state().like).rows_hash() == rows : !state().columns().vocabulary;
  if (!is_comparable || dataset_of(*this).rows_hash() == rows) return;
  const std::string difference = other_encoding(other, *this, both_measure);
  if (difference.empty()) return;
  refuse_findings(
      {{"codes",
        join({dataset_of(*this).location(), ": beside another table that is being read (",
              dataset_of(other).location(), "), this one has ", difference,
              ", so one model cannot read both; open it like the training pipeline, after ",
              "that one's split and Scale"})}},
      {});
}

}  // namespace ddpstream::detail
