#pragma once

#include <concepts>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "ddpstream/core/concepts.hpp"
#include "ddpstream/core/detail/base/hash.hpp"
#include "ddpstream/core/detail/base/row_iterator.hpp"
#include "ddpstream/core/detail/base/shared.hpp"
#include "ddpstream/core/detail/groups/runs.hpp"
#include "ddpstream/core/window.hpp"

// Windows over rows that were not grouped: the whole source is one series.
namespace ddpstream::detail {

/// It has the counts for whoever only wanted a summary.
struct NoWindows : Error {
  NoWindows(const std::string& message, const WindowCounts& found)
      : Error{message}, counts{found} {}
  WindowCounts counts;
};

[[noreturn]] inline void fail_no_windows(const WindowShape& shape, Index longest,
                                         const WindowCounts& counts = {}) {
  const Index targets = shape.forecast ? 0 : shape.horizon + shape.targets - 1;
  std::string text =
      join({"there are no windows: a window of ", shape.length, " rows with horizon ",
            shape.horizon, " needs ", shape.least_length() + targets,
            shape.forecast ? " rows up to the last label" : " consecutive rows",
            ", and the longest series has ", longest, counts.gaps > 0 ? " between gaps" : ""});
  if (longest >= shape.least_length() + targets) text = "there are no windows";
  const auto add = [&text](Index count, const char* rule) {
    if (count > 0) text += join({". ", rule, count});
  };
  add(counts.short_groups, "Groups that need a shorter window, or min_length: ");
  add(counts.lost_to_gaps, "Windows that are lost unless you allow a larger gap: ");
  add(counts.unlabelled, "Windows that lack a label: ");
  throw NoWindows{counts.short_groups + counts.lost_to_gaps + counts.unlabelled > 0
                      ? text
                      : text + "; use a shorter window",
                  counts};
}

/// The rows that some windows have read, where the reader lends them from memory of its own.
template <Indexed S>
class KeptRows {
 public:
  explicit KeptRows(const S& sequence) : read_{sequence.reader()} {}

  [[nodiscard]] const Sample<S>& row(Index i) const {
    const std::scoped_lock lock{mutex_};
    if constexpr (std::copy_constructible<Sample<S>>) {  // The reader may reuse its memory.
      const auto kept = copies_.find(i);
      return (kept != copies_.end() ? kept : copies_.emplace(i, read_(i)).first)->second;
    } else {
      return read_(i);
    }
  }
  [[nodiscard]] auto begin() const { return RowIterator<KeptRows>{this, 0}; }
  [[nodiscard]] Index place(Index row) const { return row; }

 private:
  mutable std::mutex mutex_;
  mutable ReaderOf<S> read_;
  mutable std::map<Index, Sample<S>> copies_;
};

/// An indexed sequence as a store of one group. A row is read again by every window that holds it.
template <Indexed S>
class IndexedSeries {
 public:
  /// `stages` keeps alive what the sequence refers to, since a window may outlive its pipeline.
  IndexedSeries(S sequence, Owner stages)
      : stages_{std::move(stages)},
        sequence_{std::move(sequence)},
        whole_{.rows = size_of(sequence_)} {}

  [[nodiscard]] decltype(auto) row(Index i) const { return sequence_.reader()(i); }
  [[nodiscard]] auto begin() const { return RowIterator<IndexedSeries>{this, 0}; }
  [[nodiscard]] Index place(Index row) const { return row; }

  [[nodiscard]] Index blocks() const { return 1; }
  [[nodiscard]] std::span<const Run> groups() const { return {&whole_, 1}; }
  [[nodiscard]] auto metadata(Index /*block*/) const { return Shared<const IndexedSeries>{this}; }

  [[nodiscard]] auto load(Index block) const {
    // A reader with nothing to destroy cannot hold a row that has.
    constexpr bool holds_no_row = std::is_trivially_destructible_v<ReaderOf<S>> &&
                                  !std::is_trivially_destructible_v<Sample<S>>;
    if constexpr (std::is_reference_v<decltype(row(0))> && !LendsFromSource<ReaderOf<S>> &&
                  !holds_no_row) {
      return share<const KeptRows<S>>(sequence_);
    } else {
      return metadata(block);
    }
  }

 private:
  Owner stages_;
  S sequence_;
  Run whole_;
};

/// A stretch of a streamed series. Its windows are in use while later rows are added, so it has a
/// fixed capacity. The next stretch copies the overlap, or shares it if rows cannot be copied.
template <class Row>
class SeriesBuffer {
 public:
  SeriesBuffer(Index base, Index capacity) : base_{base}, slots_(to_size(capacity)) {}

  void put(Index slot, Row row) {
    if constexpr (copies) {
      slots_[to_size(slot)].emplace(std::move(row));
    } else {
      slots_[to_size(slot)] = share<const Row>(std::move(row));
    }
  }

  void copy(Index slot, const SeriesBuffer& other, Index from) {
    if constexpr (copies) {
      put(slot, other.row(from));
    } else {
      slots_[to_size(slot)] = other.slots_[to_size(from)];
    }
  }

  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): windows cover filled slots only
  [[nodiscard]] const Row& row(Index i) const { return *slots_[to_size(i)]; }
  [[nodiscard]] auto begin() const { return RowIterator<SeriesBuffer>{this, 0}; }
  [[nodiscard]] Index place(Index row) const { return base_ + row; }

 private:
  static constexpr bool copies = std::copy_constructible<Row>;

  Index base_;  // The row of the series in the first slot.
  std::vector<std::conditional_t<copies, std::optional<Row>, Shared<const Row>>> slots_;
};

/// The windows of a stream of rows, in memory that does not grow with it.
template <Stream S>
class SeriesStream {
  using Block = SeriesBuffer<Sample<S>>;

 public:
  SeriesStream(S upstream, const WindowShape& shape)
      : upstream_{std::move(upstream)}, shape_{shape}, capacity_{(2 * shape.reach()) + 256} {
    if (shape.latest) fail({"a stream has no latest window until it ends; put GroupBy ahead"});
  }

  std::optional<Window<Block>> next() {
    for (start_ += rows_ > 0 ? shape_.stride : 0; rows_ < start_ + shape_.reach(); ++rows_) {
      auto row = upstream_.next();
      if (!row && start_ == 0 && rows_ > 0) fail_no_windows(shape_, rows_);
      if (!row) return std::nullopt;
      if (rows_ < start_) continue;  // A stride longer than a window skips rows.
      if (!block_ || rows_ - base_ >= capacity_) begin_stretch();
      block_->put(rows_ - base_, std::move(*row));
    }
    return Window<Block>{block_.as_const(), start_ - base_, shape_};
  }

  [[nodiscard]] SampleId id() const { return hash_words(0) + static_cast<SampleId>(start_); }

 private:
  void begin_stretch() {
    auto block = share<Block>(start_, capacity_);
    for (Index row = start_; row < rows_; ++row) {
      block->copy(row - start_, *block_, row - base_);
    }
    block_ = std::move(block);
    base_ = start_;
  }

  S upstream_;
  WindowShape shape_;
  Index capacity_;
  Shared<Block> block_;
  Index rows_ = 0;   // Rows read so far.
  Index start_ = 0;  // The first row of the latest window.
  Index base_ = 0;   // The row in the block's first slot.
};

}  // namespace ddpstream::detail
