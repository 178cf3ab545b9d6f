#pragma once

#include <cmath>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <parquet/column_writer.h>
#include <parquet/file_writer.h>

#include "ddpstream/table/detail/source/csv_dialect.hpp"
#include "ddpstream/table/detail/source/csv_reader.hpp"
#include "ddpstream/table/detail/source/footer.hpp"
#include "ddpstream/table/detail/spec/table_spec.hpp"

// CSV has no random access, so each file is converted to Parquet once and later code sees only
// Parquet. A column's type is determined by its role, and never inferred from its values.
namespace ddpstream::detail {

/// Thrown when a value has two readings, and its own file does not show which is meant.
struct AmbiguousValue : Error {
  using Error::Error;
};

class CsvConversion {
 public:
  CsvConversion(const SourceFile& file, const TableSpec& spec)
      : file_{&file},
        spec_{&spec},
        wanted_{spec.named_columns()},
        reader_{file, wanted_},
        dialect_{spec.options, reader_.separator()} {
    std::vector<std::string> names = reader_.header();
    for (std::size_t cell = 0; cell < names.size(); ++cell) {
      // pandas and R leave the column of row numbers unnamed.
      const bool is_unnamed = names[cell].empty();
      if (is_unnamed) names[cell] = CsvReader::unnamed(cell);
      if (is_unnamed &&
          (!TableSpec::has(wanted_, names[cell]) || TableSpec::has(reader_.header(), names[cell])))
        continue;
      columns_.push_back({.name = names[cell], .cell = cell, .role = role_of(names[cell], spec)});
    }
    require_few_columns(length(columns_), file.name);
    // Otherwise a misspelt key would be reported as a feature that is not a number.
    const auto require = [&](const std::string& name) {
      if (!name.empty() && file.partition(name) == nullptr && !TableSpec::has(names, name))
        fail_no_column(file.name, name, names);
    };
    std::ranges::for_each(spec.keys, require);
    require(spec.time);
    infer_dialect();
  }

  [[nodiscard]] CsvDialect& dialect() { return dialect_; }

  void write_to(const std::shared_ptr<arrow::io::OutputStream>& sink) {
    const auto properties =
        parquet::WriterProperties::Builder{}.disable_dictionary()->enable_page_checksum()->build();
    const auto writer = parquet::ParquetFileWriter::Open(sink, schema(), properties);
    const auto in_use =
        std::ranges::count_if(columns_, [](const Column& c) { return c.role != Role::unused; });
    const std::size_t group_rows =
        std::max<std::size_t>(256, (std::size_t{1} << 19U) / to_size(in_use + 1));
    std::uint64_t hash = 0;
    const auto add_to_hash = [&hash](const Column& column, std::string_view text) {
      if (column.role != Role::unused) hash = hash_step(hash, hash_bytes(text));
    };
    for (const Column& column : columns_) add_to_hash(column, column.name);
    reader_.for_each_row([&](Index line, std::span<const std::string_view> cells) {
      for (Column& column : columns_) {
        add(column, cells[column.cell], line);
        add_to_hash(column, cells[column.cell]);
      }
      lines_.push_back(line);
      if (lines_.size() == group_rows) flush(*writer);
      return true;
    });
    if (!lines_.empty()) flush(*writer);
    writer->AddKeyValueMetadata(arrow::key_value_metadata({cells_entry}, {std::to_string(hash)}));
    writer->Close();
  }

 private:
  enum class Role : unsigned char {
    unused,     ///< Kept as nulls, so that its name is known.
    number,     ///< A double.
    key,        ///< Verbatim text: a key or category. Only "" is null, since NA may be Namibia.
    time,       ///< Text, in a canonical form that `Time::parse` reads.
    formatted,  ///< Verbatim text: a time in the user's `time_format`.
    compared,   ///< A filter's column: canonical if a number or a date, and else verbatim.
  };

  struct Column {
    std::string name;
    std::size_t cell;
    Role role;
    std::vector<std::int16_t> present{};
    std::vector<double> numbers{};
    std::vector<std::string> texts{};
    bool has_numbers = false;
    std::string word{};  ///< The first cell that was parsed as a boolean.
  };

  static Role role_of(const std::string& name, const TableSpec& spec) {
    if (TableSpec::has(spec.keys, name)) return Role::key;
    if (same_but_for_case(spec.time, name)) return spec.time_pattern ? Role::formatted : Role::time;
    const Columns& roles = spec.roles();
    if (TableSpec::has(roles.categorical, name) || TableSpec::has(roles.text, name))
      return Role::key;
    if (TableSpec::has(spec.role_columns(), name)) return Role::number;
    const auto& options = spec.options;
    const bool is_named = TableSpec::has(roles.columns, name);
    const bool feature = spec.has_default_features() ? !TableSpec::has(options.drop, name) &&
                                                           !is_row_numbers(name) && !is_named
                                                     : TableSpec::has(options.features, name);
    if (feature || same_but_for_case(options.label, name)) return Role::number;
    if (is_named) return Role::key;
    return spec.compares(name) ? Role::compared : Role::unused;
  }

