// Descriptions and positions. The texts are the C++ stages' own, so a position passes between the
// languages.

#include <nanobind/operators.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string_view.h>

#include "samples.hpp"

namespace binding {
namespace {

using namespace nb::literals;
using detail::Description;
using detail::IdentityParts;

/// In the order of the fields of the Python class.
std::optional<nb::tuple> columns_of(const Description& description) {
  if (!description.columns) return std::nullopt;
  const ds::ColumnSummary s = [&] {
    const nb::gil_scoped_release released;
    return description.columns();
  }();
  return nb::make_tuple(s.x, s.cat, s.future_x, s.future_cat, s.static_x, s.static_cat, s.y,
                        s.vocabulary, s.unknown);
}

void bind_description(nb::module_& module) {
  nb::class_<Description>{module, "Description"}
      .def(nb::init<>())
      .def_static("of_data", [](const std::string& text) { return Description{.data = {text}}; })
      .def_static(
          "of_numbers",
          [](Index first, Index count) {
            return detail::description_of(ds::from(std::views::iota(first, first + count)).node());
          })
      .def("__add__",
           [](Description whole, const Description& more) {
             whole.append(more);
             return whole;
           })
      .def("schema", &Description::schema, Released{})
      .def("columns", columns_of)
      .def("identity", [](const Description& own) { return own.identity().parts(); });
  module.def("differences", detail::differences);
}

void bind_position(nb::module_& module) {
  using ds::Position;
  nb::class_<Position>{module, "Position", "How far an epoch has got. Its text is the same in C++."}
      .def(
          "__init__",
          [](Position* position, Index epoch) { new (position) Position{.epoch = epoch}; },
          "epoch"_a = 0)
      .def_ro("epoch", &Position::epoch, "The epoch, counted from 0.")
      .def_ro("consumed", &Position::consumed,
              "The samples that all ranks have had of it. On a stream, this rank's steps.")
      .def_rw("_samples", &Position::samples)
      .def_prop_ro("_identity", [](const Position& position) { return position.identity.parts(); })
      .def("_with_identity",
           [](Position position, IdentityParts parts) {
             position.identity = detail::Identity{std::move(parts)};
             return position;
           })
      // On a stream, the position of all ranks once the longest has taken so many steps.
      .def("_shared",
           [](Position position, Index steps) {
             position.consumed = steps;
             position.rank = Position::any;
             return position;
           })
      .def("unchecked", &Position::unchecked,
           "The same place, for a pipeline whose data or stages have changed on purpose.")
      .def("to_string", &Position::to_string, "One line of text, to store with a checkpoint.")
      .def_static("parse", &Position::parse, "text"_a, "Reads what `to_string` has written.")
      .def(nb::self == nb::self)  // NOLINT(misc-redundant-expression)
      .def("__str__", &Position::to_string)
      .def(
          "__repr__",
          [](const Position& own) {
            return detail::join({"<Position: epoch ", own.epoch, ", consumed ", own.consumed, ">"});
          })
      .def("__getstate__", &Position::to_string)
      .def("__setstate__", [](Position& position, std::string_view text) {
        new (&position) Position{Position::parse(text)};
      });
}

}  // namespace

void bind_identity(nb::module_& module) {
  bind_description(module);
  bind_position(module);
}

}  // namespace binding
