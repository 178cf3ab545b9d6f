#pragma once

#include <algorithm>
#include <cstring>
#include <limits>
#include <optional>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

#include "ddpstream/table/detail/batch/encoder.hpp"

namespace ddpstream::detail {

inline void require_batch_fits(Index batch, Index rows, Index width) {
  if (batch == 0 || rows * std::max<Index>(width, 1) <= (Index{1} << 31) / batch) return;
  fail({"a batch of ", batch, " windows of ", rows, " x ", width,
        " is beyond the limit of 8 GiB; use a smaller batch or window"});
}

/// The fast case, for a table without masks: each window is one contiguous run of floats.
inline WindowParts<Array> copy_windows(const WindowRefs& windows,
                                       const Normalization& normalization) {
  const Roles none;
  const Roles& roles = windows.firsts.empty() ? none : windows.firsts[0].first->roles();
  const Index batch = length(windows.firsts);
  const Index width = length(roles.numbers);
  const Index targets = roles.labels.empty() ? 0 : windows.targets;
  require_batch_fits(batch, windows.length, width);
  WindowParts<Array> out;
  out.x = Array<float>{{batch, windows.length, width}};
  out.y = Array<float>{{batch, targets}};

  // The moments are repeated for several rows, so that the loop over them is long.
  std::vector<float> centers;
  std::vector<float> factors;
  if (!normalization.features.empty() && batch > 0) {
    const Encoder encoder{roles, normalization};
    for (Index i = 0; i < std::min<Index>(windows.length, 32) * width; ++i) {
      centers.push_back(encoder.number(to_size(i % width)).center);
      factors.push_back(encoder.number(to_size(i % width)).factor);
    }
  }
  const auto rows_of = [&](Index i) {
    const auto [block, first] = windows.firsts[to_size(std::min(i, batch - 1))];
    return block->stored().rows().from(Place::of(first).row);
  };
  // Shuffled windows are cache misses. The L2 cache can wait for many more of them than L1.
  constexpr Index ahead = 16;
  const std::size_t size = to_size(windows.length * width);
  float* x = out.x.data();
  float* y = out.y.data();
  for (Index i = 0; i < batch; ++i, x += size) {
    const Rows later = rows_of(i + ahead);
    prefetch_elements<2>(later.features, static_cast<Index>(size));
    __builtin_prefetch(later.labels + windows.to_target);
    const Rows rows = rows_of(i);
    if (centers.empty()) std::memcpy(x, rows.features, size * sizeof(float));
    for (std::size_t at = 0; at < size && !centers.empty(); at += centers.size()) {
      for (std::size_t k = 0, end = std::min(centers.size(), size - at); k < end; ++k)
        x[at + k] = (rows.features[at + k] - centers[k]) * factors[k];
    }
    for (Index k = 0; k < targets; ++k) *y++ = rows.labels[windows.to_target + k];
  }
  return out;
}

/// Writes windows into the arrays of a batch, normalising and encoding them on the way.
class WindowCollator {
 public:
  /// `CutOnDevice` asks for `unscaled` rows once, and then for each batch's `constants`, which are
  /// the statics and the scales.
  enum class Mode : unsigned char { whole, unscaled, constants };

  /// An empty batch has no columns.
  static WindowParts<Array> collate(const WindowRefs& windows, const Normalization& normalization,
                                    Mode mode) {
    if (!windows.masked)
      return mode == Mode::constants ? WindowParts<Array>{} : copy_windows(windows, normalization);
    if (windows.firsts.empty()) return allocate({}, 0, {});
    WindowCollator collator{windows, normalization, mode};
    std::vector<Located> all(windows.firsts.size());
    std::ranges::transform(windows.firsts, all.begin(), [](const auto& window) {
      const Series series = window.first->series(window.second);
      const Index period = series.period_at(window.second);
      return Located{&window.first->view(), series, period, series.first_from(period)};
    });
    constexpr std::size_t ahead = 4;
    for (std::size_t i = 0; i < all.size(); ++i) {
      if (i + ahead < all.size() && mode != Mode::constants) collator.prefetch(all[i + ahead]);
      collator.add(i, all[i]);
    }
    return std::move(collator.out_);
  }

 private:
  struct Extents {
    Index batch = 0, rows = 0, ahead = 0, targets = 0;
  };

  struct Located {
    const TableView* view = nullptr;
    Series series;
    Index period = 0;  ///< Its first.
    Index row = 0;     ///< The first stored one that is not before that.
  };

