#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <limits>
#include <string>
#include <string_view>
#include <variant>

#include "ddpstream/table/detail/base/key_table.hpp"
#include "ddpstream/table/detail/decode/tile_decoder.hpp"

namespace ddpstream::detail {

/// A cell's category as text, so that it does not depend on the stored type: 7, 7.0 and "7" are
/// equal. The result is empty for null, and may point into `buffer`.
inline std::string_view category_in(const Cell& cell, const ColumnType& type, std::string& buffer) {
  if (const auto* text = std::get_if<std::string_view>(&cell)) {
    if (*text == "true" || *text == "TRUE") return "True";
    if (*text == "false" || *text == "FALSE") return "False";
    const std::string_view whole = text->substr(0, text->size() - 2);
    return text->ends_with(".0") && parse_number<std::int64_t>(whole) ? whole : *text;
  }
  if (const auto* time = std::get_if<Time>(&cell)) return buffer = time->to_string();
  const auto number = number_in(cell);
  if (!number) return {};
  if (type.kind == ValueKind::boolean) return *number != 0 ? "True" : "False";
  const auto format = [&](auto value) -> std::string_view {
    buffer.resize(32);
    return {buffer.data(), std::to_chars(buffer.data(), buffer.data() + buffer.size(), value).ptr};
  };
  const auto real = static_cast<double>(*number);
  if (real == std::floor(real) && *number >= -0x1p63L && *number < 0x1p64L) {
    if (std::abs(real) < 0x1p53) return format(static_cast<std::int64_t>(real));
    return real < 0 ? format(static_cast<std::int64_t>(*number))
                    : format(static_cast<std::uint64_t>(*number));
  }
  return std::holds_alternative<float>(cell) ? format(static_cast<float>(real)) : format(real);
}

/// What a column's dictionary has for a cell. An exact text is not made canonical.
inline std::string_view entry_for(const Cell& cell, const Field& field, std::string& buffer) {
  const auto* text = field.exact != nullptr ? std::get_if<std::string_view>(&cell) : nullptr;
  if (text != nullptr) return *text;
  if (field.type.element == ValueKind::boolean)
    return category_in(cell, {ValueKind::boolean}, buffer);
  return category_in(cell, field.type, buffer);
}

/// Models depend on these buckets, so they never change. An id has the same bucket whether it is
/// stored as signed, as unsigned or as text.
inline Index bucket_of(std::uint64_t bits, Index buckets) {
  return static_cast<Index>(((hash_words(bits) >> 24U) * static_cast<std::uint64_t>(buckets)) >>
                            40U);
}

inline Index bucket_of(std::string_view category, Index buckets) {
  if (const auto number = parse_number<std::int64_t>(category))
    return bucket_of(static_cast<std::uint64_t>(*number), buckets);
  const auto large = parse_number<std::uint64_t>(category);
  return bucket_of(large ? *large : hash_bytes(category), buckets);
}

[[noreturn]] inline void fail_not_indexed(const Field& field, Index row) {
  throw BadValue{&field, row, "a value that was not indexed", "start again, with an empty cache"};
}

/// A cell's bucket, or its index in its column's dictionary. It is -1 for null.
inline Index stored_category(const Cell& cell, const Field& field, Index row, std::string& buffer) {
  const std::string_view value = entry_for(cell, field, buffer);
  if (value.empty()) return -1;
  if (field.buckets > 0) return bucket_of(value, field.buckets);
  const std::uint32_t number = field.dictionary->find(value);
  if (number != KeyTable::absent) return number;
  fail_not_indexed(field, row);
}

/// Whether a column's categories can be read as int64, without going through their text.
inline bool has_integer_categories(const ColumnReader& column) {
  return column.is_plain_bits() && column.field().type.kind == ValueKind::integer;
}

/// The next values of such a column. Those that are not null are moved to the front.
struct IntegerTile {  // NOLINT(*-member-init): written before read
  std::array<std::int64_t, tile_rows> values;
  std::array<std::uint8_t, tile_rows> is_null{};
  std::size_t count;

  IntegerTile(ColumnReader& column, Index rows) : count{to_size(rows)} {  // NOLINT(*-member-init)
    if (!column.read_numbers<std::int64_t>(rows, values.data(), 0, is_null.data())) return;
    count = 0;
    for (std::size_t i = 0; i < to_size(rows); ++i) {
      if (is_null[i] == 0) values[count++] = values[i];
    }
  }

  std::int64_t operator()(std::size_t i) const { return values[i]; }
};

/// Remembers what was made of a few texts, by their addresses. Within one page of a column that is
/// stored with a dictionary, equal texts have one address.
class RecentTexts {
 public:
  Index get(std::string_view text, const auto& make) {
    // NOLINTNEXTLINE(*-reinterpret-cast)
    auto& [known, result] =
        entries_[mix(std::bit_cast<std::uintptr_t>(text.data())) % entries_.size()];
    if (known.data() != text.data() || known.size() != text.size() || text.empty())
      std::tie(known, result) = std::pair{text, make()};
    return result;
  }

 private:
  std::array<std::pair<std::string_view, Index>, 64> entries_{};
};

/// Calls `take(i, make(i, cell))` for a column's next cells, but may skip `make` for a text that it
/// has seen.
void map_categories(ColumnReader& column, Index rows, const auto& make, const auto& take) {
  if (!column.is_plain_text())
    return column.read_cells(rows, [&](Index i, const Cell& cell) { take(i, make(i, cell)); });
  column.read_texts(rows, [&](Index at, std::span<const parquet::ByteArray> values,
                              std::span<const std::int16_t> levels) {
    RecentTexts recent;
    for (auto value = values.begin(); const std::int16_t present : levels) {
      const std::string_view text =
          present != 0 ? static_cast<std::string_view>(*value++) : std::string_view{};
      take(at, recent.get(text, [&] { return make(at, present != 0 ? Cell{text} : Cell{}); }));
      ++at;
    }
  });
}

/// Like `decode_floats`, but writes each value's `stored_category`.
inline bool decode_categories(ColumnReader& column, Keep keep, float* out) {
  const Field& field = column.field();
  if (field.buckets > 0 && column.is_plain_bits()) {
    return decode_bits(column, length(keep), out, [&](std::uint64_t bits) {
      return static_cast<float>(bucket_of(bits, field.buckets));
    });
  }
  constexpr float null = std::numeric_limits<float>::quiet_NaN();
  if (field.buckets == 0 && has_integer_categories(column)) {
    const IntegerTile tile{column, length(keep)};
    Index row = 0;
    std::fill_n(out, keep.size(), null);
    field.dictionary->find_each(tile.count, tile, [&](std::size_t /*i*/, std::uint32_t number) {
      while (tile.is_null[to_size(row)] != 0) ++row;
      if (number == KeyTable::absent) fail_not_indexed(field, row);
      out[row++] = static_cast<float>(number);
    });
    return tile.count < keep.size();
  }
  bool any_null = false;
  std::string buffer;
  map_categories(
      column, length(keep),
      [&](Index i, const Cell& cell) { return stored_category(cell, field, i, buffer); },
      [&](Index i, Index number) {
        any_null |= number < 0;
        out[i] = number < 0 ? null : static_cast<float>(number);
      });
  return any_null;
}

}  // namespace ddpstream::detail
