#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include <arrow/io/file.h>
#include <arrow/json/from_string.h>
#include <arrow/table.h>
#include <parquet/arrow/writer.h>

#include <ddpstream/table.hpp>

#include "support.hpp"
#include "temporary_folder.hpp"

struct Column {
  std::string name;
  std::shared_ptr<arrow::DataType> type;
  std::string json;
};

inline void write_parquet(const std::filesystem::path& path, const std::vector<Column>& columns,
                          int row_group = 1000) {
  arrow::FieldVector fields;
  arrow::ArrayVector arrays;
  for (const Column& column : columns) {
    fields.push_back(arrow::field(column.name, column.type));
    arrays.push_back(arrow::json::ArrayFromJSONString(column.type, column.json).ValueOrDie());
  }
  std::filesystem::create_directories(path.parent_path());
  const auto file = arrow::io::FileOutputStream::Open(path).ValueOrDie();
  const auto table = arrow::Table::Make(arrow::schema(fields), arrays);
  // Only the zone of a timestamp needs it, and the goldens have the footers that were without.
  parquet::ArrowWriterProperties::Builder properties;
  if (std::ranges::any_of(columns, [](const Column& column) {
        return column.type->id() == arrow::Type::TIMESTAMP;
      }))
    properties.store_schema();
  REQUIRE(parquet::arrow::WriteTable(*table, arrow::default_memory_pool(), file, row_group,
                                     parquet::default_writer_properties(), properties.build())
              .ok());
}

/// Columns `id`, `day`, `value`, and a label `y` that is minus the value.
inline void write_rows(const std::filesystem::path& path, const std::vector<Row>& rows,
                       int row_group = 1000) {
  const auto json = [&](int Row::* field, int sign) {
    std::string text;
    for (const Row& row : rows)
      text += (text.empty() ? "" : ",") + std::to_string(sign * row.*field);
    return "[" + text + "]";
  };
  write_parquet(path,
                {{"id", arrow::int64(), json(&Row::id, 1)},
                 {"day", arrow::int32(), json(&Row::day, 1)},
                 {"value", arrow::float64(), json(&Row::value, 1)},
                 {"y", arrow::int32(), json(&Row::value, -1)}},
                row_group);
}

inline auto table_groups(const std::string& path, ds::TableOptions options = {.label = "y"}) {
  return ds::parquet(path, std::move(options)) | ds::GroupBy{"id"}.order_by("day");
}

inline auto first_feature() {
  return ds::Map{[](const auto& rows) { return static_cast<int>(rows.front().features[0]); }};
}
