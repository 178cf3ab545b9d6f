#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <utility>

#include <parquet/column_reader.h>

#include "ddpstream/table/detail/schema/cells.hpp"
#include "ddpstream/table/detail/schema/fields.hpp"

namespace ddpstream::detail {

/// Rows are decoded this many at a time at most, so that they are converted while in the L1 cache.
inline constexpr Index tile_rows = 1024;

/// Reads one column of one row group from top to bottom, up to `tile_rows` rows in a call.
class ColumnReader {
 public:
  /// `row_group` may be null for a field that is not stored in the file, such as a partition.
  ColumnReader(RowGroup* row_group, const Field& field)
      : field_{&field},
        reader_{row_group != nullptr && field.leaf >= 0 ? row_group->column(field.leaf) : nullptr},
        range_{row_group != nullptr ? row_group->range : std::pair<Index, Index>{}} {}

  [[nodiscard]] const Field& field() const { return *field_; }

  /// Calls `take(i, cell)` for the next `rows` values. A text is valid only during the call.
  void read_cells(Index rows, const std::function<void(Index, const Cell&)>& take) {
    const auto give = [&](Index i, const Cell& cell) {
      take(i, field_->marks != nullptr && field_->marks->has(cell) ? Cell{} : scaled(cell));
    };
    if (field_->is_range) {
      auto& [next, step] = range_;
      for (Index i = 0; i < rows; ++i, next += step) give(i, static_cast<long double>(next));
      return;
    }
    if (!reader_) {
      const Partition* partition = field_->partition;
      const Cell cell = partition != nullptr && partition->value
                            ? Cell{std::string_view{*partition->value}}
                            : Cell{};
      for (Index i = 0; i < rows; ++i) give(i, cell);
      return;
    }
    read(rows, [&](Index at, const auto& values, std::span<const std::int16_t> levels) {
      auto value = values.begin();
      for (const std::int16_t present : levels)
        give(at++, present != 0 ? cell_of(*value++) : Cell{});
    });
  }

  /// Whether `read_numbers` can read this column as `Number`: as floats for any numeric column, or
  /// as integers if that is exact.
  template <class Number>
  [[nodiscard]] bool is_plain() const {
    const ValueKind kind = field_->type.kind;
    if (!reader_ || reader_->type() == parquet::Type::INT96 || field_->factor != 1) return false;
    if (field_->marks != nullptr && field_->marks->apply_to(kind)) return false;
    if (std::integral<Number>) return kind == ValueKind::integer || kind == ValueKind::calendar;
    return kind == ValueKind::integer || kind == ValueKind::real || kind == ValueKind::boolean ||
           kind == ValueKind::unsigned_integer;
  }

  /// Whether `read_numbers` can read the bits of this column's signed or unsigned integers.
  [[nodiscard]] bool is_plain_bits() const {
    return is_plain<float>() && field_->type.kind <= ValueKind::unsigned_integer;
  }

  /// Whether `read_texts` can read this column.
  [[nodiscard]] bool is_plain_text() const {
    return reader_ && reader_->type() == parquet::Type::BYTE_ARRAY &&
           field_->type.kind == ValueKind::text && field_->marks == nullptr;
  }

  /// Calls `take(first row, non-null values, definition levels)` for each page's part of the rows.
  void read_texts(Index rows, const auto& take) { read_as<parquet::ByteArrayType>(rows, take); }

  /// The fast path. For a null value it writes `null`, and a 1 in `marks` if that is given. Returns
  /// whether any value was null.
  template <class Number>
  bool read_numbers(Index rows, Number* out, Number null, std::uint8_t* marks = nullptr) {
    bool any_null = false;
    read(rows,
         [&]<class T>(Index at, std::span<const T> values, std::span<const std::int16_t> levels) {
           if constexpr (std::is_arithmetic_v<T>) {
             Number* place = out + at;
             if (values.size() == levels.size()) {
               for (const T value : values) *place++ = static_cast<Number>(value);
               return;
             }
             any_null = true;
             auto value = values.begin();
             for (const std::int16_t present : levels)
               *place++ = present != 0 ? static_cast<Number>(*value++) : null;
             if (marks != nullptr) std::ranges::transform(levels, marks + at, std::logical_not{});
           }
         });
    return any_null;
  }

