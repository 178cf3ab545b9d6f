#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "ddpstream/table/detail/batch/table_state.hpp"

namespace ddpstream::detail {

/// Refuses windows that would hold their own label.
inline void check_shape(const Roles& roles, const WindowShape& shape) {
  if (shape.reach() > Place::most_rows)
    fail({"a window and its targets may span at most ", Place::most_rows, " rows"});
  if (shape.horizon > 0) return;
  if (shape.forecast) fail({"a forecast needs a horizon of at least 1"});
  for (const std::string& label : roles.labels) {
    if (!TableSpec::has(roles.numbers, label) && !TableSpec::has(roles.categories, label)) continue;
    fail({"with horizon 0 the label \"", label,
          "\" is in its own window; take it out of the features, or to predict give the table no "
          "label"});
  }
}

/// Finds a table's windows, in time that grows only with its stored rows. A group is one `Segment`,
/// or several if it has gaps. A segment's periods are its rows and, with `every`, the missing ones
/// between them. Here a window is identified by its `end`: the period of its last input row.
class WindowIndexer {
 public:
  WindowIndexer(const TableView& view, const WindowShape& shape,
                const std::optional<TimeSpan>& max_gap, std::size_t groups)
      : view_{&view}, state_{&view.state()}, cut_{shape}, max_gap_{max_gap}, index_{groups} {
    const Roles& roles = state_->roles();
    const IndexedTable& table = state_->table();
    check_shape(roles, shape);
    if (max_gap && !table.dataset.has_time()) RowAsSample::fail_no_time();
    // Without masks, the index has counted the null labels. If there are none, no row need be read.
    may_lack_labels_ =
        !roles.labels.empty() && (roles.masked || table.index.counts.nulls.back() > 0);
  }

  WindowIndex index(std::span<const Run> groups, std::optional<std::string> cache_key) && {
    const bool reads_rows = may_lack_labels_ || splits_groups() || cut_.shape.forecast;
    if (reads_rows) state_->rows.require_budget(1);
    const auto pass = [&] {
      for (Index loaded = -1; const Run& group : groups) {
        if (reads_rows && loaded != group.block)
          block_ = state_->rows.load_metadata(loaded = group.block);
        add(group, view_->segment(Place::of(group.first).segment, group.block));
      }
    };
    if (cache_key)
      *cache_key += join({" ", cut_.shape.hash(), " ", max_gap_ ? max_gap_->stable_hash() : 0});
    if (!reads_rows && groups.size() < RunIndex::worth_caching) cache_key.reset();
    index_.fill(*view_, cache_key, pass, segments_, cut_.counts, windows_, longest_);
    if (windows_ == 0 && !groups.empty()) fail_no_windows(cut_.shape, longest_, cut_.counts);
    TableView::Settings settings = view_->settings();
    if (splits_groups()) settings.segments = share<const Mappable<Segment>>(std::move(segments_));
    return {std::move(settings), std::move(index_), cut_};
  }

 private:
  static constexpr double most_missing = 1e6;

  /// Whether segments must be stored. Otherwise each group is one, with a period for each row.
  [[nodiscard]] bool splits_groups() const { return max_gap_ || state_->every; }

  /// The periods that some consecutive rows of a group span.
  [[nodiscard]] std::uint32_t count_periods(const Segment& rows) const {
    if (!state_->every) return rows.rows;
    const StoredBlock& block = *block_;
    const std::int64_t* times = block.rows().times + rows.first;
    double last = 0;
    for (Index row = 1; std::cmp_less(row, rows.rows); ++row) {
      const double exact = state_->every->between(times[0], times[row]);
      const double period = std::floor(exact + 0.5);
      const auto refuse = [&](const char* what, const char* advice) {
        fail({state_->table().dataset.location(), ": the key ",
              quote(state_->table().index.keys.decoded(rows.group).to_string()), " has rows at ",
              block.time(rows.first + row - 1).to_string(), " and ",
              block.time(rows.first + row).to_string(), ", which are ", what, " of ",
              state_->columns().every, "; ", advice});
      };
      if (period - last > most_missing || period >= Place::most_rows)
        refuse("too many periods apart for a step",
               "fix or filter a stray time, or give a largest gap");
      if (period == last)
        refuse("in one period", "give a shorter period, or choose a policy for repeats");
      if (std::abs(exact - period) > 0.25)
        refuse("out of step with periods", "give a shorter period, or round the times");
      last = period;
    }
    return static_cast<std::uint32_t>(last) + 1;
  }

  /// The first and the last end that so many periods allow. The first is in step with the stride.
  [[nodiscard]] std::pair<Index, Index> ends_within(Index periods) const {
    const WindowShape& shape = cut_.shape;
    const Index last = periods - shape.horizon - shape.targets;
    const Index early = (shape.length - shape.least_length()) / shape.stride * shape.stride;
    if (!shape.latest) return {shape.length - 1 - early, last};
    return {std::max(last, shape.least_length() - 1), last};
  }

