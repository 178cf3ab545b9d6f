#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <type_traits>

#include <arrow/util/float16.h>

#include "ddpstream/table/detail/decode/categories.hpp"
#include "ddpstream/table/detail/spec/roles.hpp"

namespace ddpstream::detail {

/// Reads a column of texts or lists sequentially, as the bytes of each cell. A list's elements are
/// int64 or float32, and a null cell is empty. Those of a categorical list are their
/// `stored_category`.
class VarLenReader {
 public:
  /// With `see`, the elements of a categorical list are passed to that, and are not looked up.
  VarLenReader(RowGroup& group, const Field& field, Roles::VarLen::Kind kind,
               std::function<void(const Cell&)> see = {})
      : field_{&field}, kind_{kind}, see_{std::move(see)} {
    if (field.type.element == ValueKind::other) {
      texts_.emplace(&group, field);
    } else {
      lists_ = group.column(field.leaf);
    }
  }

  /// Reads the next cells, at most `tile_rows` of them.
  void read(std::span<std::string> cells) {
    for (std::string& cell : cells) cell.clear();
    if (texts_) {
      return texts_->read_cells(length(cells), [&](Index i, const Cell& cell) {
        if (const auto* text = std::get_if<std::string_view>(&cell)) cells[to_size(i)] = *text;
      });
    }
    for (Index row = 0; std::string& cell : cells) read_list(cell, row++);
  }

 private:
  /// Parquet has a definition and a repetition level per element, and one pair for an empty list.
  void read_list(std::string& cell, Index row) {
    const parquet::ColumnDescriptor& column = *lists_->descr();
    const int present = column.max_definition_level();
    const bool nullable = column.schema_node()->is_optional();
    const std::size_t size = kind_ == Roles::VarLen::Kind::floats ? sizeof(float) : sizeof(Index);
    for (bool begun = false;; begun = true, ++level_) {
      if (level_ == levels_ && !refill()) {
        if (begun) return;
        throw parquet::ParquetException{"column \"", *field_->name, "\" ends early"};
      }
      if (begun && repetitions_[level_] == 0) return;
      if (definitions_[level_] == present) {
        cell.append(values_, std::exchange(byte_, byte_ + size), size);
      } else if (nullable && definitions_[level_] == present - 1) {
        if (kind_ != Roles::VarLen::Kind::codes)
          throw BadValue{field_, row, "a null within a list", "remove or replace it"};
        cell.append(size, '\xff');  // -1
      }
    }
  }

  bool refill() {
    const bool is_unsigned = field_->type.element == ValueKind::unsigned_integer;
    switch (lists_->type()) {
      case parquet::Type::BOOLEAN:
        return refill_as<parquet::BooleanType>();
      case parquet::Type::INT32:
        return is_unsigned ? refill_as<parquet::Int32Type, std::uint32_t>()
                           : refill_as<parquet::Int32Type>();
      case parquet::Type::INT64:
        return is_unsigned ? refill_as<parquet::Int64Type, std::uint64_t>()
                           : refill_as<parquet::Int64Type>();
      case parquet::Type::BYTE_ARRAY:
        return refill_as<parquet::ByteArrayType>();
      case parquet::Type::FIXED_LEN_BYTE_ARRAY:
        return refill_as<parquet::FLBAType>();
      case parquet::Type::FLOAT:
        return refill_as<parquet::FloatType>();
      default:
        return refill_as<parquet::DoubleType>();
    }
  }

  template <class Stored, class T = Stored::c_type>
  bool refill_as() {
    std::array<typename Stored::c_type, tile_rows> stored;  // NOLINT(*-member-init)
    std::int64_t count = 0;
    // NOLINTNEXTLINE(*-static-cast-downcast): refill() has asked its type
    auto& reader = static_cast<parquet::TypedColumnReader<Stored>&>(*lists_);
    levels_ = to_size(reader.ReadBatch(tile_rows, definitions_.data(), repetitions_.data(),
                                       stored.data(), &count));
    const auto keep = [&](const auto& convert) {
      std::array<decltype(convert(T{})), tile_rows> elements;  // NOLINT(*-member-init)
      for (std::size_t i = 0; i < to_size(count); ++i)
        elements[i] = convert(static_cast<T>(stored[i]));
      // NOLINTNEXTLINE(*-reinterpret-cast)
      values_.assign(reinterpret_cast<const char*>(elements.data()),
                     to_size(count) * sizeof elements[0]);
    };
    if constexpr (std::same_as<Stored, parquet::FLBAType>) {
      if (kind_ == Roles::VarLen::Kind::codes)
        throw BadValue{field_, 0, "a float16 category", "store it as an integer"};
      keep([](const T& value) {
        return arrow::util::Float16::FromLittleEndian(value.ptr).ToFloat();
      });
    } else if (kind_ == Roles::VarLen::Kind::codes) {
      keep([this](const T& value) { return this->category_of(value); });
    } else if constexpr (std::is_arithmetic_v<T>) {
      keep([](T value) {
        return static_cast<std::conditional_t<std::floating_point<T>, float, Index>>(value);
      });
    }
    level_ = byte_ = 0;
    return levels_ > 0;
  }

  template <class T>
  Index category_of(const T& value) {
    if constexpr (std::integral<T> && !std::same_as<T, bool>) {
      if (field_->buckets > 0 && field_->marks == nullptr)
        return bucket_of(static_cast<std::uint64_t>(value), field_->buckets);
      if (std::is_signed_v<T> && !see_ && field_->marks == nullptr &&
          field_->type.element == ValueKind::integer) {
        const std::uint32_t number = field_->dictionary->find(static_cast<std::int64_t>(value));
        if (number != KeyTable::absent) return number;
      }
    }
    const Cell cell = to_cell(value, field_->type);
    if (field_->marks != nullptr && field_->marks->has(cell)) return -1;
    if (!see_) return stored_category(cell, *field_, 0, buffer_);
    see_(cell);
    return 0;
  }

  const Field* field_;
  Roles::VarLen::Kind kind_;
  std::function<void(const Cell&)> see_;
  std::string buffer_;
  std::optional<ColumnReader> texts_;
  std::shared_ptr<parquet::ColumnReader> lists_;

  std::array<std::int16_t, tile_rows> definitions_{};
  std::array<std::int16_t, tile_rows> repetitions_{};
  std::string values_;
  std::size_t levels_ = 0;
  std::size_t level_ = 0;
  std::size_t byte_ = 0;
};

}  // namespace ddpstream::detail
