#pragma once

#include <cstdint>
#include <ranges>
#include <string>
#include <string_view>
#include <utility>

#include "ddpstream/core/detail/base/hash.hpp"
#include "ddpstream/core/detail/base/shared.hpp"
#include "ddpstream/core/error.hpp"
#include "ddpstream/core/index.hpp"

// The samples that GroupBy and SlidingWindow make. Each is a view of consecutive rows in a block
// and shares ownership of it, so it is cheap to copy and stays valid for as long as it is kept.
namespace ddpstream {

/// All the rows with one key, in order of time.
template <class Block>
class Group : public std::ranges::view_interface<Group<Block>> {
 public:
  Group(detail::Shared<const Block> block, Index first, Index rows)
      : block_{std::move(block)}, first_{first}, rows_{rows} {}

  [[nodiscard]] auto begin() const { return block_->begin() + first_; }
  [[nodiscard]] auto end() const { return begin() + rows_; }

  [[nodiscard]] auto key() const { return block_->key(first_); }

  /// The time of one of its rows, counted from 0.
  [[nodiscard]] auto time(Index row) const { return block_->time(first_ + row); }

  // Where the rows lie, for code that copies them in bulk.
  [[nodiscard]] const detail::Shared<const Block>& block() const { return block_; }
  [[nodiscard]] Index first() const { return first_; }

 private:
  detail::Shared<const Block> block_;
  Index first_;
  Index rows_;
};

namespace detail {

struct CutWindows;

struct WindowShape {
  Index length = 1;
  Index stride = 1;
  Index horizon = 1;
  Index targets = 1;
  bool latest = false;
  Index min_length = -1;  ///< Unless it is negative, shorter histories are padded.
  bool forecast = false;

  [[nodiscard]] std::string describe() const {
    return join({"SlidingWindow ", length, " stride ", stride, " horizon ", horizon, " targets ",
                 targets, min_length >= 0 ? join({" min_length ", min_length}) : "",
                 forecast ? " forecast" : ""});
  }

  /// The input rows that a window must have. With horizon 0 one of them is its target.
  [[nodiscard]] Index least_length() const {
    if (min_length < 0) return length;
    return min_length == 0 && horizon == 0 ? 1 : min_length;
  }

  [[nodiscard]] std::uint64_t hash() const {
    return hash_words(length, stride, horizon, targets, latest, min_length, forecast);
  }

  /// The rows that one window takes, from its first to its last target.
  [[nodiscard]] Index reach() const { return length + horizon + targets - 1; }

  /// The rows at the start of a series that no window needs.
  [[nodiscard]] Index skipped(Index rows) const {
    return latest && rows > reach() ? rows - reach() : 0;
  }

  [[nodiscard]] Index windows_in(Index rows) const {
    return rows < reach() ? 0 : ((rows - reach()) / stride) + 1;
  }
};

}  // namespace detail

/// A window's input rows, as a range, and the target rows that hold its label.
template <class Block>
class Window : public std::ranges::view_interface<Window<Block>> {
 public:
  Window(detail::Shared<const Block> block, Index first, const detail::WindowShape& shape)
      : block_{std::move(block)},
        first_{first},
        length_{shape.length},
        to_target_{shape.length - 1 + shape.horizon},
        targets_{shape.targets} {}

  [[nodiscard]] auto begin() const { return block_->begin() + first_; }
  [[nodiscard]] auto end() const { return begin() + length_; }

  /// The first target row.
  [[nodiscard]] decltype(auto) target() const { return *(begin() + to_target_); }

  [[nodiscard]] auto targets() const {
    const auto first = begin() + to_target_;
    return std::ranges::subrange{first, first + targets_};
  }

  [[nodiscard]] auto key() const { return block_->key(first_); }

  /// The time of the last input row.
  [[nodiscard]] auto time() const { return block_->time(first_ + length_ - 1); }

  /// The same for a table, or nullopt if that row has no time, as in the padding before a group.
  [[nodiscard]] auto known_time() const { return block_->known_time(first_ + length_ - 1); }

  /// The time of one of the target rows, likewise.
  [[nodiscard]] auto known_target_time(Index target) const {
    return block_->known_time(first_target() + target);
  }

  /// The time of the last target row: when the whole label is known.
  [[nodiscard]] auto target_time() const { return block_->time(last_target()); }

  /// The last input row's value in one of a table's `columns`.
  [[nodiscard]] auto column(std::string_view name) const {
    return block_->column(first_ + length_ - 1, name);
  }

  // Where the rows lie, for code that copies them in bulk.
  [[nodiscard]] const detail::Shared<const Block>& block() const { return block_; }
  [[nodiscard]] Index first() const { return first_; }
  [[nodiscard]] Index first_target() const { return first_ + to_target_; }
  [[nodiscard]] Index last_target() const { return first_target() + targets_ - 1; }

 private:
  friend detail::CutWindows;

  detail::Shared<const Block> block_;
  Index first_;
  Index length_;
  Index to_target_;
  Index targets_;
};

namespace detail {

template <class T>
inline constexpr bool is_group = false;

template <class Block>
inline constexpr bool is_group<Group<Block>> = true;

template <class T>
inline constexpr bool is_window = false;

template <class Block>
inline constexpr bool is_window<Window<Block>> = true;

}  // namespace detail
}  // namespace ddpstream
