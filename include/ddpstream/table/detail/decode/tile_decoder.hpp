#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <variant>

#include "ddpstream/table/detail/base/key_list.hpp"
#include "ddpstream/table/detail/decode/column_reader.hpp"
#include "ddpstream/table/detail/decode/tile.hpp"
#include "ddpstream/table/detail/time/zone.hpp"

// Decodes a column into a tile's keys, times or floats. Each function reads one value per element
// of `keep`, validates only the kept rows, and returns whether any value may be null.
namespace ddpstream::detail {

/// Thrown for an invalid value. The catcher adds the file's name and the row's number.
struct BadValue {
  const Field* field;
  Index row;  ///< In the tile.
  std::string what;
  std::string advice;
};

using Keep = std::span<const std::uint8_t>;

inline bool decode_floats(ColumnReader& column, Keep keep, float* out) {
  constexpr float null = std::numeric_limits<float>::quiet_NaN();
  if (column.is_plain<float>()) {
    column.read_numbers(length(keep), out, null);
  } else {
    column.read_cells(length(keep), [&](Index i, const Cell& cell) {
      const auto number = number_in(cell);
      out[i] = number ? static_cast<float>(static_cast<double>(*number)) : null;
      const auto* text = std::get_if<std::string_view>(&cell);
      if (number || text == nullptr || is_null_text(*text) || keep[to_size(i)] == 0) return;
      throw BadValue{&column.field(), i, quote(*text),
                     "a feature or label must be a number, or be named as categorical"};
    });
  }
  unsigned nans = 0;
  for (const float value : std::span{out, keep.size()}) nans |= is_nan(value) ? 1U : 0U;
  return nans != 0;
}

/// Returns nullopt for a null, and throws `BadValue` for a cell that is not a time.
inline std::optional<Time> time_in(const Cell& cell, const Field& field, Index row,
                                   DateOrder order) {
  const auto time = read_time(cell, field.type, field.pattern, order);
  const auto* text = std::get_if<std::string_view>(&cell);
  if (time || std::holds_alternative<std::monostate>(cell) ||
      (text != nullptr && is_null_text(trimmed(*text))))
    return time;
  if (text == nullptr && field.pattern == nullptr)
    throw BadValue{&field, row, "a time that is out of range", "fix it"};
  const std::string shown =
      text != nullptr ? std::string{*text} : digits_of(number_in(cell).value_or(0));
  throw BadValue{&field, row, quote(shown),
                 "that " + time_parse_error(shown, field.pattern, order)};
}

/// `clock` is the zone of the times that have no offset, or null for UTC.
inline bool decode_times(ColumnReader& column, Keep keep, const TimeFormat& format,
                         const Zone* clock, std::int64_t* out) {
  const ColumnType& type = column.field().type;
  const bool is_spark = type.kind == ValueKind::calendar && !type.unit;  // Its times are in UTC.
  if (format.unit <= TimeUnit::day || type.utc || is_spark) clock = nullptr;
  if (column.is_plain<std::int64_t>() && clock == nullptr && column.field().pattern == nullptr &&
      type.unit == format.unit && type.counting == format.counting) {
    const bool any_null = column.read_numbers(length(keep), out, Tile::null_time);
    return any_null || std::find(out, out + keep.size(), Tile::null_time) != out + keep.size();
  }
  std::optional<std::string> last_text;  // Rows of one day often come together.
  std::int64_t ticks = Tile::null_time;
  column.read_cells(length(keep), [&](Index i, const Cell& cell) {
    const auto* text = std::get_if<std::string_view>(&cell);
    if (keep[to_size(i)] != 0 && (text == nullptr || *text != last_text)) {
      const std::optional<Time> time = time_in(cell, column.field(), i, format.order);
      const auto converted = time ? time->ticks_in(format) : Tile::null_time;
      if (!converted)
        throw BadValue{&column.field(), i, "a time that is out of range",
                       "store it in a coarser unit"};
      ticks = *converted;
      if (clock != nullptr && time && !time->format().utc) {
        const std::int64_t per_second = nanoseconds_per_second / nanoseconds_in(format.unit);
        ticks -= clock->offset_of_clock(ticks / per_second) * per_second;
      }
      last_text = text != nullptr ? std::optional<std::string>{*text} : std::nullopt;
    }
    out[i] = ticks;
  });
  return true;
}

/// The bits of a whole number, which is signed or unsigned.
inline std::uint64_t bits_of(long double number) {
  return number < 0 ? static_cast<std::uint64_t>(static_cast<std::int64_t>(number))
                    : static_cast<std::uint64_t>(number);
}

/// The fast path for a column that `is_plain_bits`: each float is `convert(the value's bits)`.
inline bool decode_bits(ColumnReader& column, Index rows, float* out, const auto& convert) {
  std::array<std::uint64_t, tile_rows> bits;  // NOLINT(*-member-init): written before read
  std::array<std::uint8_t, tile_rows> is_null{};
  const bool any_null = column.read_numbers<std::uint64_t>(rows, bits.data(), 0, is_null.data());
  for (std::size_t i = 0; i < to_size(rows); ++i)
    out[i] = is_null[i] != 0 ? std::numeric_limits<float>::quiet_NaN() : convert(bits[i]);
  return any_null;
}

/// A float is a valid key if it is whole, and small enough that rounding cannot have merged keys.
inline void require_exact_key(long double number, const Cell& cell, const Field& field, Index row) {
  long double limit = exact_integers_in(cell);
  if (field.type.kind == ValueKind::half) limit = 0x1p11L;
  if (number == std::round(number) && std::abs(number) < limit) return;
  throw BadValue{
      &field, row, exact_text(static_cast<double>(number)),
      std::abs(number) < limit
          ? "a key must be a whole number or a text"
          : "floats cannot tell such large keys apart, so store them as integers or text"};
}

/// Appends one column's part to each key, and sets `null` for the rows where that part is null.
inline void decode_key_part(ColumnReader& column, Keep keep, std::span<std::string> keys,
                            std::span<std::uint8_t> null) {
  column.read_cells(length(keep), [&](Index i, const Cell& cell) {
    const auto* text = std::get_if<std::string_view>(&cell);
    null[to_size(i)] = std::holds_alternative<std::monostate>(cell) ? 1 : 0;
    std::string& key = keys[to_size(i)];
    if (text != nullptr) return append_key_part(key, *text);
    const auto number = number_in(cell);
    if (!number || keep[to_size(i)] == 0) return;
    if (*number < -0x1p63L || *number >= 0x1p64L) {
      throw BadValue{&column.field(), i, "a key beyond 64 bits", "store it as text"};
    }
    if (!std::holds_alternative<long double>(cell))
      require_exact_key(*number, cell, column.field(), i);
    if (*number >= 0x1p63L) return append_key_part(key, 'u', static_cast<std::uint64_t>(*number));
    append_key_part(key, 'i', static_cast<std::uint64_t>(static_cast<std::int64_t>(*number)));
  });
}

}  // namespace ddpstream::detail
