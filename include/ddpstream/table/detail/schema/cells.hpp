#pragma once

#include <cmath>
#include <concepts>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>

#include <arrow/util/float16.h>
#include <parquet/types.h>

#include "ddpstream/table/detail/base/numbers.hpp"
#include "ddpstream/table/detail/schema/column_type.hpp"
#include "ddpstream/table/detail/time/time_pattern.hpp"

// Converts Parquet's physical values to cells, according to the column's type.
namespace ddpstream::detail {

/// One value of any column, for the paths that need not be fast. The first alternative is null. A
/// long double holds any 64-bit integer on Linux.
using Cell = std::variant<std::monostate, long double, double, float, Time, std::string_view>;

inline Cell number_cell(long double stored, const ColumnType& type) {
  if (type.scale == 0) return stored;
  return static_cast<double>(stored / std::pow(10.0L, type.scale));
}

template <std::integral T>
Cell to_cell(T value, const ColumnType& type) {
  if (type.kind != ValueKind::calendar) return number_cell(static_cast<long double>(value), type);
  return Time{static_cast<std::int64_t>(value), type.unit.value_or(TimeUnit::day), type.utc};
}

Cell to_cell(std::floating_point auto value, const ColumnType& /*type*/) {
  return std::isnan(value) ? Cell{} : Cell{value};
}

/// An INT96 timestamp is a day and the nanoseconds within it.
inline Cell to_cell(const parquet::Int96& value, const ColumnType& /*type*/) {
  const parquet::DecodedInt96 decoded = parquet::DecodeInt96Timestamp(value);
  const Instant instant{
      .days = static_cast<std::int64_t>(decoded.days_since_epoch),
      .nanoseconds = static_cast<std::int64_t>(decoded.nanoseconds) % (2 * nanoseconds_per_day)};
  return Time::of(instant, TimeUnit::microsecond).value_or(Time{instant.days, TimeUnit::day});
}

inline Cell to_cell(const parquet::ByteArray& value, const ColumnType& type) {
  const std::span<const std::uint8_t> bytes{value.ptr, value.len};
  if (type.kind == ValueKind::half && bytes.size() == 2) {
    return to_cell(arrow::util::Float16::FromLittleEndian(bytes.data()).ToFloat(), type);
  }
  if (type.kind != ValueKind::decimal) return static_cast<std::string_view>(value);
  long double stored = !bytes.empty() && bytes[0] >= 128 ? -1 : 0;  // Big-endian two's complement
  for (const std::uint8_t byte : bytes) stored = (stored * 256) + byte;
  return number_cell(stored, type);
}

inline void format_uuid(std::span<const std::uint8_t> bytes, std::string& text) {
  constexpr std::string_view digits = "0123456789abcdef";
  text.clear();
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    if (i >= 4 && i <= 10 && i % 2 == 0) text += '-';
    text += digits[bytes[i] / 16];
    text += digits[bytes[i] % 16];
  }
}

/// A cell's number, or nullopt if it has none. Text cells come only from CSV and partitions.
inline std::optional<long double> number_in(const Cell& cell) {
  if (const auto* text = std::get_if<std::string_view>(&cell)) {
    if (const auto number = parse_plain_number(*text)) return number;
    return parse_boolean(*text);
  }
  if (const auto* real = std::get_if<double>(&cell)) return *real;
  if (const auto* real = std::get_if<float>(&cell)) return *real;
  if (const auto* number = std::get_if<long double>(&cell)) return *number;
  return std::nullopt;
}

inline std::string digits_of(long double number) {
  const bool whole = std::abs(number) < 0x1p63L && number == std::round(number);
  return whole ? std::to_string(static_cast<std::int64_t>(number))
               : exact_text(static_cast<double>(number));
}

/// A cell's time, or nullopt if it has none. `pattern` is the user's `time_format`, or null.
inline std::optional<Time> read_time(const Cell& cell, const ColumnType& type,
                                     const TimePattern* pattern, DateOrder order) {
  const auto by_pattern = [&](std::string_view text) {
    const auto instant = pattern->read(text);
    return instant ? Time::of(*instant) : std::nullopt;
  };
  if (const auto* time = std::get_if<Time>(&cell)) return *time;
  if (const auto* text = std::get_if<std::string_view>(&cell)) {
    return pattern != nullptr ? by_pattern(trimmed(*text)) : Time::try_parse(trimmed(*text), order);
  }
  const auto number = number_in(cell);
  if (!number) return std::nullopt;
  if (pattern != nullptr) {
    const bool is_clear = *number == std::round(*number) || pattern->takes_decimals();
    return is_clear ? by_pattern(digits_of(*number)) : std::nullopt;
  }
  if (type.unit == TimeUnit::real && std::isfinite(*number)) return static_cast<double>(*number);
  if (std::abs(*number) >= 0x1p63L) return std::nullopt;
  return Time{static_cast<std::int64_t>(*number), {.counting = type.counting}};
}

/// Completes the error message for a text that `read_time` could not parse.
inline std::string time_parse_error(std::string_view text, const TimePattern* pattern,
                                    DateOrder order) {
  if (pattern == nullptr) return why_not_a_time(text, order);
  return join(
      {"is no time in the format ", quote(pattern->written()), "; fix the value or the format"});
}

/// The magnitude below which a floating-point cell holds every integer.
inline long double exact_integers_in(const Cell& cell) {
  return std::holds_alternative<float>(cell) ? 0x1p24L : 0x1p53L;
}

}  // namespace ddpstream::detail
