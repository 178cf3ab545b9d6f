// Materialize. The package's `MaterializeNode` starts the workers, and reads the result as shards.

#include <nanobind/stl/string_view.h>

#include <ddpstream/table/detail/store/materializer.hpp>

#include "stage.hpp"

namespace binding {
namespace {

using detail::Materializer;
using detail::MaterializeSettings;
using detail::SampleColumn;

std::string_view utf8_of(nb::handle text) {
  if (std::string_view view; nb::try_cast(text, view)) return view;
  detail::fail({"Materialize cannot store ", nb::repr(text).c_str(),
                " as text; give valid strings, also as keys"});
}

// NOLINTBEGIN(misc-no-recursion): values may nest
/// Python's plain types are stored as they are, and the package's `tagged` deals with any other.
void store(SampleColumn& column, nb::handle value, int depth = 0) {
  PyObject* object = value.ptr();
  if (depth > 30)
    detail::fail(
        {"Materialize cannot store a sample that nests more than 30 times; flatten it in a Map"});
  if (Index number = 0; PyLong_CheckExact(object) && nb::try_cast(value, number)) {
    column.add_integer(number);
  } else if (value.is_none()) {
    column.add_null();
  } else if (PyBool_Check(object)) {
    column.add_boolean(object == Py_True);
  } else if (PyFloat_CheckExact(object)) {
    column.add_real(PyFloat_AsDouble(object));
  } else if (PyUnicode_CheckExact(object)) {
    column.add_text(utf8_of(value));
  } else if (PyBytes_CheckExact(object)) {
    const auto bytes = nb::borrow<nb::bytes>(value);
    column.add_bytes({bytes.c_str(), bytes.size()});
  } else if (PyList_CheckExact(object)) {
    SampleColumn& items = column.add_list(PyList_Size(object));
    for (const nb::handle item : nb::borrow<nb::list>(value)) store(items, item, depth + 1);
  } else {
    const bool is_plain =
        PyDict_CheckExact(object) && !nb::borrow<nb::dict>(value).contains("__type__");
    const auto fields =
        nb::borrow<nb::dict>(is_plain ? nb::borrow(value) : package_attr("tagged")(value));
    std::vector<std::string_view> names;
    for (const auto& [name, field] : fields) names.push_back(utf8_of(name));
    column.add_record(names);
    for (const auto& [name, field] : fields) store(column.field(utf8_of(name)), field, depth + 1);
  }
}
// NOLINTEND(misc-no-recursion)

/// `open(context)` gives a stream. The GIL is released for all else that a `Materializer` does.
detail::MaterializeJob job_of(const MaterializeSettings& settings,
                              const detail::Description& source, const Traits& before,
                              const nb::object& open) {
  const auto open_part =
      [open = share_object(open)](const ds::Context& context) -> detail::MaterializeJob::Next {
    const nb::gil_scoped_acquire held;
    const SharedObject stream = share_object((*open)(OpenContext{context}));
    return [stream, length_of = share_object(package_attr("own_length"))](
               SampleColumn& column) -> std::optional<Index> {
      const nb::gil_scoped_acquire held_again;
      const auto& samples = nb::cast<const Samples&>(*stream).as<ObjectStream>();
      const std::optional<nb::object> sample = samples.next();
      if (!sample) return std::nullopt;
      store(column, *sample);
      return nb::cast<Index>((*length_of)(*sample));
    };
  };
  return {settings,
          {.data = source.data, .stages = source.stages, .details = source.details},
          before.marks,
          open_part};
}

}  // namespace

void bind_materialize(nb::module_& module) {
  nb::class_<MaterializeSettings>{module, "MaterializeSettings"}
      .def(nb::init<std::string, std::optional<std::string>, ds::ShardOptions>())
      .def("describe", &MaterializeSettings::describe)
      .def_static("check", [](const Traits& before) { before.require(detail::materialize_rules); })
      .def("with_lengths", [](const MaterializeSettings& settings, const Samples& samples) {
        return Samples::convert(detail::WithLengths{
            samples.as<Objects>(), detail::materialized_lengths(settings), std::identity{}});
      });
  nb::class_<Materializer>{module, "Materializer"}
      .def("__init__",
           [](Materializer* made, const MaterializeSettings& settings,
              const detail::Description& source, const Traits& before, const nb::object& open) {
             detail::MaterializeJob job = job_of(settings, source, before, open);
             const nb::gil_scoped_release released;
             new (made) Materializer{std::move(job)};
           })
      .def("missing", &Materializer::missing)
      .def("skipped", &Materializer::skipped, Released{})
      .def("verify", &Materializer::verify, Released{})
      .def("build_next", &Materializer::build_next, Released{})
      // The iterable takes a step whenever a worker process has tried to build a part.
      .def("finish", [](Materializer& own, const nb::iterable& workers) {
        const nb::gil_scoped_release released;
        own.finish([&](const auto& report) {
          const nb::gil_scoped_acquire held;
          for ([[maybe_unused]] const nb::handle step : workers) report();
        });
      });
}

}  // namespace binding
