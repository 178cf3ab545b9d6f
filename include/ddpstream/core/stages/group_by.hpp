#pragma once

#include <concepts>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "ddpstream/core/detail/base/shared.hpp"
#include "ddpstream/core/detail/groups/fields.hpp"
#include "ddpstream/core/detail/groups/grouping.hpp"
#include "ddpstream/core/detail/groups/runs.hpp"
#include "ddpstream/core/stage.hpp"

namespace ddpstream {

/// Vouches that the shards of this pipeline split it between groups only: for instance, that no
/// user has rows in two files of a list. It lets them stand ahead of `GroupBy`. It does not cover
/// a shard that follows both it and a `FlatMap`, since that distributes single rows.
struct WholeGroups : Stage {
  static constexpr detail::Transition transition(detail::Facts /*p*/) {
    return {
        .added = detail::Marks::whole_groups, .removed = detail::Marks::expanded, .opens = false};
  }
};

namespace detail {

using ColumnNames = std::vector<std::string>;

template <class T>
concept ColumnName = std::convertible_to<T, std::string>;

enum class Grouping : unsigned char { whole_source, one_shard, adjacent };

constexpr Grouping grouping_for(Facts p, bool adjacent) {
  if (adjacent) return Grouping::adjacent;
  return !p.indexed && is_sharded(p.marks) ? Grouping::one_shard : Grouping::whole_source;
}

/// The transition of a GroupBy on anything but a table.
constexpr Transition grouping_transition(Facts p, bool timed, bool adjacent) {
  using enum Marks;
  return {.rules = Rules{Rule::on_samples, Rule::whole_groups}.with(
              Rule::no_skips, !adjacent && !is_sharded(p.marks)),
          .input = adjacent ? Input::stream : Input::any,
          .added = mark_if(has(p.marks, shuffled) && !timed, scrambled),
          .removed = expanded | borrowed | shuffled | scrambled,
          .cached = true};
}

/// What a GroupBy with column names, or one that follows a table, must also obey.
constexpr Rules column_name_rules(bool by_name, bool follows_table, bool fits, bool adjacent) {
  return Rules{Rule::on_samples, Rule::whole_groups}
      .with(Rule::table_is_grouped, by_name && !follows_table)
      .with(Rule::keys_suit_the_source, !fits)
      .with(Rule::table_has_its_order, adjacent && follows_table);
}

template <class F, Grouping How>
struct GroupRows {
  Shared<const F> fields;

  template <Indexed S>
  auto open(S rows, const Context& context) const {
    const ShareRange all{.end = size_of(rows)};
    return open(Scan<S>{share<const S>(std::move(rows)), all, context.internal.plan}, context);
  }

  template <Stream S>
  auto open(S rows, const Context& /*context*/) const {
    if constexpr (How == Grouping::whole_source) {
      return groups_of(gather(rows, fields));
    } else if constexpr (How == Grouping::one_shard) {
      return GatheredStream<S, F>{std::move(rows), fields};
    } else {
      return AdjacentStream<S, F>{std::move(rows), fields};
    }
  }
};

}  // namespace detail

/// Gathers the rows with equal keys, wherever they lie, and gives one `Group` for each key.
///
///     rows  | GroupBy{&Row::user}.order_by(&Row::day)
///     table | GroupBy{"shop", "item"}.order_by("date")
///
/// Groups come in the order of their first rows. Unless it follows a shard, the result is indexed,
/// even from a stream. The rows of a range are copied, once for all epochs if the stages ahead
/// cannot vary. Keys need `==` and `<`.
template <class Key = detail::ColumnNames, class Time = detail::NoTime, bool Adjacent = false>
class GroupBy : public Stage {
  using Fields = detail::Fields<Key, Time>;
  static constexpr bool by_name = std::same_as<Key, detail::ColumnNames>;

 public:
  /// One key, or the parts of a composite one: column names for a table, and members or functions
  /// of a row for a range. With none, a table is one series.
  template <class... Parts>
  explicit GroupBy(Parts... key) : fields_{make_key(std::move(key)...), {}} {}

  /// Column names that are only known at run time.
  explicit GroupBy(detail::ColumnNames names)
    requires by_name
      : fields_{std::move(names), {}} {}

  explicit GroupBy(Fields fields) : fields_{std::move(fields)} {}

  /// Sorts each group by a column, member or function. Equal times keep their order.
  template <class T>
  [[nodiscard]] auto order_by(T time) const {
    using Stored = std::conditional_t<detail::ColumnName<T>, std::string, T>;
    return GroupBy<Key, Stored, Adjacent>{
        detail::Fields<Key, Stored>{fields_.key_of, std::move(time)}};
  }

  /// For ranges whose equal keys are next to each other: a stream that holds one group at a time,
  /// and fails if a key comes back.
  [[nodiscard]] auto adjacent() const { return GroupBy<Key, Time, true>{fields_}; }

  template <class P>
  auto attach(const P& pipeline) && {
    constexpr detail::Facts facts = detail::facts_of<P>;
    constexpr bool table = detail::Columnar<std::remove_cvref_t<decltype(pipeline.node())>>;
    constexpr bool fits = by_name == table && (!Fields::timed || detail::ColumnName<Time> == table);
    constexpr detail::Rules rules = detail::column_name_rules(by_name, table, fits, Adjacent);
    detail::require<facts, rules>();
    if constexpr (violation(rules, facts) != nullptr) {
      return pipeline;
    } else if constexpr (table) {
      std::string time;
      if constexpr (Fields::timed) time = fields_.time_of;
      return Pipeline{pipeline.node().grouped(fields_.key_of, time)};
    } else {
      using Rows = detail::GroupRows<Fields, detail::grouping_for(facts, Adjacent)>;
      return detail::then<detail::grouping_transition(facts, Fields::timed, Adjacent)>(
          pipeline, Rows{detail::share<const Fields>(std::move(fields_))});
    }
  }

 private:
  template <class... Parts>
  static Key make_key(Parts... parts) {
    if constexpr (by_name) {
      static_assert((detail::ColumnName<Parts> && ...),
                    "ddpstream: GroupBy<> takes column names. For a range, leave out the <>.");
      return Key{std::string{std::move(parts)}...};
    } else if constexpr (sizeof...(Parts) == 1) {
      return Key(std::move(parts)...);
    } else {
      return Key{{std::move(parts)...}};
    }
  }

  Fields fields_;
};

template <detail::ColumnName... Names>
GroupBy(Names...) -> GroupBy<>;

GroupBy(detail::ColumnNames) -> GroupBy<>;

template <class Key>
  requires(!detail::ColumnName<Key>)
GroupBy(Key) -> GroupBy<Key>;

template <class First, class Second, class... More>
  requires(!detail::ColumnName<First>)
GroupBy(First, Second, More...) -> GroupBy<detail::Composite<First, Second, More...>>;

template <class P, class Key, class Time, bool Adjacent>
inline constexpr bool detail::dangles<P, GroupBy<Key, Time, Adjacent>> = detail::CannotBeHeld<P>;

}  // namespace ddpstream
