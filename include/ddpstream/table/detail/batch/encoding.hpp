#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "ddpstream/table/detail/batch/codes.hpp"
#include "ddpstream/table/detail/batch/scales.hpp"

namespace ddpstream::detail {

/// A vocabulary, made from a view's training rows or given, and what it means for this table.
struct Encoding {
  Vocabulary vocabulary;
  std::map<std::string, Index> unknown;
  std::vector<std::vector<std::uint32_t>> codes;  ///< By dictionary, then by number in that.
  std::vector<Moments> overall;                   ///< For each label, if there is a `Scale`.
  Mappable<Moments> of_groups;                    ///< As from `scale_groups`, if that is by key.

  explicit Encoding(const TableView::Settings& view) {
    const TableState& state = *view.state;
    // Only the first split counts, so that one for testing and one for validation share codes.
    const auto first = std::span{view.training}.first(view.training.empty() ? 0 : 1);
    std::vector<CategoryCount> seen;
    if (std::ranges::contains(state.roles().buckets, 0)) {
      seen = cached_pass(state.rows, "categories", name_of(first),
                         [&] { return count_categories(state, first); });
    }
    const auto& given = state.columns().vocabulary;
    vocabulary = given ? *given : learn(view, seen);
    look_up_codes(state, seen);
    if (given && view.scale != ScaleBy::nothing) look_up_scales(state, view.scale);
    release_freed_memory();
  }

  /// Turns a stored category into its code.
  struct Code {
    const std::uint32_t* codes;  ///< Null for a hashed column.

    [[nodiscard]] Index of(Index stored) const {
      return codes != nullptr ? codes[stored] : stored + 1;
    }
    Index operator()(float stored) const {
      return is_nan(stored) ? 0 : of(static_cast<Index>(stored));
    }
  };

  [[nodiscard]] Code code(std::size_t dictionary) const {
    return {codes[dictionary].empty() ? nullptr : codes[dictionary].data()};
  }

 private:
  Vocabulary learn(const TableView::Settings& view, std::span<const CategoryCount> seen) {
    const TableState& state = *view.state;
    VocabularyData data;
    learn_categories(state, seen, data);
    for (const Calendar::Part& part : state.calendar.parts()) {
      auto& values = data.categories[join({"_", part.name})] = {};
      for (Index value = part.least; value <= part.most; ++value)
        values.push_back(std::to_string(value));
    }
    if (view.scale != ScaleBy::nothing) learn_scales(view, data);
    return Vocabulary{std::move(data)};
  }

  static void learn_categories(const TableState& state, std::span<const CategoryCount> seen,
                               VocabularyData& data) {
    const Roles& roles = state.roles();
    const auto owner_of = [&](const std::string& column) {
      for (const auto& [name, other] : state.columns().same_codes) {
        if (same_but_for_case(name, column)) return lowered(other);
      }
      return lowered(column);
    };
    std::map<std::string, std::vector<std::size_t>> sharing;  // The columns with the same codes.
    std::vector<std::size_t> starts{0};
    for (std::size_t i = 0; i < roles.coded.size(); ++i) {
      starts.push_back(starts.back() + state.table().dataset.dictionaries()[i].keys().size());
      if (roles.buckets[i] > 0) {
        data.hashed[roles.coded[i]] = roles.buckets[i];
      } else {
        sharing[owner_of(roles.coded[i])].push_back(i);
      }
    }
    std::vector<std::vector<std::string>> learnt(sharing.size());
    parallel_for(learnt.size(), state.table().dataset.spec().threads(), [&](std::size_t number) {
      std::vector<ValueCount> counts;
      Index least = state.columns().min_count;
      for (const std::size_t column :
           std::next(sharing.begin(), static_cast<Index>(number))->second) {
        const KeyList& values = state.table().dataset.dictionaries()[column].keys();
        counts.reserve(counts.size() + values.size());
        for (std::size_t i = 0; i < values.size(); ++i)
          counts.emplace_back(values[i], seen[starts[column] + i].in_training);
        if (TableSpec::has(roles.labels, roles.coded[column])) least = 1;  // No label is lost.
      }
      learnt[number] = training_values(counts, least);
    });
    for (auto values = learnt.begin(); const auto& [owner, columns] : sharing) {
      for (const std::size_t column : std::span{columns}.subspan(1))
        data.categories[roles.coded[column]] = *values;
      data.categories[roles.coded[columns[0]]] = std::move(*values++);
    }
  }