  static WindowParts<Array> allocate(const Roles& r, Index calendar, Extents e) {
    const Index b = e.batch;
    const Index labels = length(r.labels);
    const Index widest = std::max({length(r.numbers), length(r.categories) + calendar, labels});
    require_batch_fits(b, e.rows + e.ahead, widest);
    return {.x = Array<float>{{b, e.rows, length(r.numbers)}},
            .cat = Array<Index>{{b, e.rows, length(r.categories) + calendar}},
            .mask = Array<bool>{{b, e.rows}},
            .future_x = Array<float>{{b, e.ahead, length(r.future_numbers)}},
            .future_cat = Array<Index>{{b, e.ahead, length(r.future_categories) + calendar}},
            .future_mask = Array<bool>{{b, e.ahead}},
            .static_x = Array<float>{{b, length(r.static_numbers)}},
            .static_cat = Array<Index>{{b, length(r.static_categories)}},
            .y = Array<float>{{b, e.targets, labels}},
            .y_mask = Array<bool>{{b, e.targets, labels}},
            .weight = Array<float>{{b, e.targets}},
            .center = Array<float>{{b, labels}},
            .scale = Array<float>{{b, labels}}};
  }

  WindowCollator(const WindowRefs& windows, const Normalization& normalization, Mode mode)
      : mode_{mode},
        state_{&windows.firsts[0].first->view().state()},
        roles_{&state_->roles()},
        extents_{.batch = length(windows.firsts),
                 .rows = windows.length,
                 .ahead = windows.to_target + windows.targets - windows.length,
                 .targets = windows.targets},
        encoder_{*roles_, normalization},
        out_{allocate(*roles_, length(state_->calendar.parts()),
                      mode == Mode::constants ? Extents{.batch = extents_.batch} : extents_)},
        rows_{nullptr, to_size(roles_->width()), to_size(extents_.rows + extents_.ahead)} {}

  /// The part of an array for one window, which has `rows` rows of `width` values.
  template <class T>
  static T* part(const Array<T>& array, std::size_t window, Index rows, std::size_t width = 1) {
    return array.data() + (window * to_size(rows) * width);
  }

  [[gnu::always_inline]] void prefetch(const Located& window) const {
    prefetch_elements<2>(window.series.values(window.row),
                         static_cast<Index>(rows_.count * rows_.width));
    prefetch_elements<2>(window.series.rows.labels + window.row, extents_.rows);
  }

  void add(std::size_t i, const Located& window) {
    if (window_ == nullptr || window.view != window_->view) {
      state_ = &window.view->state();
      encoding_ = &window.view->encoding();
    }
    window_ = &window;
    const ScaleBy by = window.view->settings().scale;
    if (mode_ != Mode::constants || by != ScaleBy::nothing) find_rows();
    add_scales(i, by);
    add_statics(i);
    if (mode_ == Mode::constants) return;

    add_future(i);
    const std::size_t labels = roles_->labels.size();
    encoder_.labels(*encoding_, rows_.last(to_size(extents_.targets)),
                    part(out_.y, i, extents_.targets, labels),
                    part(out_.y_mask, i, extents_.targets, labels),
                    part(out_.weight, i, extents_.targets));
    add_past(i);  // Last, since its vector loads would wait for the scales that were just stored.
  }

  /// If the table lacks some of the window's periods, its rows are copied, with NaN for those.
  /// Under `ffill` such a period has the numbers of the row before.
  void find_rows() {
    const auto& [view, series, first, first_row] = *window_;
    const Index last = static_cast<Index>(rows_.count) - 1;
    is_complete_ = first >= 0 && first_row + last < series.size() &&
                   series.period_of(first_row + last) == first + last;
    rows_.values = series.values(first_row);
    states_ = series.rows.labels + first_row;
    if (is_complete_) return;

    constexpr float null = std::numeric_limits<float>::quiet_NaN();
    const bool carries = state_->table().dataset.options().nulls == Nulls::ffill;
    copied_rows_.assign(rows_.count * rows_.width, null);
    copied_states_.assign(rows_.count, null);
    stored_rows_.assign(rows_.count, std::nullopt);
    Index row = first_row;
    for (std::size_t i = 0; i < rows_.count; ++i) {
      float* out = copied_rows_.data() + (i * rows_.width);
      if (row < series.size() && series.period_of(row) == first + static_cast<Index>(i)) {
        std::copy_n(series.values(row), rows_.width, out);
        copied_states_[i] = series.rows.labels[row];
        stored_rows_[i] = row++;
      } else if (carries && row > 0) {
        std::copy_n(series.values(row - 1), roles_->numbers.size(), out);
      }
    }
    rows_.values = copied_rows_.data();
    states_ = copied_states_.data();
  }

  [[nodiscard]] std::optional<Index> stored_row(std::size_t i) const {
    return is_complete_ ? window_->row + static_cast<Index>(i) : stored_rows_[i];
  }

