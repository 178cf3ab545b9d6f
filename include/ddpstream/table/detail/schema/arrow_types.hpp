#pragma once

#include <memory>
#include <string>
#include <utility>

#include <arrow/extension_type.h>
#include <arrow/util/key_value_metadata.h>

#include "ddpstream/table/detail/schema/column_type.hpp"
#include "ddpstream/table/detail/source/nested.hpp"

// Parquet has no durations, periods or names of zones. Arrow's writers keep them in the footer.
namespace ddpstream::detail {

/// A period column has an extension type if pandas is loaded, and otherwise field metadata.
inline Counting counting_of(const arrow::Field& field) {
  if (const auto* duration = dynamic_cast<const arrow::DurationType*>(field.type().get())) {
    std::int64_t size = 1;
    for (int unit = duration->unit(); unit < arrow::TimeUnit::NANO; ++unit) size *= 1000;
    return {.kind = Counting::Kind::duration, .size = size};
  }
  const auto* known = dynamic_cast<const arrow::ExtensionType*>(field.type().get());
  const auto entry = [&](const char* key) {
    return field.metadata() ? field.metadata()->Get(key).ValueOr("") : "";
  };
  if ((known != nullptr ? known->extension_name() : entry("ARROW:extension:name")) !=
      "pandas.period")
    return {};
  const std::string json =
      known != nullptr ? known->Serialize() : entry("ARROW:extension:metadata");
  return counting_of_periods(
      Nested::field_of(json, arrow::field("freq", arrow::utf8()), field.name()).text());
}

inline void refine(ColumnType& type, const arrow::Field& field) {
  if (type.kind == ValueKind::integer) type.counting = counting_of(field);
  if (type.counting.is_elapsed()) type.description = "durations";
  if (type.counting.is_period()) type.description = "periods";
  const auto* timestamp = dynamic_cast<const arrow::TimestampType*>(field.type().get());
  if (type.utc && timestamp != nullptr && timestamp->timezone() != "UTC")
    type.zone = timestamp->timezone();
}

}  // namespace ddpstream::detail
