#pragma once

#include <algorithm>
#include <concepts>
#include <ranges>
#include <string>
#include <string_view>

#include "ddpstream/core/error.hpp"
#include "ddpstream/core/tokens.hpp"

// What Pack takes: a range of tokens, a struct with `input_ids` and perhaps `labels`, or a map from
// names to ranges that has "input_ids".
namespace ddpstream::detail {

template <class T>
concept FieldMap = requires(const T& fields) {
  typename T::mapped_type;
  fields.find("input_ids");
};

template <class T>
const auto& tokens_of(const T& document) {
  if constexpr (FieldMap<T>) {
    const auto found = document.find("input_ids");
    if (found == document.end()) fail({"a sample has no \"input_ids\"; give its tokens that name"});
    return found->second;
  } else if constexpr (requires { document.input_ids; }) {
    return document.input_ids;
  } else {
    return document;
  }
}

/// Calls `visit(name, range)` for all but the tokens.
template <class T>
void for_each_field([[maybe_unused]] const T& document, [[maybe_unused]] const auto& visit) {
  if constexpr (requires { document.for_each_field(visit); }) {
    document.for_each_field(visit);
  } else if constexpr (FieldMap<T>) {
    for (const auto& [name, values] : document) {
      if (std::string_view{name} != "input_ids") visit(name, values);
    }
  } else if constexpr (requires { document.input_ids, document.labels; }) {
    visit("labels", document.labels);
  }
}

bool has_labels(const auto& document) {
  bool found = false;
  for_each_field(document,
                 [&](std::string_view name, const auto& /*values*/) { found |= name == "labels"; });
  return found;
}

template <class T>
void copy_tokens(const T& tokens, Index* out, Index first, Index count) {
  if constexpr (requires { tokens.copy_to(out, first, count); }) {
    tokens.copy_to(out, first, count);
  } else {
    using Token = std::ranges::range_value_t<T>;
    static_assert(std::integral<Token> && !std::same_as<Token, char>,
                  "ddpstream: Pack takes ranges of whole numbers. Map each text to its tokens.");
    std::transform(std::next(tokens.begin(), first), std::next(tokens.begin(), first + count), out,
                   [](Token token) { return static_cast<Index>(token); });
  }
}

/// Puts `count` tokens of a document, from `first` on, and their fields into a row at `at`.
void append_piece(PackedRow& row, Index at, const auto& document, Index first, Index count) {
  copy_tokens(tokens_of(document), row.tokens.data() + at, first, count);
  row.lengths.push_back(count);
  if (!row.labels.empty()) std::copy_n(row.tokens.begin() + at, count, row.labels.begin() + at);
  for_each_field(document, [&]<class Values>(std::string_view name, const Values& values) {
    if (length(values) != length(tokens_of(document))) {
      fail({"a sample has ", length(tokens_of(document)), " input_ids and ", length(values), " of ",
            quote(name), "; give each field a value for every token, or leave it out"});
    }
    using Value = std::ranges::range_value_t<Values>;
    const auto piece = std::next(values.begin(), first);
    if (name == "labels") {
      if (row.labels.empty()) {  // The pieces before it learn all their tokens.
        row.labels.assign(row.tokens.begin(), row.tokens.begin() + at);
        row.labels.resize(row.tokens.size(), no_label);
      }
      if (std::floating_point<Value>)
        fail({"a sample's labels are not whole numbers; give tokens, or -100"});
      std::transform(piece, std::next(piece, count), row.labels.begin() + at,
                     [](Value label) { return static_cast<Index>(label); });
    } else {
      PackedField& field = row.fields[std::string{name}];
      field.values.resize(row.tokens.size());
      field.is_real |= std::floating_point<Value>;
      std::transform(piece, std::next(piece, count), field.values.begin() + at,
                     [](Value value) { return static_cast<double>(value); });
    }
  });
}

}  // namespace ddpstream::detail
