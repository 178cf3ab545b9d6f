#pragma once

#include <concepts>
#include <optional>
#include <utility>

#include "ddpstream/core/detail/base/shared.hpp"
#include "ddpstream/core/detail/groups/series.hpp"
#include "ddpstream/core/detail/groups/windowing.hpp"
#include "ddpstream/core/stage.hpp"
#include "ddpstream/core/stages/group_by.hpp"
#include "ddpstream/core/window.hpp"

namespace ddpstream {

/// Gives every `Window` of consecutive rows: `SlidingWindow<14>{}`, or `SlidingWindow<>{n}`.
///
/// Window `i` is rows `[i, i + length)`, and its label is in row `i + length - 1 + horizon`. After
/// `GroupBy` no window crosses a group, and a group that is too short gives none. Without it the
/// source is one series. Rows that give no window at all are an error.
template <Index Length = 0, class Gap = detail::NoGap>
class SlidingWindow : public Stage {
  static_assert(Length >= 0, "ddpstream: the window length must be at least 1.");

 public:
  SlidingWindow()
    requires(Length > 0)
      : shape_{.length = Length} {}

  explicit SlidingWindow(std::integral auto length)
    requires(Length == 0)
      : shape_{.length = detail::at_least(1, "the window length", length)} {}

  /// The rows from one window's start to the next one's. The default is 1.
  [[nodiscard]] SlidingWindow stride(std::integral auto rows) const {
    return with(&detail::WindowShape::stride, detail::at_least(1, "the stride", rows));
  }

  /// The rows from a window's last to its first target. The default, 1, is the next row.
  [[nodiscard]] SlidingWindow horizon(std::integral auto rows) const {
    return with(&detail::WindowShape::horizon, detail::at_least(0, "the horizon", rows));
  }

  /// How many consecutive target rows a window has. The default is 1.
  [[nodiscard]] SlidingWindow targets(std::integral auto rows) const {
    return with(&detail::WindowShape::targets, detail::at_least(1, "the number of targets", rows));
  }

  /// Only the window that ends each group. With `horizon(0)` it is the one to predict from.
  [[nodiscard]] SlidingWindow latest(bool only = true) const {
    SlidingWindow copy = *this;
    copy.shape_.latest = only;
    return copy;
  }

  /// Also gives the windows at the start of a group that have only `rows` or more, padded on the
  /// left. It needs a table with `Columns`.
  [[nodiscard]] SlidingWindow min_length(std::integral auto rows) const {
    const Index least = detail::at_least(0, "the minimum length", rows);
    if (least <= shape_.length) return with(&detail::WindowShape::min_length, least);
    detail::fail(
        {"the minimum length must be at most the window's ", shape_.length, ", not ", least});
  }

  /// Only the window that ends at each group's last label, so that its targets are still unknown.
  /// It needs a table with `Columns`.
  [[nodiscard]] SlidingWindow forecast(bool only = true) const {
    SlidingWindow copy = *this;
    copy.shape_.forecast = only;
    return copy;
  }

  /// Splits a group wherever two neighbouring times differ by more than `span`, so that neither a
  /// window nor its targets reach across.
  template <class Span>
  [[nodiscard]] SlidingWindow<Length, Span> max_gap(Span span) const {
    return max_gap(std::optional{span});
  }

  /// The same, for a setting that may be absent.
  template <class Span>
  [[nodiscard]] SlidingWindow<Length, Span> max_gap(std::optional<Span> span) const {
    if (span && !(Span{} < *span || Span{} == *span)) {
      detail::fail(
          {"max_gap cannot be negative; give the longest step in time that a window may span"});
    }
    return {shape_, span};
  }

  static constexpr detail::Transition transition(detail::Facts p) {
    using enum detail::Rule;
    return {.rules = detail::Rules{on_samples, whole_windows, rows_in_order, table_is_grouped}
                         .with(columns_come_first, p.groups)
                         .with(gaps_need_times, !std::same_as<Gap, detail::NoGap>),
            .input = p.groups && !p.runs ? detail::Input::stream : detail::Input::any,
            .cached = p.groups && p.runs};
  }

  void configure(detail::Facts p, detail::Plan& /*plan*/) {
    if (!(p.groups && p.columns) && (shape_.min_length >= 0 || shape_.forecast)) {
      detail::fail(
          {"min_length and forecast need the groups of a table with roles; give its source "
           "labels"});
    }
    if (shape_.length > max_length) {
      detail::fail({"a window may have at most ", max_length, " rows, not ", shape_.length});
    }
    all_groups_ = !detail::is_sharded(p.marks);
  }

  template <class P>
  auto attach(const P& pipeline) && {
    if (!detail::facts_of<P>.groups) stages_ahead_ = detail::share<const P>(pipeline).owner;
    return detail::then<transition(detail::facts_of<P>)>(pipeline, *this);
  }

  template <Indexed S>
  auto open(S upstream, const Context& /*context*/) const {
    if constexpr (detail::is_group<Sample<S>>) {
      return windows_of(upstream, shape_, max_gap_);  // A table has an overload.
    } else {
      auto series =
          detail::share<const detail::IndexedSeries<S>>(std::move(upstream), stages_ahead_);
      return detail::windows_of(detail::groups_of(std::move(series)), shape_,
                                std::optional<detail::NoGap>{});
    }
  }

  template <Stream S>
  auto open(S upstream, const Context& /*context*/) const {
    if constexpr (detail::is_group<Sample<S>>) {
      return detail::WindowStream<S, Gap>{std::move(upstream), shape_, max_gap_, all_groups_};
    } else {
      return detail::SeriesStream<S>{std::move(upstream), shape_};
    }
  }

  [[nodiscard]] detail::Description describe() const {
    return {.stages = {shape_.describe()},
            .windows = detail::join({" in windows of ", shape_.length, ", horizon ", shape_.horizon,
                                     ", targets ", shape_.targets})};
  }

 private:
  template <Index, class>
  friend class SlidingWindow;

  static constexpr Index max_length = Index{1} << 24;

  SlidingWindow(const detail::WindowShape& shape, std::optional<Gap> max_gap)
      : shape_{shape}, max_gap_{std::move(max_gap)} {}

  [[nodiscard]] SlidingWindow with(Index detail::WindowShape::* field, Index value) const {
    SlidingWindow copy = *this;
    copy.shape_.*field = value;
    return copy;
  }

  detail::WindowShape shape_;
  std::optional<Gap> max_gap_;
  bool all_groups_ = true;
  detail::Owner stages_ahead_;
};

template <class P, Index Length, class Gap>
inline constexpr bool detail::dangles<P, SlidingWindow<Length, Gap>> = detail::CannotBeHeld<P>;

}  // namespace ddpstream
