#pragma once

#include <optional>
#include <string>

#include <parquet/schema.h>
#include <parquet/types.h>

#include "ddpstream/table/time.hpp"

// The types of Parquet columns, simplified to what a table distinguishes.
namespace ddpstream::detail {

enum class ValueKind : unsigned char {
  integer,
  unsigned_integer,
  decimal,
  real,
  half,
  boolean,
  text,
  calendar,
  null,  ///< Written with no type, because every value is null.
  other,
};

struct ColumnType {
  ValueKind kind = ValueKind::other;
  const char* description = "";    ///< Completes "the column holds ...".
  std::optional<TimeUnit> unit{};  ///< Its unit as a time column, if the type determines that.
  bool utc = false;                ///< Its timestamps have a zone.
  int scale = 0;                   ///< A decimal's digits after the point.
  bool uuid = false;               ///< Its text is stored as 16 bytes.
  Counting counting{};
  std::string zone{};  ///< The name of its zone, if that is known and not UTC.

  ValueKind element = ValueKind::other;  ///< The element type of a list of numbers or texts.

  [[nodiscard]] bool is_number() const { return kind <= ValueKind::boolean; }
};

inline TimeUnit timestamp_unit(const parquet::TimestampLogicalType& type) {
  switch (type.time_unit()) {
    case parquet::LogicalType::TimeUnit::MILLIS:
      return TimeUnit::millisecond;
    case parquet::LogicalType::TimeUnit::MICROS:
      return TimeUnit::microsecond;
    default:
      return TimeUnit::nanosecond;
  }
}

/// The type of one of a file's top-level fields.
inline ColumnType type_of(const parquet::schema::Node& field) {
  using enum ValueKind;
  using Physical = parquet::Type;
  if (field.is_group() || field.is_repeated()) return {other, "nested values"};
  const parquet::LogicalType& logical = *field.logical_type();
  if (logical.is_null()) return {null, "only nulls"};
  if (logical.is_date()) return {calendar, "dates", TimeUnit::day};
  if (const auto* type = dynamic_cast<const parquet::TimestampLogicalType*>(&logical)) {
    return {calendar, "timestamps", timestamp_unit(*type), type->is_adjusted_to_utc()};
  }
  if (logical.is_string() || logical.is_enum()) return {text, "text"};
  if (const auto* type = dynamic_cast<const parquet::IntLogicalType*>(&logical)) {
    return {type->is_signed() ? integer : unsigned_integer, "integers", TimeUnit::integer};
  }
  if (const auto* type = dynamic_cast<const parquet::DecimalLogicalType*>(&logical)) {
    return {decimal, "decimals", type->scale() == 0 ? TimeUnit::integer : TimeUnit::real, false,
            type->scale()};
  }
  if (logical.is_float16()) return {half, "floating-point numbers", TimeUnit::real};
  if (logical.is_time()) return {other, "times of day"};
  if (!logical.is_none() && !logical.is_UUID()) return {other, "binary values"};
  const auto& leaf = dynamic_cast<const parquet::schema::PrimitiveNode&>(field);
  switch (leaf.physical_type()) {
    case Physical::BOOLEAN:
      return {boolean, "booleans"};
    case Physical::INT32:
    case Physical::INT64:
      return {integer, "integers", TimeUnit::integer};
    case Physical::FLOAT:
    case Physical::DOUBLE:
      return {real, "floating-point numbers", TimeUnit::real};
    case Physical::INT96:
      return {calendar, "timestamps"};  // Spark has years in them that nanoseconds cannot reach.
    case Physical::BYTE_ARRAY:
      return {text, "text"};
    default:
      if (leaf.type_length() == 16) return {.kind = text, .description = "UUIDs", .uuid = true};
      return {other, "binary values"};
  }
}

}  // namespace ddpstream::detail
