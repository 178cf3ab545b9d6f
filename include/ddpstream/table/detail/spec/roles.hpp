#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "ddpstream/core/index.hpp"
#include "ddpstream/table/detail/time/ticks.hpp"

namespace ddpstream::detail {

/// What each column of a table is used for.
///
/// A stored row is floats: the `numbers`, the `categories`, the `labels`, the weight and the parts
/// of the `exact` columns. A category is its number in the table's own dictionary, or its hash
/// bucket, which a float holds exactly. Null is NaN.
///
/// Each row has one more float beside the matrix, which is read without it. In a `masked` table
/// that is the row's state. Otherwise it is the label, so the matrix has only the features, with
/// their nulls filled, and a window is one `memcpy`.
struct Roles {
  using Names = std::vector<std::string>;

  static constexpr Index most_codes = Index{1} << 24;  ///< float32 holds each number below it.

  // A row's states. A row that has only future features has the state NaN.
  static constexpr float observed = 0;
  static constexpr float labelled = 1;  ///< It is observed, and at least one label is known.

  /// A column of ungrouped rows whose cells differ in size.
  struct VarLen {
    enum class Kind : unsigned char { text, integers, floats, codes };
    std::string name;
    Kind kind;
    Index pad = 0;
    std::size_t dictionary = 0;  ///< For `codes`, its place among the `coded`.
  };

  /// A column that a batch has as it is stored. Its 64 bits are split over three floats. A text is
  /// its number in a dictionary, which follows those of the `coded`.
  struct Exact {
    enum class Kind : unsigned char { integer, unsigned_integer, real, boolean, time, text };
    static constexpr unsigned part_bits = 22;

    std::string name;
    Kind kind = Kind::real;
    TimeFormat format{};
    std::size_t first = 0;       ///< Its first float in a row.
    std::size_t dictionary = 0;  ///< For a text.

    [[nodiscard]] std::size_t parts() const {
      return kind == Kind::boolean || kind == Kind::text ? 1 : 3;
    }
  };

  /// What a null means in a column. One rule decides: a null that the batch can mark is marked, and
  /// any other follows the null policy.
  enum class Use : unsigned char {
    past,             ///< The policy applies, unless the whole row is unobserved, and so masked.
    required,         ///< The policy applies.
    optional_past,    ///< A category, or a label as a feature. It is unknown.
    optional_future,  ///< The same for a future feature.
    label,            ///< It is masked, or else its window is left out.
    weight,           ///< The policy applies where a label is known.
    exact,  ///< An integer or boolean has no null, so the policy applies in an observed row.
  };

  bool masked = false;  ///< Whether batches have masks, which they do if `Columns` are given.
  Names features;       ///< Those that were named or chosen, before they were given their roles.
  Names numbers, categories, labels, weight;
  Names static_numbers, static_categories;
  Names coded;                 ///< Those that have codes, in whatever role.
  std::vector<Index> buckets;  ///< For each of those: 0, unless it is hashed and has no dictionary.
  std::vector<VarLen> varlen;
  std::vector<Exact> exact;

  std::vector<Use> uses;                            ///< For each of the `values()`.
  std::vector<std::size_t> future_numbers;          ///< Places among the `numbers`.
  std::vector<std::size_t> future_categories;       ///< Places among the `categories`.
  std::vector<std::size_t> label_of_number;         ///< Its place among the labels, or their count.
  std::vector<std::size_t> dictionary_of_category;  ///< Places among the `coded`, or their count.
  std::vector<std::size_t> dictionary_of_static;
  std::vector<std::size_t> dictionary_of_label;
  bool has_past = false;  ///< Whether any feature is not known ahead.

  [[nodiscard]] std::size_t first_label() const { return numbers.size() + categories.size(); }
  [[nodiscard]] std::size_t statics() const {
    return static_numbers.size() + static_categories.size();
  }

  static Names joined(std::initializer_list<const Names*> lists) {
    Names all;
    for (const Names* names : lists) all.append_range(*names);
    return all;
  }

  /// The columns that are decoded for each row.
  [[nodiscard]] Names values() const {
    Names all = joined({&numbers, &categories, &labels, &weight});
    for (const Exact& column : exact) all.resize(all.size() + column.parts(), column.name);
    return all;
  }

  /// The columns that have a dictionary, which is empty for one that is hashed.
  [[nodiscard]] Names dictionaries() const {
    Names all = coded;
    for (const Exact& column : exact) {
      if (column.kind == Exact::Kind::text) all.push_back(column.name);
    }
    return all;
  }

  /// The floats in a row of the matrix.
  [[nodiscard]] Index width() const { return masked ? length(uses) : length(numbers); }
};

}  // namespace ddpstream::detail