  /// Reads rows until the decimal mark and date order are known, which usually takes a few.
  void infer_dialect() {
    const bool has_times = std::ranges::any_of(columns_, [](const Column& column) {
      return column.role == Role::time || column.role == Role::compared;
    });
    CsvReader{*file_, wanted_}.for_each_row(
        [&](Index /*line*/, std::span<const std::string_view> cells) {
          for (const Column& column : columns_) {
            if (column.role == Role::unused || column.role == Role::key ||
                column.role == Role::formatted || is_marked(cells[column.cell]))
              continue;
            dialect_.learn_from_number(trimmed(cells[column.cell]));
            if (column.role != Role::number) dialect_.learn_from_time(trimmed(cells[column.cell]));
          }
          return !dialect_.knows_enough(has_times);
        });
  }

  /// Matches text null marks only. Numeric marks are matched by value when the rows are decoded.
  [[nodiscard]] bool is_marked(std::string_view cell) const {
    return std::ranges::any_of(spec_->options.null_marks, [&](const std::string& mark) {
      return mark == trimmed(cell) && !parse_number<double>(mark);
    });
  }

  void add(Column& column, std::string_view cell, Index line) const {
    const std::string_view text = trimmed(cell);
    const auto refuse = [&](std::string_view why) {
      const std::string message = join({file_->name, ": line ", line, ", column \"", column.name,
                                        "\": ", quote(cell), " ", why});
      if (dialect_.is_undecided(text)) throw AmbiguousValue{message};
      throw Error{message};
    };
    bool present = column.role != Role::unused && !cell.empty() &&
                   (column.role == Role::key || !is_marked(cell));
    if (present && column.role == Role::number) {
      auto number = dialect_.number(text);
      column.has_numbers |= number && !std::isnan(*number);
      if (!number && column.word.empty()) column.word = text;
      if (!number) number = parse_boolean(text);
      if (!number) return refuse(dialect_.why_not_a_number(text));
      // In a column of rainfall, T means "trace" and not true.
      if (column.has_numbers && !column.word.empty()) {
        return refuse(join({"makes a column of both numbers and words such as ", quote(column.word),
                            "; fix those, or give them as null marks"}));
      }
      present = !std::isnan(*number);
      if (present) column.numbers.push_back(static_cast<double>(*number));
    } else if (present && column.role == Role::time) {
      present = !is_null_text(text);
      auto canonical = dialect_.canonical(text);
      if (present && !canonical) return refuse(dialect_.why_not_canonical(text));
      if (present) column.texts.push_back(std::move(*canonical));
    } else if (present) {
      const auto canonical =
          column.role == Role::compared ? dialect_.canonical(text) : std::nullopt;
      column.texts.push_back(canonical.value_or(std::string{cell}));
    }
    column.present.push_back(present ? 1 : 0);
  }

  [[nodiscard]] std::shared_ptr<parquet::schema::GroupNode> schema() const {
    using parquet::Repetition;
    using parquet::schema::PrimitiveNode;
    parquet::schema::NodeVector fields;
    for (const Column& column : columns_) {
      const auto type =
          column.role == Role::number ? parquet::Type::DOUBLE : parquet::Type::BYTE_ARRAY;
      fields.push_back(PrimitiveNode::Make(column.name, Repetition::OPTIONAL, type));
    }
    fields.push_back(
        PrimitiveNode::Make(std::string{line_column}, Repetition::REQUIRED, parquet::Type::INT64));
    return std::static_pointer_cast<parquet::schema::GroupNode>(
        parquet::schema::GroupNode::Make("csv", Repetition::REQUIRED, fields));
  }

  void flush(parquet::ParquetFileWriter& writer) {
    parquet::RowGroupWriter* group = writer.AppendRowGroup();
    const auto write = [&]<class Type>(Type /*type*/, const std::int16_t* present,
                                       const auto& values) {
      // NOLINTNEXTLINE(*-static-cast-downcast): schema() has given it this type
      static_cast<parquet::TypedColumnWriter<Type>*>(group->NextColumn())
          ->WriteBatch(length(lines_), present, nullptr, values.data());
    };
    for (Column& column : columns_) {
      if (column.role == Role::number) {
        write(parquet::DoubleType{}, column.present.data(), column.numbers);
      } else {
        const std::vector<parquet::ByteArray> texts(column.texts.begin(), column.texts.end());
        write(parquet::ByteArrayType{}, column.present.data(), texts);
      }
      column.present.clear();
      column.numbers.clear();
      column.texts.clear();
    }
    write(parquet::Int64Type{}, nullptr, lines_);
    lines_.clear();
  }

  const SourceFile* file_;
  const TableSpec* spec_;
  std::vector<std::string> wanted_;
  CsvReader reader_;
  CsvDialect dialect_;
  std::vector<Column> columns_;
  std::vector<std::int64_t> lines_;
};

}  // namespace ddpstream::detail
