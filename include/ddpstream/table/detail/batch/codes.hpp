#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "ddpstream/table/detail/batch/table_state.hpp"

// From the numbers in a table's own dictionaries to the codes of a vocabulary.
namespace ddpstream::detail {

/// How often a table has one category.
struct CategoryCount {
  Index rows = 0;
  Index in_training = 0;
};

/// Calls `visit(dictionary, stored category)` for each element of a row's categorical lists.
void for_each_listed_category(const TableState& state, const RowsOfGroup& rows, Index row,
                              const auto& visit) {
  const std::vector<Roles::VarLen>& varlen = state.roles().varlen;
  for (std::size_t i = 0; i < varlen.size(); ++i) {
    if (varlen[i].kind != Roles::VarLen::Kind::codes) continue;
    std::string_view cell = state.varlen_cells(*rows.block, rows.group, rows.first + row)[i];
    for (Index value = 0; !cell.empty(); cell.remove_prefix(sizeof value)) {
      std::memcpy(&value, cell.data(), sizeof value);
      visit(varlen[i].dictionary, value);
    }
  }
}

/// For each value of each dictionary in turn.
inline std::vector<CategoryCount> count_categories(const TableState& state,
                                                   std::span<const RowFilter> training) {
  const Roles& roles = state.roles();
  const auto dictionaries =
      std::span{state.table().dataset.dictionaries()}.first(roles.coded.size());
  std::vector<std::size_t> starts{0};
  for (const KeyTable& values : dictionaries)
    starts.push_back(starts.back() + values.keys().size());

  // Where a row has each, and its dictionary. One that is both a feature and a label counts once.
  std::vector<std::pair<std::size_t, std::size_t>> stored;
  stored.reserve(roles.uses.size());
  for (std::size_t i = 0; i < roles.categories.size(); ++i)
    stored.emplace_back(roles.numbers.size() + i, roles.dictionary_of_category[i]);
  for (std::size_t i = 0; i < roles.labels.size(); ++i) {
    const std::size_t number = roles.dictionary_of_label[i];
    if (number < dictionaries.size() &&
        !std::ranges::contains(roles.dictionary_of_category, number))
      stored.emplace_back(roles.first_label() + i, number);
  }
  std::erase_if(stored, [&](const auto& place) { return roles.buckets[place.second] > 0; });

  std::vector<std::vector<CategoryCount>> seen(to_size(state.table().threads_over_blocks()),
                                               std::vector<CategoryCount>(starts.back()));
  state.for_each_group(training, [&](const RowsOfGroup& rows) {
    const auto note = [&](std::size_t dictionary, float value, Index in_training) {
      if (is_nan(value) || value < 0 || roles.buckets[dictionary] > 0) return;
      CategoryCount& count =
          seen[rows.thread][starts[dictionary] + static_cast<std::size_t>(value)];
      ++count.rows;
      count.in_training += in_training;
    };
    for (Index row = 0; const std::uint8_t trained : rows.passes) {
      for (const auto& [column, number] : stored)
        note(number, rows.row(row).features[column], trained);
      for_each_listed_category(state, rows, row++, [&](std::size_t number, Index value) {
        note(number, static_cast<float>(value), trained);
      });
    }
    const float* value = state.statics_of(rows.group) + roles.static_numbers.size();
    for (const std::size_t number : roles.dictionary_of_static)
      note(number, *value++, rows.has_any() ? 1 : 0);
  });
  for (const auto& other : std::span{seen}.subspan(1)) {
    for (std::size_t i = 0; i < other.size(); ++i) {
      seen[0][i].rows += other[i].rows;
      seen[0][i].in_training += other[i].in_training;
    }
  }
  return std::move(seen[0]);
}

/// A value, and how often the training rows have it in one column.
using ValueCount = std::pair<std::string_view, Index>;

/// The values that are counted `least` times or more in all. Whole numbers come in their order, and
/// then texts in that of their bytes. So the codes do not depend on how the rows lie in the files.
inline std::vector<std::string> training_values(std::span<const ValueCount> counts, Index least) {
  std::vector<std::pair<std::int64_t, const ValueCount*>> order;
  std::vector<const ValueCount*> texts;
  order.reserve(counts.size());
  for (const ValueCount& one : counts) {
    if (one.second == 0) continue;
    if (const auto number = parse_number<std::int64_t>(one.first)) {
      order.emplace_back(*number, &one);
    } else {
      texts.push_back(&one);
    }
  }
  std::ranges::sort(order, [](const auto& a, const auto& b) {
    return a.first != b.first ? a.first < b.first : *a.second < *b.second;
  });
  std::ranges::sort(texts, {}, [](const ValueCount* one) { return one->first; });
  for (const ValueCount* text : texts) order.emplace_back(0, text);

  std::vector<std::string> sorted;
  sorted.reserve(order.size());
  for (std::size_t at = 0; at < order.size();) {
    if (at + 16 < order.size()) {
      __builtin_prefetch(order[at + 16].second);
      __builtin_prefetch(order[at + 8].second->first.data());
    }
    const std::string_view value = order[at].second->first;
    Index total = 0;
    for (; at < order.size() && order[at].second->first == value; ++at)
      total += order[at].second->second;
    if (total >= least) sorted.emplace_back(value);
  }
  return sorted;
}

/// The code of each value in a dictionary.
inline std::vector<std::uint32_t> codes_for(const KeyTable& dictionary,
                                            const std::vector<std::string>& known) {
  std::vector<std::uint32_t> codes(dictionary.keys().size());
  dictionary.find_each(
      known.size(), [&](std::size_t i) { return std::string_view{known[i]}; },
      [&](std::size_t i, std::uint32_t number) {
        if (number != KeyTable::absent) codes[number] = static_cast<std::uint32_t>(i + 1);
      });
  return codes;
}

}  // namespace ddpstream::detail