  [[nodiscard]] Index windows_within(Index periods) const {
    const auto [first, last] = ends_within(periods);
    return pieces_in(last - first + 1, cut_.shape.stride);
  }

  /// The row of a group after which a forecast begins. It is -1 for a group with no past.
  [[nodiscard]] Index origin_of(const Series& group) const {
    const Roles& roles = state_->roles();
    const auto last = [&](float state) {
      Index row = Index{group.segment.rows} - 1;
      while (row >= 0 && group.rows.labels[row] != state) --row;
      return row;
    };
    const bool shows_its_past = roles.has_past || roles.labels.empty();
    const Index labelled = last(Roles::labelled);
    return labelled < 0 && shows_its_past ? last(Roles::observed) : labelled;
  }

  void add(const Run& group, const Segment& whole) {
    const WindowShape& shape = cut_.shape;
    const Index end = whole.first + whole.rows;
    const Index origin =
        shape.forecast ? origin_of(state_->series(*block_, whole)) : whole.rows - 1;
    Index periods = 0;  // Of the segments so far.
    Index possible = 0;
    for (Segment part = whole; std::cmp_less(part.first, end); part.first += part.rows) {
      const Run rest{.first = whole.first, .rows = whole.rows};
      if (max_gap_)
        part.rows =
            static_cast<std::uint32_t>(unbroken_run(rest, part.first, *block_, max_gap_).rows);
      part.periods = count_periods(part);
      cut_.counts.gaps += part.first > whole.first ? 1 : 0;
      longest_ = std::max<Index>(longest_, part.periods);
      run_ = {.block = group.block,
              .first = Place{splits_groups() ? length(segments_) : part.group, part.first}.packed(),
              .id = hash_words(group.id) + static_cast<SampleId>(periods)};
      periods += part.periods;
      if (splits_groups()) segments_.own().push_back(part);

      const Index row = whole.first + std::max<Index>(origin, 0) - part.first;
      const bool has_origin = row >= 0 && std::cmp_less(row, part.rows);
      if (shape.forecast && has_origin) {
        const Index last = origin < 0 ? -1 : state_->series(*block_, part).period_of(row);
        possible = last + 1 >= shape.least_length() ? 1 : 0;
        add_windows(last, possible);
      } else if (!shape.forecast && (has_origin || !shape.latest)) {
        possible += add_labelled(part);
      }
    }
    const Index unbroken = shape.forecast ? possible : windows_within(periods);
    cut_.counts.short_groups += unbroken == 0 ? 1 : 0;
    cut_.counts.lost_to_gaps += std::max<Index>(unbroken - possible, 0);
  }

  /// Adds a segment's windows that can be trained on, and returns the number of all its windows.
  /// With masks one known target is enough. Without them, all must be known.
  Index add_labelled(const Segment& segment) {
    const WindowShape& shape = cut_.shape;
    const Index first = ends_within(segment.periods).first;
    const Index all = windows_within(segment.periods);
    const Index before = windows_;
    Index from = 0;  // The windows `[from, to)` are still to be added.
    Index to = may_lack_labels_ && state_->roles().masked ? 0 : all;
    const Series series = may_lack_labels_ ? state_->series(*block_, segment) : Series{};
    for (Index row = 0; row < series.size(); ++row) {
      const bool masked = state_->roles().masked;
      if (masked ? series.rows.labels[row] != Roles::labelled : !is_nan(series.rows.labels[row]))
        continue;
      // The windows `[earliest, end)` have this row as a target.
      const Index offset = series.period_of(row) - shape.horizon - first;
      const Index earliest = std::min(pieces_in(offset - shape.targets + 1, shape.stride), all);
      const Index end = std::min(pieces_in(offset + 1, shape.stride), all);
      if (!masked) {
        add_windows(first + (from * shape.stride), std::max<Index>(earliest - from, 0));
        from = end;
        continue;
      }
      if (earliest > to) {
        add_windows(first + (from * shape.stride), to - from);
        from = earliest;
      }
      to = std::max(end, from);
    }
    add_windows(first + (from * shape.stride), to - from);
    cut_.counts.unlabelled += all - (windows_ - before);
    return all;
  }

  void add_windows(Index end, Index count) {
    const Index first = end - cut_.shape.length + 1;
    index_.add({.block = run_.block,
                .first = run_.first + first,
                .id = run_.id + static_cast<SampleId>(first)},
               count);
    windows_ += count;
  }

  const TableView* view_;
  const TableState* state_;
  CutWindows cut_;
  std::optional<TimeSpan> max_gap_;
  bool may_lack_labels_;
  Shared<const StoredBlock>
      block_;  // The times and labels of the current block, if they are needed.
  RunIndex index_;
  Mappable<Segment> segments_;
  Run run_;  // The first period of the latest segment.
  Index windows_ = 0;
  Index longest_ = 0;
};

}  // namespace ddpstream::detail
