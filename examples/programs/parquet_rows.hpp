#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include <arrow/array/builder_primitive.h>
#include <arrow/io/interfaces.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <arrow/table.h>
#include <arrow/table_builder.h>
#include <arrow/util/utf8.h>
#include <parquet/arrow/writer.h>

#include <ddpstream/ddpstream.hpp>

#include "output_file.hpp"

// Writes a table's keys and times as Parquet, without rounding.

/// The narrowest type for each part of the keys of a table's groups.
inline arrow::DataTypeVector key_types(const auto& groups) {
  arrow::util::InitializeUTF8();
  arrow::DataTypeVector types;
  ddpstream::for_each_key(groups, [&](const ddpstream::Key& key) {
    types.resize(key.parts().size());
    for (std::size_t i = 0; i < types.size(); ++i) {
      const auto* text = std::get_if<std::string>(&key.parts()[i]);
      if (!types[i]) types[i] = text != nullptr ? arrow::utf8() : arrow::int64();
      if (text != nullptr && !arrow::util::ValidateUTF8(*text)) types[i] = arrow::binary();
      if (std::holds_alternative<std::uint64_t>(key.parts()[i])) types[i] = arrow::uint64();
    }
  });
  return types;
}

inline std::shared_ptr<arrow::Scalar> scalar_of(const ddpstream::Key::Part& part,
                                                const std::shared_ptr<arrow::DataType>& type) {
  if (const auto* text = std::get_if<std::string>(&part)) {
    return arrow::MakeScalar(type, arrow::Buffer::FromString(*text)).ValueOrDie();
  }
  if (const auto* large = std::get_if<std::uint64_t>(&part)) return arrow::MakeScalar(*large);
  const std::int64_t number = std::get<std::int64_t>(part);
  if (number >= 0 || type->id() == arrow::Type::INT64)
    return arrow::MakeScalar(type, number).ValueOrDie();
  throw ddpstream::Error{"no Parquet type holds both the key " + std::to_string(number) +
                         " and those beyond 2^63; write CSV"};
}

inline arrow::TimeUnit::type arrow_unit(std::chrono::nanoseconds tick) {
  int unit = arrow::TimeUnit::NANO;
  for (auto size = tick.count(); size > 1; size /= 1000) --unit;
  return static_cast<arrow::TimeUnit::type>(unit);
}

inline std::shared_ptr<arrow::Scalar> scalar_of(const ddpstream::Time& time) {
  using ddpstream::Time;
  const Time::Value value = time.typed_value();
  if (const auto* integer = std::get_if<std::int64_t>(&value)) return arrow::MakeScalar(*integer);
  if (const auto* real = std::get_if<double>(&value)) return arrow::MakeScalar(*real);
  if (const auto* date = std::get_if<std::chrono::sys_days>(&value))
    return std::make_shared<arrow::Date32Scalar>(date->time_since_epoch().count());
  if (const auto* duration = std::get_if<Time::Duration>(&value))
    return std::make_shared<arrow::DurationScalar>(duration->ticks, arrow_unit(duration->tick));
  const auto& [elapsed, utc] = std::get<Time::Timestamp>(value);
  return std::make_shared<arrow::TimestampScalar>(elapsed.ticks, arrow_unit(elapsed.tick),
                                                  utc ? "UTC" : "");
}

/// A time becomes its text.
inline std::shared_ptr<arrow::Scalar> scalar_of_value(const ddpstream::ColumnValue& value) {
  const auto convert = []<class T>(const T& own) -> std::shared_ptr<arrow::Scalar> {
    if constexpr (std::is_arithmetic_v<T>) {
      return arrow::MakeScalar(own);
    } else if constexpr (std::same_as<T, std::string_view>) {
      return arrow::MakeScalar(std::string{own});
    } else {
      return arrow::MakeScalar(own ? own->to_string() : "");
    }
  };
  return std::visit(convert, value);
}

/// Rows of any scalars, and then floats. The first row gives the types.
class ParquetRows {
 public:
  ParquetRows(OutputFile& file, std::vector<std::string> names)
      : sink_{std::make_shared<Sink>()}, file_{&file}, names_{std::move(names)} {}

  void add(const arrow::ScalarVector& scalars, std::span<const float> floats) {
    if (!rows_) begin(scalars);
    int column = 0;
    for (const auto& scalar : scalars) checked(rows_->GetField(column++)->AppendScalar(*scalar));
    for (const float value : floats)
      checked(rows_->GetFieldAs<arrow::FloatBuilder>(column++)->Append(value));
    if (rows_->GetField(0)->length() * column >= values_in_a_group) flush();
  }

  void finish() {
    if (!rows_) begin({});
    flush();
    checked(writer_->Close());
    file_->write(sink_->bytes);
  }

 private:
  static constexpr std::int64_t values_in_a_group = 1 << 22;

  /// Buffers a row group until it is written to the file.
  struct Sink : arrow::io::OutputStream {  // NOLINT(misc-multiple-inheritance): that is Arrow's
    std::string bytes;
    std::int64_t written = 0;

    arrow::Status Close() override { return {}; }
    bool closed() const override { return false; }
    arrow::Result<std::int64_t> Tell() const override { return written; }
    using arrow::io::OutputStream::Write;
    arrow::Status Write(const void* data, std::int64_t size) override {
      bytes.append(static_cast<const char*>(data), static_cast<std::size_t>(size));
      written += size;
      return {};
    }
  };

  static void checked(const arrow::Status& status) {
    if (!status.ok()) throw ddpstream::Error{"cannot write Parquet: " + status.message()};
  }
  template <class T>
  static T checked(arrow::Result<T> result) {
    checked(result.status());
    return std::move(result).ValueUnsafe();
  }

  void begin(const arrow::ScalarVector& scalars) {
    arrow::FieldVector fields;
    for (const std::string& name : names_) {
      fields.push_back(arrow::field(
          name, fields.size() < scalars.size() ? scalars[fields.size()]->type : arrow::float32()));
    }
    const auto schema = arrow::schema(fields);
    arrow::MemoryPool* pool = arrow::default_memory_pool();
    rows_ = checked(arrow::RecordBatchBuilder::Make(schema, pool));
    writer_ = checked(parquet::arrow::FileWriter::Open(
        *schema, pool, sink_,
        parquet::WriterProperties::Builder{}.compression(arrow::Compression::SNAPPY)->build(),
        parquet::ArrowWriterProperties::Builder{}.store_schema()->build()));
  }

  void flush() {
    checked(
        writer_->WriteTable(*checked(arrow::Table::FromRecordBatches({checked(rows_->Flush())}))));
    file_->write(std::exchange(sink_->bytes, {}));
  }

  std::shared_ptr<Sink> sink_;
  OutputFile* file_;
  std::vector<std::string> names_;
  std::unique_ptr<arrow::RecordBatchBuilder> rows_;
  std::unique_ptr<parquet::arrow::FileWriter> writer_;
};
