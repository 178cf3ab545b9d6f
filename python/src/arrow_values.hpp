#pragma once

#include <unordered_map>

#include "samples.hpp"

namespace binding {

/// Turns Arrow's values into the Python objects that pyarrow's `to_pylist` gives. It serves one
/// batch, whose arrays must outlive it.
class ArrowValues {
 public:
  nb::object row(const arrow::RecordBatch& batch, Index row);
  nb::object value(const arrow::Array& array, Index i);
  const nb::object& name_of(const arrow::Field& field);

 private:
  nb::object row_type_ = package_attr("Row");
  std::unordered_map<const arrow::Field*, nb::object> names_;
};

}  // namespace binding
