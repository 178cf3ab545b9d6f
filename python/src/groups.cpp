// The stages that make groups and windows, and split or scale them.

#include "stage.hpp"

namespace binding {
namespace {

using detail::Grouping;
using OptionalObject = std::optional<nb::object>;

template <Grouping How>
Samples group_rows(const Samples& samples, const nb::object& key, const OptionalObject& time,
                   const ds::Context& context) {
  const auto keyed = [=](const nb::object& row, auto /*id*/) {
    return Row{row, Value::checked(key(row), "key"),
               Value::checked(time ? (*time)(row) : nb::none(), "time")};
  };
  const detail::GroupRows<RowFields, How> stage{
      detail::share<const RowFields>(RowFields{&Row::key, &Row::time})};
  const Samples objects = samples.objects();
  if constexpr (How == Grouping::whole_source) {
    return objects.visit<Objects, ObjectStream>([&](const auto& rows) {
      return Samples{stage.open(detail::map_samples(rows, keyed), context)};
    });
  } else {
    return Samples::convert(
        stage.open(detail::map_samples(objects.as<ObjectStream>(), keyed), context));
  }
}

/// On anything but a table. Without a `time`, rows keep their order.
Stage group_by(const Traits& before, const nb::object& key, const OptionalObject& time,
               bool adjacent) {
  const Grouping how = detail::grouping_for(before, adjacent);
  auto* group = group_rows<Grouping::adjacent>;
  if (how == Grouping::whole_source) group = group_rows<Grouping::whole_source>;
  if (how == Grouping::one_shard) group = group_rows<Grouping::one_shard>;
  const auto open = [=](const auto& /*stage*/, const Samples& samples, const ds::Context& context) {
    return group(samples, key, time, context);
  };
  Stage stage =
      attach(before, ds::Stage{}, detail::grouping_transition(before, time.has_value(), adjacent),
             Output::mapped, open);
  stage.after.groups = true;
  stage.after.indexed = stage.after.runs = how == Grouping::whole_source;
  stage.after.timed = time.has_value();
  stage.after.of_table = false;
  return stage;
}

/// `Groups` are a table's or Python's. Each group of a stream has a handle on its C++ original.
template <class Groups, class S>
Stage windows(const Traits& before, const S& stage) {
  const auto open = [before](const auto& shared, const Samples& samples,
                             const ds::Context& context) {
    if (before.runs) {
      std::optional<nb::gil_scoped_release> released;
      if (before.of_table) released.emplace();
      return Samples{shared->open(samples.as<Groups>(), context)};
    }
    const auto handle = [](const nb::object& group, auto /*id*/) {
      return nb::cast<ds::Sample<Groups>>(group.attr("_handle"));
    };
    return Samples::convert(
        shared->open(detail::map_samples(samples.as<ObjectStream>(), handle), context));
  };
  Stage attached = attach(before, stage, S::transition(before), Output::runs, open);
  attached.after.groups = false;
  attached.after.windows = true;
  attached.after.native = before.runs && before.of_table;
  return attached;
}

void require_times(const Traits& traits) {
  if (!traits.timed) detail::fail({"these rows have no time. Add order_by=time to GroupBy."});
}

Stage sliding_window(const Traits& before, Index length, Index stride, Index horizon, Index targets,
                     const OptionalObject& max_gap, bool latest, std::optional<Index> min_length,
                     bool forecast) {
  auto stage = ds::SlidingWindow<>{length}
                   .stride(stride)
                   .horizon(horizon)
                   .targets(targets)
                   .latest(latest)
                   .forecast(forecast);
  if (min_length) stage = stage.min_length(*min_length);
  if (max_gap) {
    before.require({detail::Rule::gaps_need_times});
    require_times(before);
    return before.of_table ? windows<TableGroups>(before, stage.max_gap(span_of(*max_gap)))
                           : windows<RowGroups>(before, stage.max_gap(Value{*max_gap}));
  }
  if (!before.groups) return attach<Output::mapped>(before, stage);
  return before.of_table ? windows<TableGroups>(before, stage) : windows<RowGroups>(before, stage);
}

/// Opens a stage that needs the samples' own type, which is one of `Allowed`.
template <class... Allowed>
constexpr auto open_runs =
    [](const auto& stage, const Samples& samples, const ds::Context& context) {
      return samples.visit<Allowed...>([&]<class S>(const S& runs) {
        std::optional<nb::gil_scoped_release> released;
        if (detail::TableSample<ds::Sample<S>>) released.emplace();
        if constexpr (detail::OverRuns<S>) {
          return Samples{stage->open(runs, context)};
        } else {
          return Samples::erase(stage->open(runs, context));
        }
      });
    };

auto side_of(const auto& split, bool valid) { return valid ? split.valid() : split.train(); }

/// A side of a split. `own` uses the samples' own key or time, which C++ can do where they are one
/// of `Allowed`. `projected` reads it from Python objects, or uses the user's function.
template <class... Allowed>
Stage split(const Traits& before, const auto& own, const auto& projected, bool has_function) {
  const detail::Transition transition =
      has_function ? projected.transition(before) : own.transition(before);
  if (!has_function && (before.runs || (before.native && before.windows)))
    return attach(before, own, transition, Output::runs, open_runs<Allowed...>);
  Stage stage =
      attach(before, projected, transition, Output::objects, open_erased<Output::objects>);
  stage.after.lengths_vary |= has(before.marks, detail::Marks::varies);
  return stage;
}

std::optional<std::string> column_in(const OptionalObject& field) {
  if (!field || !nb::isinstance<nb::str>(*field)) return std::nullopt;
  return nb::cast<std::string>(*field);
}

Stage split_by_column(const Traits& before, const auto& side) {
  return attach(before, side, side.transition(before), Output::runs, open_runs<detail::Records>);
}

Stage split_by_key(const Traits& before, double fraction, const nb::object& seed,
                   const OptionalObject& key, bool valid) {
  if (const auto column = column_in(key))
    return split_by_column(before,
                           side_of(ds::SplitByKey{fraction, *column}.seed(seed_of(seed)), valid));
  const auto key_of = [key](const nb::object& one) {
    return Value{key ? (*key)(one) : one.attr("key")};
  };
  return split<TableGroups, TableWindows, detail::Records, RowGroups, RowWindows,
               AnySequence<ds::TableWindow>>(
      before, side_of(ds::SplitByKey{fraction}.seed(seed_of(seed)), valid),
      side_of(ds::SplitByKey{fraction, key_of}.seed(seed_of(seed)), valid), key.has_value());
}

Stage split_by_time(const Traits& before, const nb::object& start, const OptionalObject& time,
                    bool valid) {
  if (const auto column = column_in(time))
    return split_by_column(before, side_of(ds::SplitByTime{time_of(start), *column}, valid));
  if (!time && before.windows) require_times(before);
  // Training needs the whole label to be before the start, and validation none of it.
  const auto when = [=](const nb::object& one) -> nb::object {
    return time ? (*time)(one) : one.attr(valid ? "_first_target_time" : "target_time");
  };
  if (!time && before.of_table) {
    const auto table_time = [when](const nb::object& one) { return time_of(when(one)); };
    return split<TableWindows, AnySequence<ds::TableWindow>>(
        before, side_of(ds::SplitByTime{time_of(start)}, valid),
        side_of(ds::SplitByTime{time_of(start), table_time}, valid), false);
  }
  const auto value = [when](const nb::object& one) { return Value{when(one)}; };
  return split<RowWindows>(before, side_of(ds::SplitByTime{Value{start}}, valid),
                           side_of(ds::SplitByTime{Value{start}, value}, valid), time.has_value());
}

}  // namespace

void bind_groups(nb::module_& module) {
  const nb::class_<ds::TableGroup> table_handle{module, "TableGroup"};
  const nb::class_<ds::Group<RowBlock>> row_handle{module, "RowGroup"};
  module
      .def("check_grouping",
           [](const Traits& before, bool by_name, bool follows_table, bool fits, bool adjacent) {
             before.require(detail::column_name_rules(by_name, follows_table, fits, adjacent));
           })
      .def("group_by", group_by)
      .def("sliding_window", sliding_window)
      .def("split_by_key", split_by_key)
      .def("split_by_time", split_by_time)
      .def("scale", [](const Traits& before, bool by_key) {
        const ds::Scale stage = by_key ? ds::Scale::by_key() : ds::Scale::by_window();
        return attach(before, stage, ds::Scale::transition(before), Output::runs,
                      open_runs<TableWindows>);
      });

  // The rows on one side of a split, for `measure`.
  nb::class_<detail::RowFilter>{module, "RowFilter"}
      .def_static(
          "by_key",
          [](double fraction, const nb::object& seed, const std::string& column, bool valid) {
            return detail::RowFilter::of(
                side_of(ds::SplitByKey{fraction, column}.seed(seed_of(seed)), valid));
          })
      .def_static("by_time", [](const nb::object& start, const std::string& column, bool valid) {
        return detail::RowFilter::of(side_of(ds::SplitByTime{time_of(start), column}, valid));
      });
}

}  // namespace binding
