#pragma once

#include <algorithm>
#include <compare>
#include <concepts>
#include <cstdint>
#include <cstring>
#include <map>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "ddpstream/core/detail/base/row_iterator.hpp"
#include "ddpstream/core/detail/base/shared.hpp"
#include "ddpstream/core/index.hpp"

// The samples that `tokens` and `Pack` make.
namespace ddpstream {
namespace detail {

/// How a file stores each token.
struct TokenType {
  Index bytes;
  void (*widen)(const char* tokens, Index count, Index* out);

  template <std::integral T>
  static constexpr TokenType of() {
    return {sizeof(T), [](const char* tokens, Index count, Index* out) {
              for (std::size_t i = 0; i < to_size(count); ++i) {
                T token = 0;  // It need not be aligned.
                std::memcpy(&token, tokens + (i * sizeof token), sizeof token);
                out[i] = token;  // NOLINT(bugprone-signed-char-misuse): it is a number
              }
            }};
  }
};

}  // namespace detail

/// A range of tokens, which stay where their source has them. Like a window, it is cheap to copy
/// and valid for as long as it is kept.
class Document {
 public:
  Document(std::string_view bytes, detail::TokenType type, detail::Owner owner)
      : data_{bytes.data()},  // NOLINT(bugprone-suspicious-stringview-data-usage)
        size_{detail::length(bytes) / type.bytes},
        type_{type},
        owner_{std::move(owner)} {}

  [[nodiscard]] std::size_t size() const { return detail::to_size(size_); }
  [[nodiscard]] Index row(Index i) const {
    Index token = 0;
    copy_to(&token, i, 1);
    return token;
  }
  Index operator[](Index i) const { return row(i); }
  [[nodiscard]] auto begin() const { return detail::RowIterator<Document>{this, 0}; }
  [[nodiscard]] auto end() const { return begin() + size_; }

  /// Writes `count` tokens, from the one at `first` on.
  void copy_to(Index* out, Index first, Index count) const {
    type_.widen(data_ + (first * type_.bytes), count, out);
  }

  friend bool operator==(const Document& a, const Document& b) { return std::ranges::equal(a, b); }
  friend std::strong_ordering operator<=>(const Document& a, const Document& b) {
    const auto [one, other] = std::ranges::mismatch(a, b);
    return one == a.end() || other == b.end() ? a.size_ <=> b.size_ : *one <=> *other;
  }

 private:
  const char* data_;
  Index size_;
  detail::TokenType type_;
  detail::Owner owner_;
};

/// What PyTorch's cross entropy leaves out.
inline constexpr Index no_label = -100;

/// A further value for each token of a row. It is 0 for padding, and where a document lacks it.
struct PackedField {
  std::vector<double> values;
  bool is_real = false;  ///< If not, all are whole numbers.

  bool operator==(const PackedField&) const = default;
};

/// Documents, or pieces of them, one after the other.
struct PackedRow {
  std::vector<Index> tokens;   ///< The whole row, with its padding at the end.
  std::vector<Index> lengths;  ///< Of each document or piece in it.
  std::vector<Index>
      labels{};  ///< Like `tokens`, and unshifted. It is empty if no document has any.
  std::map<std::string, PackedField> fields{};

  /// The tokens that a model is to predict, which never include the first of a piece.
  [[nodiscard]] Index label_count() const {
    Index count = 0;
    for (auto piece = labels.begin(); const Index size : lengths) {
      count += size - 1;
      if (labels.empty()) continue;
      count -= std::count(piece + 1, piece + size, no_label);
      piece += size;
    }
    return count;
  }

  bool operator==(const PackedRow&) const = default;
  friend std::strong_ordering operator<=>(const PackedRow& a, const PackedRow& b) {
    return std::tie(a.tokens, a.lengths, a.labels) <=> std::tie(b.tokens, b.lengths, b.labels);
  }
};

}  // namespace ddpstream
