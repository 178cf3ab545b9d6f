#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <variant>

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <ddpstream/ddpstream.hpp>

#include "value.hpp"

// Python chooses its stages at run time, so what passes between two of them is a `Samples`.
// Whatever holds Python objects is used only with the GIL.

namespace binding {

namespace detail = ds::detail;
using ds::AnySequence;
using ds::Index;
using ds::SampleId;
using Released = nb::call_guard<nb::gil_scoped_release>;

/// A Python object that any thread may copy or drop, with or without the GIL.
using SharedObject = std::shared_ptr<const nb::object>;

inline SharedObject share_object(nb::object object) {
  return {new nb::object{std::move(object)}, [](const nb::object* last) {
            const nb::gil_scoped_acquire held;
            delete last;
          }};
}

/// A Python exception that, unlike `nb::python_error`, can be raised in several threads.
struct PythonFailure : std::exception {
  explicit PythonFailure(const nb::python_error& raised)
      : error{share_object(nb::borrow(raised.value()))} {}
  SharedObject error;
};

/// A context that Python can keep.
struct OpenContext {
  ds::Context context;
  detail::Owner counters{};  ///< Empty if they belong to an epoch.
};

/// A Python row, with its key and time worked out once.
struct Row {
  nb::object row;
  Value key;
  Value time;
};

using RowFields = detail::Fields<Value Row::*, Value Row::*>;
using RowBlock = detail::RowBlock<Row, RowFields>;
using RowGroups = detail::RunSequence<RowBlock, detail::CutGroups>;
using RowWindows = detail::RunSequence<RowBlock, detail::CutWindows>;
using TableGroups = detail::TableGroups<ds::TableBlock>;
using TableWindows = detail::TableWindows<ds::TableBlock>;
using Objects = AnySequence<nb::object>;

/// Documents stay in C++ for as long as they can, since asking one for its length reads no token.
struct Documents : AnySequence<ds::Document> {
  using Pass = std::function<void()>;

  /// As long as they come straight from their source, it caches the row counts of `Pack`.
  std::function<void(const std::string&, const Pass&, std::vector<Index>&)> cache_pass =
      [](const std::string& /*name*/, const Pass& pass, std::vector<Index>& /*counts*/) { pass(); };
};

/// Any stream of Python objects. Its copies are one stream.
struct ObjectStream {
  std::function<std::optional<nb::object>()> next;
  std::function<SampleId()> id;
  std::function<std::vector<ds::Origin>()> origins{};  ///< Of the latest sample, if they are known.
};

/// A batch that C++ has made from a table.
struct TableBatch {
  std::variant<ds::ColumnArrays<ds::TableBlock>, ds::RecordArrays<ds::ColumnBlock>> arrays;
  SampleId id = 0;
};

// A sample as Python sees it. They are defined in batches.cpp.
inline nb::object to_python(nb::object sample) { return sample; }
inline nb::object to_python(ds::PackedRow row) { return nb::cast(std::move(row)); }
nb::object to_python(const ds::Document& document);
nb::object to_python(const ds::Group<RowBlock>& group);
nb::object to_python(const ds::Window<RowBlock>& window);
nb::object to_python(const ds::TableGroup& group);
nb::object to_python(const ds::TableWindow& window);
nb::object to_python(const ds::TableRecord& record);
nb::object to_python(TableBatch batch);
nb::list to_python_each(std::vector<ds::TableWindow> windows, bool detached);
nb::list to_python_each(std::vector<ds::TableRecord> records, bool detached);

nb::list list_of(const auto& range, const auto& convert) {
  nb::list list;
  for (const auto& element : range) list.append(convert(element));
  return list;
}

/// A class or function of the package's `_batches`.
inline nb::object package_attr(const char* name) {
  return nb::module_::import_("ddpstream._batches").attr(name);
}

inline nb::object to_python(const std::vector<nb::object>& batch) {
  return list_of(batch, std::identity{});
}

/// A window over Python rows that were not grouped.
template <class Block>
nb::object to_python(const ds::Window<Block>& window) {
  return package_attr("Window")(list_of(window, std::identity{}),
                                list_of(window.targets(), std::identity{}));
}

/// Bytes from a file, which need not be UTF-8.
inline nb::object text_of(const std::string& bytes) {
  return nb::bytes{bytes.data(), bytes.size()}.attr("decode")("utf-8", "surrogateescape");
}

/// A line of text. `place()` says where it is, for the error if it is not UTF-8.
nb::object line_of(std::string_view line, const auto& place) {
  // NOLINTNEXTLINE(*-stringview-data-usage)
  if (PyObject* text = PyUnicode_FromStringAndSize(line.data(), detail::length(line)))
    return nb::steal(text);
  PyErr_Clear();
  detail::fail({place(), ": the line is not UTF-8; save the file as that"});
}

// Between a table's times and Python's. They are defined in times.cpp.
nb::object to_python(ds::Time time);
ds::Time time_of(const nb::object& time);
ds::TimeSpan span_of(const nb::object& span);

template <class T>
concept OfTable = std::same_as<T, ds::TableWindow> || std::same_as<T, ds::TableRecord>;

/// A table's samples as Python objects. Those of a batch are converted together, which is far
/// quicker.
template <class T>
struct ConvertedRows : ds::PassThrough<ConvertedRows<T>, AnySequence<T>> {
  using ConvertedRows::PassThrough::PassThrough;

  // NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): PassThrough asks for that
  [[nodiscard]] nb::object transform(const T& sample, Index /*i*/) const {
    return to_python_each(std::vector{sample}, true)[0];
  }

  void read_each(const auto& indices, const auto& use) const {
    std::vector<T> samples;
    samples.reserve(indices.size());
    this->upstream().read_each(indices, detail::Append<T>{&samples});
    for (const nb::handle sample : to_python_each(std::move(samples), false))
      use([&] { return nb::borrow(sample); });
  }
  // NOLINTEND(bugprone-derived-method-shadowing-base-method)
};

/// An opened stage. The first five keep the types that windows, splits and `Scale` need.
struct Samples {
  std::variant<TableGroups, TableWindows, detail::Records, RowGroups, RowWindows,
               AnySequence<ds::TableWindow>, AnySequence<ds::TableRecord>, AnySequence<TableBatch>,
               Documents, Objects, ObjectStream>
      value;

  template <class S>
  [[nodiscard]] const S& as() const {
    return std::get<S>(value);
  }

  /// Erases the type of a sequence. A table's samples and documents stay C++'s own.
  template <class S>
  static Samples erase(S samples, const detail::Owner& keep_alive = {}) {
    using T = ds::Sample<S>;
    if constexpr (ds::Indexed<S> && std::same_as<T, ds::Document>) {
      return {Documents{AnySequence{std::move(samples), keep_alive}}};
    } else if constexpr (ds::Indexed<S> &&
                         (std::same_as<T, ds::TableWindow> || detail::is_record<T>)) {
      return {AnySequence{std::move(samples), keep_alive}};
    } else {
      return convert(std::move(samples), keep_alive);
    }
  }

  /// The same, with each sample turned into a Python object as it is read.
  template <class S>
  static Samples convert(S samples, const detail::Owner& keep_alive = {}) {
    if constexpr (ds::Indexed<S> && OfTable<ds::Sample<S>>) {
      return {Objects{ConvertedRows<ds::Sample<S>>{AnySequence<ds::Sample<S>>{std::move(samples)}},
                      keep_alive}};
    } else if constexpr (!std::same_as<ds::Sample<S>, nb::object>) {
      const auto converted = [](auto sample, auto /*id*/) { return to_python(std::move(sample)); };
      return convert(detail::map_samples(std::move(samples), converted), keep_alive);
    } else if constexpr (ds::Indexed<S>) {
      return {Objects{std::move(samples), keep_alive}};
    } else {
      const auto held = detail::share<std::pair<detail::Owner, S>>(keep_alive, std::move(samples));
      return {ObjectStream{[held] { return held->second.next(); },
                           [held] { return held->second.id(); }}};
    }
  }

  // The same samples in those two forms. They are defined in sources.cpp.
  [[nodiscard]] Samples erased() const;
  [[nodiscard]] Samples objects() const;

  /// Returns `use(sequence)` for a sequence or stream that is one of `Allowed`.
  template <class... Allowed>
  auto visit(const auto& use) const {
    using Result =
        decltype(use(std::declval<const std::tuple_element_t<0, std::tuple<Allowed...>>&>()));
    return std::visit(
        [&]<class S>(const S& samples) -> Result {
          if constexpr ((std::same_as<S, Allowed> || ...)) return use(samples);
          detail::fail({"this stage cannot take the samples of the stage before it"});
        },
        value);
  }
};

void bind_batches(nb::module_& module);
void bind_epochs(nb::module_& module);
void bind_filesystems(nb::module_& module);
void bind_frames(nb::module_& module);
void bind_groups(nb::module_& module);
void bind_identity(nb::module_& module);
void bind_listing(nb::module_& module);
void bind_materialize(nb::module_& module);
void bind_mix(nb::module_& module);
void bind_uneven(nb::module_& module);
void bind_shards(nb::module_& module);
void bind_sources(nb::module_& module);
void bind_stages(nb::module_& module);
void bind_tables(nb::module_& module);

}  // namespace binding
