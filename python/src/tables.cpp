// A table's options, opening it, and what can be asked of it.

#include <nanobind/stl/map.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>

#include "listing.hpp"
#include "stage.hpp"

namespace binding {
namespace {

struct MeasuredRows {
  std::shared_ptr<const detail::MeasuredRows> rows{};
};

const detail::TableView& view_of(const Samples& table) {
  return *table.visit<TableGroups, TableWindows, detail::Records>(
      [](const auto& runs) -> const detail::TableView* { return runs.store().pointer; });
}

void bind_options(nb::module_& module) {
  using Options = ds::TableOptions;
  nb::enum_<ds::Nulls>{module, "Nulls"}
      .value("error", ds::Nulls::error)
      .value("skip", ds::Nulls::skip)
      .value("zero", ds::Nulls::zero)
      .value("ffill", ds::Nulls::ffill);
  nb::enum_<ds::Repeats>{module, "Repeats"}
      .value("keep", ds::Repeats::keep)
      .value("error", ds::Repeats::error)
      .value("first", ds::Repeats::first)
      .value("last", ds::Repeats::last);
  nb::enum_<ds::DateOrder>{module, "DateOrder"}
      .value("unknown", ds::DateOrder::unknown)
      .value("day_first", ds::DateOrder::day_first)
      .value("month_first", ds::DateOrder::month_first);
  nb::enum_<detail::FileFormat>{module, "FileFormat"}
      .value("by_name", detail::FileFormat::by_name)
      .value("parquet", detail::FileFormat::parquet)
      .value("csv", detail::FileFormat::csv);
  nb::class_<Options>{module, "TableOptions"}
      .def(nb::init<>())
      .def_rw("label", &Options::label)
      .def_rw("features", &Options::features)
      .def_rw("drop", &Options::drop)
      .def_rw("where", &Options::where)
      .def_rw("nulls", &Options::nulls)
      .def_prop_rw(
          "memory", [](const Options& options) { return options.memory.to_string(); },
          [](Options& options, const std::string& text) {
            options.memory = ds::Bytes::parse(text);
          })
      .def_rw("cache", &Options::cache)
      .def_rw("date_order", &Options::date_order)
      .def_rw("decimal_mark", &Options::decimal_mark)
      .def_rw("block_rows", &Options::block_rows)
      .def_rw("threads", &Options::threads)
      .def_rw("repeats", &Options::repeats)
      .def_rw("time_format", &Options::time_format)
      .def_rw("null_marks", &Options::null_marks)
      .def_prop_rw(
          "cache_limit",
          [](const Options& options) {
            return options.cache_limit ? options.cache_limit->to_string() : "";
          },
          [](Options& options, const std::string& text) {
            options.cache_limit = ds::Bytes::parse(text);
          })
      .def_rw("snapshot", &Options::snapshot)
      .def_rw("prepared", &Options::prepared)
      .def_rw("zone", &Options::zone)
      .def_rw("allow", &Options::allow);
  using ds::Columns;
  nb::class_<Columns>{module, "Columns"}
      .def(nb::init<>())
      .def_rw("categorical", &Columns::categorical)
      .def_rw("future_features", &Columns::future_features)
      .def_rw("static_features", &Columns::static_features)
      .def_rw("labels", &Columns::labels)
      .def_rw("weight", &Columns::weight)
      .def_rw("every", &Columns::every)
      .def_rw("calendar", &Columns::calendar)
      .def_rw("text", &Columns::text)
      .def_rw("vocabulary", &Columns::vocabulary)
      .def_rw("columns", &Columns::columns)
      .def_rw("hashed", &Columns::hashed)
      .def_rw("min_count", &Columns::min_count)
      .def_rw("same_codes", &Columns::same_codes)
      .def_rw("pad", &Columns::pad);

  using Spec = detail::TableSpec;
  nb::class_<Spec>{module, "TableSpec"}
      .def("__init__",
           [](Spec* spec, const std::vector<std::string>& locations, detail::FileFormat format,
              const Options& options, const std::optional<Columns>& columns) {
             Spec made = detail::make_spec(locations, format, options);
             if (columns) made.give_roles(*columns);
             new (spec) Spec{std::move(made)};
           })
      .def("give_like",
           [](Spec& spec, const detail::Description& other) {
             spec.like = [model = other.tables.at(0)](const Spec& /*own*/) {
               const auto table = model();
               return detail::Shared<const detail::TableView>{
                   dynamic_cast<const detail::TableView*>(table.pointer), table.owner};
             };
           })
      .def("inherit", &Spec::inherit)
      .def("give_files", [](Spec& spec, const Listing& listing) { listing.give_to(spec); })
      .def(
          "open_rows", [](const Spec& spec) { return Samples{detail::Records::open(spec)}; },
          Released{})
      .def(
          "open_groups",
          [](const Spec& spec, const std::vector<std::string>& keys, const std::string& time) {
            return Samples{detail::TableSource<ds::TableBlock>{spec}.grouped(keys, time).open({})};
          },
          Released{});
}

void bind_vocabulary(nb::module_& module) {
  using ds::Vocabulary;
  nb::class_<Vocabulary>{module, "Vocabulary",
                         "The values of each categorical column, and what Scale has measured."}
      .def(
          "values",
          [](const Vocabulary& all, const std::string& column) {
            return list_of(all.values(column), text_of);
          },
          nb::arg("column"), "A column's values as texts. That at place i has the code i + 1.")
      .def("size", &Vocabulary::size, nb::arg("column"),
           "The number of a column's codes, with 0 for the unknown.")
      .def("to_string", &Vocabulary::to_string, "A text to store with a checkpoint.")
      .def_static("parse", &Vocabulary::parse, nb::arg("text"),
                  "Reads what `to_string` has written.")
      .def("__repr__",
           [](const Vocabulary& all) {
             nb::dict sizes;
             for (const auto& [name, values] : all.data().categories)
               sizes[text_of(name)] = all.size(name);
             for (const auto& [name, buckets] : all.data().hashed)
               sizes[text_of(name)] = all.size(name);
             return nb::str{"<Vocabulary with the sizes {}>"}.format(sizes);
           })
      .def("__getstate__", &Vocabulary::to_string)
      .def("__setstate__", [](Vocabulary& all, std::string_view text) {
        new (&all) Vocabulary{Vocabulary::parse(text)};
      });
}

// These two are in the order of the fields of their Python classes.
nb::tuple table_summary(const Samples& table) {
  const ds::TableSummary found = [&] {
    const nb::gil_scoped_release released;
    return detail::summary_of(view_of(table).rows());
  }();
  const auto text = [](const std::string& bytes) {
    return nb::bytes{bytes.data(), bytes.size()}.attr("decode")("utf-8", "replace");
  };
  return nb::make_tuple(found.features, found.files, found.rows, found.groups, found.blocks,
                        found.in_memory, found.in_order, found.filtered_files, found.filtered_rows,
                        found.skipped_rows, found.nulls, found.repeated_rows, found.snapshot,
                        found.newer_files, list_of(found.warnings, text), found.findings);
}

nb::tuple window_summary(const Samples& windows) {
  const auto& all = windows.as<TableWindows>();
  const detail::WindowCounts& counts = all.cut().counts;
  return nb::make_tuple(detail::size_of(all), counts.short_groups, counts.gaps, counts.lost_to_gaps,
                        counts.unlabelled, counts.straddling);
}

/// The mean and deviation of each feature and then of the label, and where they came from.
using Measured = std::pair<std::vector<std::pair<double, double>>, MeasuredRows>;

Measured to_measured(ds::Normalization found) {
  found.features.push_back(found.label);
  Measured all{{}, {found.source}};
  for (const auto [mean, deviation] : found.features) all.first.emplace_back(mean, deviation);
  return all;
}

Measured normalization_for(const detail::Description& tables, const Traits& traits,
                           const std::optional<Measured>& given) {
  std::optional<ds::Normalization> own;
  if (given) {
    own = {.features = {}, .label = {}, .source = given->second.rows};
    for (const auto& [mean, deviation] : given->first) own->features.push_back({mean, deviation});
    own->label = own->features.back();
    own->features.pop_back();
  }
  return to_measured(
      detail::normalization_for(tables, own, has(traits.marks, detail::Marks::late_split)));
}

void bind_checks(nb::module_& module) {
  // A copy of either knows nothing, since it is in another process.
  const auto as_new = [](nb::handle self) { return nb::make_tuple(self.type(), nb::tuple{}); };
  nb::class_<MeasuredRows>{module, "MeasuredRows"}.def(nb::init<>()).def("__reduce__", as_new);
  nb::class_<detail::TableReader>{module, "TableReader"}
      .def(nb::init<>())
      .def("begin", &detail::TableReader::begin<>, Released{})
      .def("__reduce__", as_new);
  module
      .def("normalization_for", normalization_for, nb::arg(), nb::arg(), nb::arg().none(),
           Released{})
      .def(
          "measure",
          [](const Samples& table, const std::optional<detail::RowFilter>& side) {
            return to_measured(view_of(table).measure(side));
          },
          Released{});
}

}  // namespace

void bind_tables(nb::module_& module) {
  bind_vocabulary(module);
  bind_options(module);
  bind_checks(module);
  module.def("table_summary", table_summary)
      .def("window_summary", window_summary)
      .def("describe_table",
           [](const Samples& table) { return detail::describe_table(view_of(table)); })
      .def("describe_columns",
           [](const Samples& table) {
             auto store =
                 table.visit<TableGroups, TableWindows, detail::Records>([](const auto& runs) {
                   return detail::Shared<const detail::TableInfo>{runs.store().pointer,
                                                                  runs.store().owner};
                 });
             detail::Description own{.view = [store = std::move(store)] { return store; }};
             if (ds::TableBlock{view_of(table), 0}.is_masked())
               own.columns = [table] { return view_of(table).columns(); };
             return own;
           })
      .def("inherited",
           [](const Samples& table) {
             const detail::TableSpec& spec = view_of(table).spec();
             return std::tuple{spec.options.features,
                               spec.roles().vocabulary.value_or(ds::Vocabulary{}),
                               spec.options.zone};
           })
      .def("listing_of", [](const Samples& table) {
        return Listing{{&view_of(table).rows().listing(), view_of(table).settings().state.owner}};
      });
}

}  // namespace binding
