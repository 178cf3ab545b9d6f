#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ddpstream/core/detail/base/hash.hpp"
#include "ddpstream/core/error.hpp"

// NOLINTBEGIN(misc-no-recursion): values may nest
namespace ddpstream::detail {

/// Collects the samples of Materialize in Arrow's layout. The first value gives a column its type.
class SampleColumn {
 public:
  enum class Kind : unsigned char { unknown, boolean, integer, real, text, bytes, list, record };

  /// `place` says where its values are in a sample, for messages.
  explicit SampleColumn(std::string place = "sample") : place_{std::move(place)} {}

  void add_null() {
    const bool has_ends = kind_ >= Kind::text && !numbers_.empty();
    numbers_.push_back(has_ends ? numbers_.back() : 0);
    valid_.push_back(0);
    for (std::size_t i = 0; i < names_.size(); ++i) children_[i].add_null();
  }

  void add_boolean(bool value) { add(Kind::boolean, value ? 1 : 0); }
  void add_integer(Index value) { add(Kind::integer, value); }
  void add_real(double value) { add(Kind::real, std::bit_cast<Index>(value)); }
  void add_text(std::string_view text) { add(Kind::text, length(data_ += text)); }
  void add_bytes(std::string_view bytes) { add(Kind::bytes, length(data_ += bytes)); }

  /// The caller adds `count` values to the result.
  SampleColumn& add_list(Index count) {
    const Index first = kind_ == Kind::list && !numbers_.empty() ? numbers_.back() : 0;
    add(Kind::list, first + count);
    return children_.empty() ? children_.emplace_back(place_ + "[i]") : children_[0];
  }

  /// The caller adds one value to the `field` of each name.
  void add_record(std::span<const std::string_view> names) {
    if (names.empty())
      fail({"Materialize cannot store ", place_, ", which is empty; leave it out"});
    if (kind_ == Kind::unknown) {
      names_.assign(names.begin(), names.end());
      for (const std::string& name : names_) {
        SampleColumn& child = children_.emplace_back(join({place_, "[", quote(name), "]"}));
        while (child.size() < size()) child.add_null();
      }
    }
    add(Kind::record, 0);
    if (!std::ranges::is_permutation(names, names_)) {
      fail({"Materialize cannot store ", place_, ", which has the keys ", listed(names_),
            " in one sample and ", listed(std::vector<std::string>{names.begin(), names.end()}),
            " in another; give all the same keys"});
    }
  }

  SampleColumn& field(std::string_view name) {
    return children_[to_size(std::ranges::find(names_, name) - names_.begin())];
  }

  /// Drops the values, and keeps the type.
  void clear() {
    valid_.clear();
    numbers_.clear();
    data_.clear();
    for (SampleColumn& child : children_) child.clear();
  }

  [[nodiscard]] Index size() const { return length(valid_); }

  [[nodiscard]] Index bytes() const {
    Index sum = (8 * size()) + length(data_);
    for (const SampleColumn& child : children_) sum += child.bytes();
    return sum;
  }

  [[nodiscard]] std::uint64_t hash() const {
    std::uint64_t state =
        hash_words(static_cast<int>(kind_), hash_bytes(data_), hash_bytes(listed(names_)));
    for (std::size_t i = 0; i < valid_.size(); ++i)
      state = hash_words(state, valid_[i], numbers_[i]);
    for (const SampleColumn& child : children_) state = hash_step(state, child.hash());
    return state;
  }

 private:
  friend class PartWriter;

  void add(Kind kind, Index number) {
    if (kind != kind_) become(kind);
    numbers_.push_back(number);
    valid_.push_back(1);
  }

  void become(Kind kind) {
    constexpr std::array words{"",     "a boolean", "a whole number", "a float",
                               "text", "bytes",     "a list",         "a mapping"};
    if (kind_ != Kind::unknown) {
      fail({"Materialize cannot store ", place_, ", which is ",
            words.at(static_cast<std::size_t>(kind_)), " in one place and ",
            words.at(static_cast<std::size_t>(kind)), " in another; give it one type"});
    }
    kind_ = kind;
  }

  std::string place_;
  Kind kind_ = Kind::unknown;
  std::vector<std::uint8_t> valid_;
  std::vector<Index> numbers_;  // Each value's bits, or where its bytes or items end.
  std::string data_;
  std::vector<std::string> names_;
  std::vector<SampleColumn> children_;
};

}  // namespace ddpstream::detail
// NOLINTEND(misc-no-recursion)