 private:
  [[nodiscard]] Cell scaled(const Cell& cell) const {
    const auto* number = field_->factor != 1 ? std::get_if<long double>(&cell) : nullptr;
    return number != nullptr ? Cell{*number * static_cast<long double>(field_->factor)} : cell;
  }

  template <class T>
  [[nodiscard]] Cell cell_of(const T& value) {
    if constexpr (std::same_as<T, parquet::FixedLenByteArray>) {
      const auto size = static_cast<std::uint32_t>(reader_->descr()->type_length());
      if (!field_->type.uuid) return to_cell(parquet::ByteArray{size, value.ptr}, field_->type);
      format_uuid({value.ptr, size}, uuid_);
      return std::string_view{uuid_};
    } else {
      return to_cell(value, field_->type);
    }
  }

  /// Calls `take(first row, non-null values, definition levels)`. A level of 0 means null.
  template <class Take>
  void read(Index rows, const Take& take) {
    const bool is_unsigned = field_->type.kind == ValueKind::unsigned_integer;
    switch (reader_->type()) {
      case parquet::Type::BOOLEAN:
        return read_as<parquet::BooleanType>(rows, take);
      case parquet::Type::INT32:
        return is_unsigned ? read_as<parquet::Int32Type, std::uint32_t>(rows, take)
                           : read_as<parquet::Int32Type>(rows, take);
      case parquet::Type::INT64:
        return is_unsigned ? read_as<parquet::Int64Type, std::uint64_t>(rows, take)
                           : read_as<parquet::Int64Type>(rows, take);
      case parquet::Type::INT96:
        return read_as<parquet::Int96Type>(rows, take);
      case parquet::Type::FLOAT:
        return read_as<parquet::FloatType>(rows, take);
      case parquet::Type::DOUBLE:
        return read_as<parquet::DoubleType>(rows, take);
      case parquet::Type::BYTE_ARRAY:
        return read_as<parquet::ByteArrayType>(rows, take);
      default:
        return read_as<parquet::FLBAType>(rows, take);
    }
  }

  template <class Stored, class T = Stored::c_type, class Take>
  void read_as(Index rows, const Take& take) {
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-static-cast-downcast): read() has asked its type
    auto& reader = static_cast<parquet::TypedColumnReader<Stored>&>(*reader_);
    std::array<T, tile_rows> values;             // NOLINT(*-member-init): written before read
    std::array<std::int16_t, tile_rows> levels;  // NOLINT(*-member-init)
    if (reader.descr()->max_definition_level() == 0) levels.fill(1);
    for (Index at = 0; at < rows;) {
      std::int64_t present = 0;
      // The cast is between signed and unsigned integers, which may alias.
      auto* stored =
          reinterpret_cast<Stored::c_type*>(values.data());  // NOLINT(*-reinterpret-cast)
      const Index count = reader.ReadBatch(rows - at, levels.data(), nullptr, stored, &present);
      const std::span<const std::int16_t> used{levels.data(), to_size(count)};
      if (count == 0 || (present < count && std::ranges::count(used, 0) != count - present)) {
        throw parquet::ParquetException{"column \"", *field_->name, "\" ends early"};
      }
      take(at, std::span<const T>{values.data(), to_size(present)}, used);
      at += count;
    }
  }

  const Field* field_;
  std::shared_ptr<parquet::ColumnReader> reader_;  // Null if the column is not in the file.
  std::pair<Index, Index> range_;  // The next value of a pandas range index, and its step.
  std::string uuid_;
};

}  // namespace ddpstream::detail