  void learn_scales(const TableView::Settings& view, VocabularyData& data) {
    const TableState& state = *view.state;
    const Roles::Names& labels = state.roles().labels;
    const auto pass = [&](const char* kind, const auto& make) {
      return cached_pass(state.rows, kind, name_of(view.training),
                         [&] { return make(state, view.training); });
    };
    const std::vector<ColumnSums> sums = pass(
        "moments", [](const TableState& p, const auto& tests) { return sum_columns(p, tests); });
    if (view.scale == ScaleBy::key) of_groups = pass("scales", scale_groups);
    // A vocabulary may outlive its table. These copies are cheap where the index is mapped.
    const auto measured = share<const std::pair<KeyList, Mappable<Moments>>>(
        of_groups.empty() ? KeyList{} : state.table().index.keys, of_groups);
    for (std::size_t i = 0; i < labels.size(); ++i) {
      const Moments all = center_and_scale(sums[sums.size() - labels.size() + i]);
      overall.push_back(all.deviation != 0 ? all : Moments{});
      data.scales[labels[i]] = {overall.back(), VocabularyData::deferred([measured, i] {
                                  return scales_by_key(measured->first, measured->second, i);
                                })};
    }
  }

  void look_up_codes(const TableState& state, std::span<const CategoryCount> seen) {
    for (const std::string& column : state.roles().coded) {
      const KeyTable& dictionary = state.table().dataset.dictionaries()[codes.size()];
      if (const Index buckets = state.roles().buckets[codes.size()]; buckets > 0) {
        const auto& hashed = vocabulary.data().hashed;
        if (!hashed.contains(column) || hashed.at(column) != buckets)
          fail({"the vocabulary does not hash column \"", column, "\" into ", buckets,
                " buckets; give both tables the same hashed"});
        codes.emplace_back();
        continue;
      }
      const auto& own = codes.emplace_back(codes_for(dictionary, vocabulary.values(column)));
      Index rows = 0;
      for (std::size_t i = 0; i < own.size(); ++i) rows += own[i] == 0 ? seen[i].rows : 0;
      if (rows > 0) unknown[column] = rows;
      seen = seen.subspan(own.size());
    }
  }

  void look_up_scales(const TableState& state, ScaleBy by) {
    const Roles::Names& labels = state.roles().labels;
    const KeyList& keys = state.table().index.keys;
    if (by == ScaleBy::key) of_groups.own().resize(keys.size() * labels.size(), {.deviation = 0});
    for (const std::string& label : labels) {
      const auto found = vocabulary.data().scales.find(label);
      if (found == vocabulary.data().scales.end() ||
          (by == ScaleBy::key && found->second.by_key.get().empty())) {
        fail({"the vocabulary has no such scales for the label \"", label,
              "\"; take it from the training pipeline after its Scale"});
      }
      const auto& known = found->second.by_key.get();
      for (std::size_t group = 0; by == ScaleBy::key && group < keys.size(); ++group) {
        const std::string key = spelling_of(keys.decoded(group));
        const auto at =
            std::ranges::lower_bound(known, key, {}, &std::pair<std::string, Moments>::first);
        if (at != known.end() && at->first == key)
          of_groups.own()[(group * labels.size()) + overall.size()] = at->second;
      }
      overall.push_back(found->second.overall);
    }
  }
};

}  // namespace ddpstream::detail
