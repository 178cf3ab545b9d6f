#pragma once

#include <bit>
#include <cstdint>
#include <limits>
#include <optional>
#include <variant>

#include "ddpstream/table/detail/decode/tile_decoder.hpp"

// The columns that a batch has as they are stored. Their bits travel in the floats of a row, so
// that regrouping, paging and the cache need not know of them.
namespace ddpstream::detail {

/// Returns nullopt for a null.
inline std::optional<std::uint64_t> exact_bits(const Cell& cell, const Field& field, Index row) {
  using enum Roles::Exact::Kind;
  const Roles::Exact& exact = *field.exact;
  if (std::holds_alternative<std::monostate>(cell)) return std::nullopt;
  if (exact.kind == time) {
    const auto read = read_time(cell, field.type, nullptr, {});
    if (const auto ticks = read ? read->ticks_in(exact.format) : std::nullopt) return *ticks;
    throw BadValue{&field, row, "a time that is out of range", "store it in a coarser unit"};
  }
  const long double number = number_in(cell).value_or(0);
  if (exact.kind == real) return std::bit_cast<std::uint64_t>(static_cast<double>(number));
  if (exact.kind == integer && (number < -0x1p63L || number >= 0x1p63L))
    throw BadValue{&field, row, "a number beyond 64 bits", "store it as text"};
  return bits_of(number);
}

/// Like `decode_floats`, for one part of an exact column that is no text.
inline bool decode_exact(ColumnReader& column, Keep keep, float* out) {
  constexpr unsigned width = Roles::Exact::part_bits;
  const Field& field = column.field();
  const auto part = [shift = field.part * width](std::uint64_t bits) {
    return static_cast<float>(static_cast<std::int32_t>((bits >> shift) & ((1U << width) - 1)));
  };
  if (column.is_plain_bits() && field.exact->kind != Roles::Exact::Kind::time)
    return decode_bits(column, length(keep), out, part);
  column.read_cells(length(keep), [&](Index i, const Cell& cell) {
    const auto bits = keep[to_size(i)] != 0 ? exact_bits(cell, field, i) : std::nullopt;
    out[i] = bits ? part(*bits) : std::numeric_limits<float>::quiet_NaN();
  });
  return true;
}

/// The bits that a stored row has for an exact column, or nullopt for a null or for no row.
inline std::optional<std::uint64_t> exact_in(const float* row, const Roles::Exact& exact) {
  if (row == nullptr || is_nan(row[exact.first])) return std::nullopt;
  std::uint64_t bits = 0;
  for (std::size_t part = 0; part < exact.parts(); ++part)
    bits |= static_cast<std::uint64_t>(row[exact.first + part]) << (part * Roles::Exact::part_bits);
  return bits;
}

}  // namespace ddpstream::detail
