#include "arrow_values.hpp"

#include <arrow/array.h>
#include <arrow/extension_type.h>
#include <arrow/record_batch.h>
#include <arrow/util/float16.h>
#include <arrow/visit_array_inline.h>

namespace binding {
namespace {

// NOLINTBEGIN(misc-no-recursion): values may nest
struct ValueVisitor {
  ArrowValues* values;
  Index i;
  nb::object result{};

  template <class Array>
  arrow::Status Visit(const Array& array) {
    result = convert(array);
    return arrow::Status::OK();
  }

  template <class Array, class Type = Array::TypeClass>
  nb::object convert(const Array& array) const {
    if constexpr (std::same_as<Type, arrow::HalfFloatType>) {
      return nb::float_(arrow::util::Float16::FromBits(array.Value(i)).ToDouble());
    } else if constexpr (std::same_as<Type, arrow::BooleanType>) {
      return nb::bool_(array.Value(i));
    } else if constexpr (arrow::is_number_type<Type>::value) {
      return nb::cast(+array.Value(i));
    } else if constexpr (arrow::is_decimal_type<Type>::value) {
      return nb::module_::import_("decimal").attr("Decimal")(array.FormatValue(i));
    } else if constexpr (std::same_as<Type, arrow::Date32Type>) {
      return package_attr("stored_time")("date", array.Value(i), 1, "");
    } else if constexpr (requires(const Type& type) { arrow::TimeUnit::type{type.unit()}; }) {
      const auto& type = dynamic_cast<const Type&>(*array.type());
      const char* kind = std::same_as<Type, arrow::DurationType> ? "duration" : "time";
      std::string zone;
      if constexpr (std::same_as<Type, arrow::TimestampType>)
        std::tie(kind, zone) = std::pair{"timestamp", type.timezone()};
      return package_attr("stored_time")(kind, array.Value(i), static_cast<int>(type.unit()), zone);
    } else if constexpr (requires {
                           { array.GetView(i) } -> std::same_as<std::string_view>;
                         }) {
      const std::string_view bytes = array.GetView(i);
      if (!arrow::is_string(Type::type_id) && Type::type_id != arrow::Type::STRING_VIEW)
        return nb::bytes{bytes.data(), bytes.size()};
      // NOLINTNEXTLINE(*-stringview-data-usage)
      return checked(PyUnicode_DecodeUTF8(bytes.data(), detail::length(bytes), "surrogateescape"));
    } else if constexpr (std::same_as<Type, arrow::MapType>) {
      return list(array, [&](Index k) {
        return nb::make_tuple(values->value(*array.keys(), k), values->value(*array.items(), k));
      });
    } else if constexpr (requires { array.value_length(i), array.values(); }) {
      return list(array,
                  [&, items = array.values().get()](Index k) { return values->value(*items, k); });
    } else if constexpr (std::same_as<Type, arrow::StructType>) {
      nb::dict fields;
      for (int k = 0; k < array.num_fields(); ++k)
        fields[values->name_of(*array.type()->field(k))] = values->value(*array.field(k), i);
      const bool is_tagged = array.num_fields() > 0 && array.type()->field(0)->name() == "__type__";
      return is_tagged ? package_attr("untagged")(fields) : fields;
    } else if constexpr (std::same_as<Type, arrow::DictionaryType>) {
      return values->value(*array.dictionary(), array.GetValueIndex(i));
    } else if constexpr (std::same_as<Type, arrow::ExtensionType>) {
      return values->value(*array.storage(), i);
    } else {
      detail::fail({"a column has the type ", array.type()->ToString(),
                    ", which Python has no value for; leave it out"});
    }
  }

  static nb::object checked(PyObject* made) {
    if (made == nullptr) throw nb::python_error{};
    return nb::steal(made);
  }

  nb::object list(const auto& array, const auto& item) const {
    const Index first = array.value_offset(i);
    const Index count = array.value_length(i);
    nb::object all = checked(PyList_New(count));
    for (Index k = 0; k < count; ++k) PyList_SetItem(all.ptr(), k, item(first + k).release().ptr());
    return all;
  }
};

}  // namespace

nb::object ArrowValues::value(const arrow::Array& array, Index i) {
  if (array.IsNull(i)) return nb::none();
  ValueVisitor visitor{this, i};
  static_cast<void>(arrow::VisitArrayInline(array, &visitor));
  return std::move(visitor.result);
}
// NOLINTEND(misc-no-recursion)

nb::object ArrowValues::row(const arrow::RecordBatch& batch, Index row) {
  nb::object cells = row_type_();
  for (std::size_t k = 0; const auto& column : batch.columns()) {
    if (PyDict_SetItem(cells.ptr(), name_of(*batch.schema()->fields()[k++]).ptr(),
                       value(*column, row).ptr()) != 0)
      throw nb::python_error{};
  }
  return cells;
}

const nb::object& ArrowValues::name_of(const arrow::Field& field) {
  nb::object& name = names_[&field];
  if (!name.is_valid()) name = nb::steal(PyUnicode_InternFromString(field.name().c_str()));
  if (!name.is_valid()) throw nb::python_error{};
  return name;
}

}  // namespace binding
