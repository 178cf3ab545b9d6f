#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "ddpstream/core/detail/base/by_value.hpp"
#include "ddpstream/core/detail/base/hash.hpp"
#include "ddpstream/core/detail/base/parse.hpp"
#include "ddpstream/core/detail/base/progress_meter.hpp"
#include "ddpstream/core/detail/base/shared.hpp"
#include "ddpstream/core/detail/groups/runs.hpp"
#include "ddpstream/core/detail/order/selection.hpp"
#include "ddpstream/core/pass_through.hpp"
#include "ddpstream/core/stage.hpp"
#include "ddpstream/core/stages/filter.hpp"
#include "ddpstream/core/window.hpp"

// Splits into training and validation data. No sample and no label is on both sides, at any world
// size and in any epoch. An indexed pipeline stays indexed.
namespace ddpstream {
namespace detail {

/// The samples of an indexed sequence that pass a test. Finding them reads every sample.
template <Indexed S>
class SelectedSequence : public PassThrough<SelectedSequence<S>, S> {
 public:
  SelectedSequence(S upstream, const auto& keeps)
      : SelectedSequence::PassThrough{std::move(upstream)} {
    const S& all = this->upstream();
    const auto& edges = all.edges();
    std::optional<ReaderOf<S>> read;
    ProgressMeter meter{"reading the samples to split them", size_of(all)};
    kept_ = share<const Selection>(Selection::bits_of(size_of(all), [&](Index i) {
      meter.advance_to(i);
      // A reader keeps every block that it touches, and after a Shuffle no edge says when to drop
      // one.
      if (i % 256 == 0 || std::ranges::binary_search(edges, i)) read.emplace(all.reader());
      return keeps((*read)(i));
    }));
    for (const Index edge : edges) edges_.push_back(kept_->count_before(edge));
  }

  [[nodiscard]] std::span<const Index> edges() const { return edges_; }
  [[nodiscard]] Index source(Index i) const { return (*kept_)[i]; }

 private:
  Shared<const Selection> kept_;
  std::vector<Index> edges_;
};

/// The projection of a split that was given none: the sample's own key or label time.
struct OwnField {};

/// That of a split of a table's plain rows, which the table reads from a column.
struct ByColumn : OwnField {
  // NOLINTBEGIN(google-explicit-constructor): so that a split takes a name as it is
  ByColumn(std::string column) : name{std::move(column)} {}
  ByColumn(const char* column) : name{column} {}
  // NOLINTEND(google-explicit-constructor)

  std::string name;
};

template <class Field>
std::string column_of([[maybe_unused]] const Field& field) {
  if constexpr (std::same_as<Field, ByColumn>) return field.name;
  return "";
}

/// The end of a split's description.
inline std::string by_text(const std::string& column) {
  return column.empty() ? "" : " by " + column;
}

/// One side of a split, as a stage.
template <class Split>
class Side : public Stage {
 public:
  static constexpr bool own_field = Split::own_field;
  static constexpr bool by_key = Split::by_key;

  Side(Split split, bool validation) : split_{std::move(split)}, validation_{validation} {}

  [[nodiscard]] bool keeps(const auto& sample) const {
    return split_.holds_out(sample) == validation_ && !(validation_ && straddles(sample));
  }

  /// Empty unless the split was given one.
  [[nodiscard]] std::string column() const { return split_.column(); }

  static constexpr Transition transition(Facts p) {
    using enum Rule;
    Rules rules{on_samples, column_splits_rows};
    if (!Split::by_column) {
      rules = Rules{on_samples, own_field ? columns_come_first : columns_split_themselves}.with(
          by_key ? split_needs_a_key : split_needs_a_time, own_field);
    }
    return {.rules = rules.with(no_skips, p.indexed),
            .added = mark_if(p.of_table && !(p.runs && own_field), Marks::late_split),
            .cached = !has(p.marks, Marks::borrowed)};
  }

  template <class S>
  auto open(S upstream, const Context& /*context*/) const {
    const auto test = [this](const auto& sample) { return this->keeps(sample); };
    if constexpr (OverTable<S> && Split::own_field) {
      upstream = upstream.over(upstream.store()->trained_on(split_.train()));
    }
    if constexpr (Stream<S>) {
      return filter_samples(std::move(upstream), test);
    } else if constexpr (is_record<Sample<S>> && OverTable<S> && Split::own_field) {
      return upstream.select(*this);
    } else if constexpr (OverRuns<S> && Split::own_field && !Split::by_key) {
      Index straddling = 0;
      S kept = upstream.select(
          [&](const auto& window) {
            straddling += validation_ && this->straddles(window) ? 1 : 0;
            return test(window);
          },
          false, name(), straddling);
      kept.cut().counts.straddling += straddling;
      return kept;
    } else if constexpr (OverRuns<S> && Split::own_field) {
      const bool is_small = upstream.runs().size() < RunIndex::worth_caching;
      return upstream.select(test, true, is_small ? std::nullopt : name());  // It reads no row.
    } else {
      return SelectedSequence<S>{std::move(upstream), test};
    }
  }

  [[nodiscard]] std::string describe() const
    requires requires(const Split& split) { split.describe(); }
  {
    return split_.describe() + (validation_ ? " valid" : " train");
  }

 private:
  [[nodiscard]] std::optional<std::string> name() const {
    if constexpr (requires { split_.describe(); }) return describe();
    return std::nullopt;
  }

