#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

#include "ddpstream/core/concepts.hpp"
#include "ddpstream/core/detail/base/shared.hpp"
#include "ddpstream/core/detail/groups/fields.hpp"
#include "ddpstream/core/detail/groups/runs.hpp"
#include "ddpstream/core/error.hpp"
#include "ddpstream/core/window.hpp"

// Grouping the rows of a range.
namespace ddpstream::detail {

/// Whole groups in one vector, each in order of time. It is its own store, of one block.
template <class Row, class F>
class RowBlock {
 public:
  explicit RowBlock(Shared<const F> fields) : fields_{std::move(fields)} {}

  /// Moves a group in. Rows with equal times keep their order.
  void append(std::vector<Row> group, SampleId id) {
    groups_.push_back({.block = 0, .first = length(rows_), .rows = length(group), .id = id});
    // Sorting pointers asks only that rows can be moved.
    std::vector<Row*> order;
    order.reserve(group.size());
    for (Row& row : group) order.push_back(&row);
    if constexpr (F::timed) {
      for (const Row& row : group) require_comparable(fields_->time(row), "time");
      std::stable_sort(order.begin(), order.end(),
                       [this](const Row* a, const Row* b) { return fields_->is_earlier(*a, *b); });
    }
    for (Row* row : order) rows_.push_back(std::move(*row));
  }

  void reserve(Index rows) { rows_.reserve(to_size(rows)); }

  [[nodiscard]] const Row* begin() const { return rows_.data(); }
  [[nodiscard]] auto key(Index row) const { return fields_->key(begin()[row]); }
  [[nodiscard]] auto time(Index row) const { return fields_->time(begin()[row]); }

  /// The same, but an array has not decayed to its address.
  [[nodiscard]] decltype(auto) stored_time(Index row) const
    requires F::timed
  {
    return std::invoke(fields_->time_of, begin()[row]);
  }

  /// Tells a row from the others, whichever rank has gathered its group.
  [[nodiscard]] auto place(Index row) const {
    if constexpr (F::timed) {
      return std::tuple{key(row), durable(stored_time(row))};
    } else {
      const Run& group = std::ranges::upper_bound(groups_, row, {}, &Run::first)[-1];
      return std::tuple{key(row), row - group.first};
    }
  }

  [[nodiscard]] Index blocks() const { return 1; }
  [[nodiscard]] std::span<const Run> groups() const { return groups_; }
  [[nodiscard]] auto load(Index /*block*/) const { return Shared<const RowBlock>{this}; }
  [[nodiscard]] auto metadata(Index block) const { return load(block); }

 private:
  Shared<const F> fields_;
  std::vector<Row> rows_;
  std::vector<Run> groups_;
};

template <class F, class Row>
using KeyOf = decltype(std::declval<const F&>().key(std::declval<const Row&>()));

/// Reads a stream to its end and groups it. Groups come in the order of their first rows.
template <Stream S, class F>
Shared<const RowBlock<Sample<S>, F>> gather(S& rows, Shared<const F> fields) {
  using Row = Sample<S>;
  struct Bucket {
    std::vector<Row> rows;
    SampleId id;
  };
  std::vector<Bucket> buckets;
  std::map<KeyOf<F, Row>, std::size_t> numbers;
  auto latest = numbers.end();
  Index total = 0;
  for (; auto row = rows.next(); ++total) {
    auto key = fields->key(*row);
    require_comparable(key, "key");
    if (latest == numbers.end() || !(latest->first == key)) {
      latest = numbers.try_emplace(std::move(key), buckets.size()).first;
      if (latest->second == buckets.size()) buckets.push_back({.rows = {}, .id = rows.id()});
    }
    buckets[latest->second].rows.push_back(std::move(*row));
  }
  auto block = share<RowBlock<Row, F>>(std::move(fields));
  block->reserve(total);
  for (Bucket& bucket : buckets) block->append(std::move(bucket.rows), bucket.id);
  return block.as_const();
}

/// The groups of one shard of a stream, gathered when the first is asked for.
template <Stream S, class F>
class GatheredStream {
  using Block = RowBlock<Sample<S>, F>;

 public:
  GatheredStream(S upstream, Shared<const F> fields)
      : upstream_{std::move(upstream)}, fields_{std::move(fields)} {}

  std::optional<Group<Block>> next() {
    if (!block_) block_ = gather(upstream_, fields_);
    if (count_ == block_->groups().size()) return std::nullopt;
    return CutGroups{}(block_, block_->groups()[count_++], 0);
  }

  [[nodiscard]] SampleId id() const { return block_->groups()[count_ - 1].id; }

 private:
  S upstream_;
  Shared<const F> fields_;
  Shared<const Block> block_;
  std::size_t count_ = 0;
};

/// The runs of equal keys in a stream. It holds one group's rows, and the keys that it has seen.
template <Stream S, class F>
class AdjacentStream {
  using Row = Sample<S>;
  using Block = RowBlock<Row, F>;

 public:
  AdjacentStream(S upstream, Shared<const F> fields)
      : upstream_{std::move(upstream)}, fields_{std::move(fields)} {}

  std::optional<Group<Block>> next() {
    if (count_ == 0) pull();
    if (!ahead_) return std::nullopt;

    id_ = upstream_.id();
    auto key = fields_->key(*ahead_);
    require_comparable(key, "key");
    const auto [entry, is_new] = seen_.try_emplace(std::move(key), count_ - 1);
    if (!is_new) {
      fail({"GroupBy: the key of row ", entry->second, " comes back in row ", count_ - 1,
            ", after other keys; sort the rows by key, or leave out adjacent"});
    }
    std::vector<Row> rows;
    for (; ahead_ && fields_->key(*ahead_) == entry->first; pull()) {
      rows.push_back(std::move(*ahead_));
    }
    const auto block = share<Block>(fields_);
    block->reserve(length(rows));
    block->append(std::move(rows), id_);
    return Group<Block>{block.as_const(), 0, block->groups().front().rows};
  }

  [[nodiscard]] SampleId id() const { return id_; }

 private:
  void pull() {
    ahead_.reset();
    if (auto row = upstream_.next()) ahead_.emplace(std::move(*row));
    ++count_;
  }

  S upstream_;
  Shared<const F> fields_;
  std::optional<Row> ahead_;
  std::map<KeyOf<F, Row>, Index> seen_;  // The first row of each key.
  Index count_ = 0;
  SampleId id_ = 0;
};

}  // namespace ddpstream::detail