  [[nodiscard]] Moments scale_of(std::size_t label, ScaleBy by) const {
    if (by == ScaleBy::key) {
      const Moments& own =
          encoding_->of_groups[(window_->series.segment.group * roles_->labels.size()) + label];
      if (own.deviation != 0) return own;
    }
    ColumnSums sums;  // With horizon 0, the last input row is a target.
    for (std::size_t i = 0;
         i < std::min(to_size(extents_.rows), rows_.count - to_size(extents_.targets)); ++i)
      add_known({&sums, 1}, rows_.row(i) + roles_->first_label() + label);
    return sums.count > 0 ? center_and_scale(sums) : encoding_->overall[label];
  }

  void add_scales(std::size_t i, ScaleBy by) {
    const std::size_t labels = roles_->labels.size();
    for (std::size_t label = 0; label < labels; ++label) {
      Moments moments;
      if (by != ScaleBy::nothing && roles_->dictionary_of_label[label] == roles_->coded.size()) {
        if (mode_ != Mode::unscaled) moments = scale_of(label, by);
        encoder_.scale(label, moments, mode_ == Mode::unscaled);
      }
      part(out_.center, i, 1, labels)[label] = static_cast<float>(moments.mean);
      part(out_.scale, i, 1, labels)[label] = static_cast<float>(moments.deviation);
    }
  }

  void add_statics(std::size_t i) {
    const float* value = state_->statics_of(window_->series.segment.group);
    const std::size_t numbers = roles_->static_numbers.size();
    for (std::size_t k = 0; k < numbers; ++k)
      part(out_.static_x, i, 1, numbers)[k] = encoder_.number(roles_->numbers.size() + k)(*value++);
    Index* cat = part(out_.static_cat, i, 1, roles_->dictionary_of_static.size());
    for (const std::size_t dictionary : roles_->dictionary_of_static)
      *cat++ = encoding_->code(dictionary)(*value++);
  }

  /// For the window's rows `[first, end)`.
  void add_calendar(std::size_t first, std::size_t end, Index* out, std::size_t step) const {
    const std::size_t parts = state_->calendar.parts().size();
    for (std::size_t i = first; i < end && parts > 0; ++i, out += step) {
      const Index period = window_->period + static_cast<Index>(i);
      if (const auto ticks =
              period < 0 ? std::nullopt : window_->series.ticks_at(period, stored_row(i))) {
        state_->calendar.encode(*ticks, out);
      } else {
        std::fill_n(out, parts, 0);
      }
    }
  }

  void add_past(std::size_t i) {
    const RowSpan rows = rows_.first(to_size(extents_.rows));
    const bool has_null =
        encoder_.numbers(rows, part(out_.x, i, extents_.rows, roles_->numbers.size()));
    const std::size_t step = roles_->categories.size() + state_->calendar.parts().size();
    Index* cat = part(out_.cat, i, extents_.rows, step);
    encoder_.categories(*encoding_, rows, cat, step);
    add_calendar(0, rows.count, cat + roles_->categories.size(), step);
    bool* mask = part(out_.mask, i, extents_.rows);
    std::transform(states_, states_ + rows.count, mask, [](float state) { return !is_nan(state); });
    // A label that is a feature has no null policy, and its 0 must not pass for a value.
    for (std::size_t k = 0; k < roles_->numbers.size() && has_null; ++k) {
      if (roles_->label_of_number[k] == roles_->labels.size()) continue;
      for (std::size_t row = 0; row < rows.count; ++row) mask[row] &= !is_nan(rows.row(row)[k]);
    }
  }

  void add_future(std::size_t i) {
    const RowSpan rows = rows_.last(to_size(extents_.ahead));
    const std::size_t numbers = roles_->future_numbers.size();
    float* x = part(out_.future_x, i, extents_.ahead, numbers);
    for (const std::size_t k : roles_->future_numbers)
      encoder_.number_column(rows, k, k, x++, numbers);
    const std::size_t step = roles_->future_categories.size() + state_->calendar.parts().size();
    Index* cat = part(out_.future_cat, i, extents_.ahead, step);
    for (const std::size_t k : roles_->future_categories)
      Encoder::code_column(rows, roles_->numbers.size() + k,
                           encoding_->code(roles_->dictionary_of_category[k]), cat++, step);
    add_calendar(to_size(extents_.rows), rows_.count, cat, step);
    bool* mask = part(out_.future_mask, i, extents_.ahead);
    for (std::size_t row = to_size(extents_.rows); row < rows_.count; ++row)
      *mask++ = stored_row(row).has_value();
  }

  Mode mode_;
  const TableState* state_;
  const Roles* roles_;
  Extents extents_;
  Encoder encoder_;
  WindowParts<Array> out_;

  // The window that is being written, from its first row to its last target.
  RowSpan rows_;
  const float* states_ = nullptr;
  const Located* window_ = nullptr;
  const Encoding* encoding_ = nullptr;
  bool is_complete_ = false;
  std::vector<float> copied_rows_;
  std::vector<float> copied_states_;
  std::vector<std::optional<Index>> stored_rows_;
};

}  // namespace ddpstream::detail