  template <class T>
  [[nodiscard]] bool straddles([[maybe_unused]] const T& sample) const {
    if constexpr (Split::own_field && !Split::by_key && is_window<T>) {
      const auto [first, last] = std::pair{sample.first_target(), sample.last_target()};
      return first < last && !split_.holds_out_row(sample, first) &&
             split_.holds_out_row(sample, last);
    } else {
      return false;
    }
  }

  Split split_;
  bool validation_;
};

/// The base of a split. Using one without choosing a side is an error that says so.
struct TwoSided : Stage {
  static constexpr Transition transition(Facts /*p*/) { return {.rules = {Rule::one_side}}; }
};

}  // namespace detail

/// Holds out about `fraction` of the keys, chosen by a hash, so that no key is on both sides and
/// new data moves none across. Groups and windows know their key, and a table's plain row is split
/// by the column that `key` names, or else by its place in its file. For other samples, `key` is a
/// projection.
template <class Key = detail::OwnField>
class SplitByKey : public detail::TwoSided {
 public:
  static constexpr bool by_key = true;
  static constexpr bool own_field = std::derived_from<Key, detail::OwnField>;
  static constexpr bool by_column = std::same_as<Key, detail::ByColumn>;

  explicit SplitByKey(double fraction, Key key = {}) : fraction_{fraction}, key_{std::move(key)} {
    const bool valid = fraction >= 0 && fraction <= 1;
    if (!valid)
      detail::fail({"the fraction of keys to hold out must be between 0 and 1, not ",
                    detail::exact_text(fraction)});
  }

  /// Another choice of keys. The default seed is 0.
  [[nodiscard]] SplitByKey seed(std::integral auto seed) const {
    SplitByKey copy = *this;
    copy.seed_ = static_cast<std::uint64_t>(seed);
    return copy;
  }

  [[nodiscard]] detail::Side<SplitByKey> train() const { return {*this, false}; }
  [[nodiscard]] detail::Side<SplitByKey> valid() const { return {*this, true}; }

  [[nodiscard]] bool holds_out(const auto& sample) const {
    std::uint64_t hash = 0;
    if constexpr (own_field) {
      static_assert(!detail::is_record<std::remove_cvref_t<decltype(sample)>>,
                    "ddpstream: a plain row does not know its side. Use .train() or .valid().");
      hash = detail::hash_key(sample.key());
    } else {
      hash = detail::hash_key(detail::by_value(detail::field_of(key_, sample)));
    }
    // Hashing again keeps the choice independent of the rank that ByKey gives a key.
    return detail::unit_interval(detail::hash_words(seed_, hash)) < fraction_;
  }

  [[nodiscard]] std::string describe() const {
    return detail::join(
        {"SplitByKey ", detail::exact_text(fraction_), " seed ", seed_, detail::by_text(column())});
  }

  [[nodiscard]] std::string column() const { return detail::column_of(key_); }

 private:
  double fraction_;
  Key key_;
  std::uint64_t seed_ = 0;
};

SplitByKey(double, const char*) -> SplitByKey<detail::ByColumn>;
SplitByKey(double, std::string) -> SplitByKey<detail::ByColumn>;

/// Holds out the samples whose label is known only at `start` or later. Validation windows may
/// look back before `start`, and no training window has a target at or after it. A window with
/// targets on both sides is on neither. For a table's plain rows, `time` names a column.
template <class Time, class Field = detail::OwnField>
class SplitByTime : public detail::TwoSided {
 public:
  static constexpr bool by_key = false;
  static constexpr bool own_field = std::derived_from<Field, detail::OwnField>;
  static constexpr bool by_column = std::same_as<Field, detail::ByColumn>;

  explicit SplitByTime(Time start, Field time = {})
      : start_{std::move(start)}, time_{std::move(time)} {}

  [[nodiscard]] detail::Side<SplitByTime> train() const { return {*this, false}; }
  [[nodiscard]] detail::Side<SplitByTime> valid() const { return {*this, true}; }

  [[nodiscard]] bool holds_out(const auto& sample) const {
    if constexpr (own_field && detail::is_window<std::remove_cvref_t<decltype(sample)>>) {
      return holds_out_row(sample, sample.last_target());
    } else if constexpr (own_field) {
      return !detail::is_before(sample.target_time(), start_);
    } else {
      return !detail::is_before(detail::field_of(time_, sample), start_);
    }
  }

  [[nodiscard]] std::string describe() const
    requires std::integral<Time> || requires(const Time& time) { time.to_string(); }
  {
    if constexpr (std::integral<Time>) {
      return detail::join({"SplitByTime ", start_, detail::by_text(column())});
    } else {
      return "SplitByTime " + start_.to_string() + detail::by_text(column());
    }
  }

  [[nodiscard]] std::string column() const { return detail::column_of(time_); }

 private:
  friend detail::Side<SplitByTime>;

  [[nodiscard]] bool holds_out_row(const auto& window, Index row) const {
    if constexpr (requires { window.block()->stored_time(row); }) {
      return !detail::is_before(window.block()->stored_time(row), start_);
    } else {
      return !detail::is_before(window.block()->time(row), start_);
    }
  }

  Time start_;
  Field time_;
};

template <class Time>
SplitByTime(Time, const char*) -> SplitByTime<Time, detail::ByColumn>;
template <class Time>
SplitByTime(Time, std::string) -> SplitByTime<Time, detail::ByColumn>;

}  // namespace ddpstream
