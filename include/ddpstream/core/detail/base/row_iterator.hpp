#pragma once

#include <compare>
#include <cstddef>
#include <iterator>
#include <type_traits>
#include <utility>

#include "ddpstream/core/index.hpp"

namespace ddpstream::detail {

/// Walks a block whose rows are made by `block.row(i)`. A transformed `views::iota` would do, but
/// containers and the older algorithms do not accept its iterators.
template <class Block>
class RowIterator {
 public:
  using reference = decltype(std::declval<const Block&>().row(Index{}));
  using value_type = std::remove_cvref_t<reference>;
  using difference_type = Index;
  using iterator_category = std::random_access_iterator_tag;

  RowIterator() = default;
  RowIterator(const Block* block, Index row) : block_{block}, row_{row} {}

  reference operator*() const { return block_->row(row_); }
  reference operator[](Index n) const { return block_->row(row_ + n); }

  RowIterator& operator+=(Index n) {
    row_ += n;
    return *this;
  }
  RowIterator& operator-=(Index n) { return *this += -n; }
  RowIterator& operator++() { return *this += 1; }
  RowIterator& operator--() { return *this -= 1; }
  RowIterator operator++(int) { return {block_, row_++}; }
  RowIterator operator--(int) { return {block_, row_--}; }

  friend RowIterator operator+(RowIterator at, Index n) { return at += n; }
  friend RowIterator operator+(Index n, RowIterator at) { return at += n; }
  friend RowIterator operator-(RowIterator at, Index n) { return at -= n; }
  friend Index operator-(RowIterator a, RowIterator b) { return a.row_ - b.row_; }
  friend auto operator<=>(const RowIterator&, const RowIterator&) = default;

 private:
  const Block* block_ = nullptr;
  Index row_ = 0;
};

}  // namespace ddpstream::detail
