#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <arrow/array.h>
#include <arrow/io/memory.h>
#include <arrow/json/options.h>
#include <arrow/json/reader.h>
#include <arrow/record_batch.h>
#include <arrow/table.h>

#include "ddpstream/table/detail/base/unwrap.hpp"

// Access to Arrow's nested values, whether they came from JSON or from Parquet.
namespace ddpstream::detail {

/// One value, which is null if it is absent or has another type than the caller asks for.
class Nested {
 public:
  Nested() = default;
  Nested(std::shared_ptr<arrow::Array> array, Index row) : array_{std::move(array)}, row_{row} {}

  static std::vector<Nested> rows_of(const arrow::Table& table, std::string_view name) {
    std::vector<Nested> rows;
    for (const auto& batch : unwrap(arrow::TableBatchReader{table}.ToRecordBatches(), name)) {
      const auto all = unwrap(batch->ToStructArray(), name);
      for (Index row = 0; row < all->length(); ++row) rows.emplace_back(all, row);
    }
    return rows;
  }

  /// The `fields` of each line of JSON.
  static std::vector<Nested> rows_of(const std::shared_ptr<arrow::Buffer>& json,
                                     arrow::FieldVector fields, std::string_view name) {
    if (json->size() == 0) return {};
    arrow::json::ReadOptions reading;
    reading.use_threads = false;
    reading.block_size = 64 << 20;  // The longest line.
    arrow::json::ParseOptions parsing;
    parsing.explicit_schema = arrow::schema(std::move(fields));
    parsing.unexpected_field_behavior = arrow::json::UnexpectedFieldBehavior::Ignore;
    const auto input = std::make_shared<arrow::io::BufferReader>(json);
    const auto reader =
        arrow::json::TableReader::Make(arrow::default_memory_pool(), input, reading, parsing);
    return rows_of(*unwrap(unwrap(reader, name)->Read(), name), name);
  }

  /// One field of a JSON object. It is null if the text is empty.
  static Nested field_of(std::string json, const std::shared_ptr<arrow::Field>& field,
                         std::string_view name) {
    const auto rows = rows_of(arrow::Buffer::FromString(std::move(json)), {field}, name);
    return rows.empty() ? Nested{} : rows[0][field->name()];
  }

  explicit operator bool() const { return array_ && array_->IsValid(row_); }

  /// A field of a struct, or an entry of a map.
  Nested operator[](const std::string& key) const {
    if (const auto* fields = as<arrow::StructArray>()) return {fields->GetFieldByName(key), row_};
    if (const auto* map = as<arrow::MapArray>()) {
      for (Index i = map->value_offset(row_); i < map->value_offset(row_ + 1); ++i) {
        if (Nested{map->keys(), i}.text() == key) return {map->items(), i};
      }
    }
    return {};
  }

  [[nodiscard]] std::string text() const {
    if (const auto* texts = as<arrow::StringArray>()) return texts->GetString(row_);
    return "";
  }

  [[nodiscard]] Index number() const {
    if (const auto* longs = as<arrow::Int64Array>()) return longs->Value(row_);
    const auto* numbers = as<arrow::Int32Array>();
    return numbers != nullptr ? numbers->Value(row_) : 0;
  }

  [[nodiscard]] std::vector<Nested> items() const {
    std::vector<Nested> all;
    if (const auto* list = as<arrow::ListArray>()) {
      for (Index i = list->value_offset(row_); i < list->value_offset(row_ + 1); ++i)
        all.emplace_back(list->values(), i);
    }
    return all;
  }

  [[nodiscard]] std::vector<std::string> texts() const {
    std::vector<std::string> all;
    for (const Nested& item : items()) all.push_back(item.text());
    return all;
  }

 private:
  template <class Array>
  [[nodiscard]] const Array* as() const {
    return *this ? dynamic_cast<const Array*>(array_.get()) : nullptr;
  }

  std::shared_ptr<arrow::Array> array_;
  Index row_ = 0;
};

}  // namespace ddpstream::detail
