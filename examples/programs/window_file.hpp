#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "csv_line.hpp"
#include "parquet_rows.hpp"
#include "samples.hpp"

/// A file whose rows each have a sample's key and time, and some numbers. It is Parquet if it is
/// named so, and else CSV. A plain row has its number as its key, and no times.
///
/// A key of several columns is one text with `/` between them, and after the time each has a column
/// of its own too.
class WindowFile {
 public:
  struct Columns {
    bool step = false;                  ///< Ahead of the key.
    bool target = false;                ///< Its time and its label's name, ahead of the numbers.
    std::vector<std::string> copied{};  ///< The table's `columns`, ahead of the numbers.
    std::vector<std::string> numbers{};
  };

  struct Extras {
    ds::Index step = 0;
    std::optional<ds::Time> target_time{};
    std::string label{};
  };

  template <class Table>
  WindowFile(const std::string& path, const std::vector<std::string>& inputs, const Table& table,
             const Columns& columns)
      : file_{path, inputs},
        has_step_{columns.step},
        has_target_{columns.target},
        copied_{columns.copied} {
    if constexpr (!is_plain<Table>) {
      key_types_ = key_types(table);
      auto first = (table | ds::Take{1} | ds::Replicated{} | ds::Batch{1}).epoch(0);
      time_type_ = scalar_of(first.begin()->at(0).time(0))->type;
    }
    std::vector<std::string> names{"key"};
    if (has_step_) names.insert(names.begin(), "step");
    if (time_type_) names.emplace_back("time");
    for (std::size_t part = 0; part < key_parts(); ++part)
      names.push_back("key" + std::to_string(part));
    if (has_target_ && time_type_) names.emplace_back("target_time");
    if (has_target_) names.emplace_back("label");
    names.append_range(columns.numbers);
    auto place = names.end() - std::ssize(columns.numbers);
    for (std::string name : copied_) {
      while (std::ranges::contains(names, name)) name += '_';
      place = names.insert(place, name) + 1;
    }
    const std::filesystem::path ending = std::filesystem::path{path}.extension();
    if (ending == ".parquet" || ending == ".pq") {
      parquet_.emplace(file_, names);
      return;
    }
    CsvLine header;
    for (const std::string& name : names) header.text(name);
    file_.write(header.ended());
  }

  void add(const Extras& extras, const auto& sample, std::span<const float> numbers) {
    const ds::Key key{sample.key()};
    if (parquet_) {
      arrow::ScalarVector row = scalars(extras, key, time_of(sample));
      for (const std::string& name : copied_) row.push_back(scalar_of_value(sample.column(name)));
      return parquet_->add(row, numbers);
    }
    CsvLine line = fields(extras, key, time_of(sample));
    for (const std::string& name : copied_)
      line.text(scalar_of_value(sample.column(name))->ToString());
    line.numbers(numbers);
    file_.write(line.ended());
  }

  void close() {
    if (parquet_) parquet_->finish();
    file_.close();
  }

 private:
  using MaybeTime = std::optional<ds::Time>;

  [[nodiscard]] std::size_t key_parts() const {
    return key_types_.size() > 1 ? key_types_.size() : 0;
  }

  [[nodiscard]] arrow::ScalarVector scalars(const Extras& extras, const ds::Key& key,
                                            const MaybeTime& time) const {
    arrow::ScalarVector row;
    const auto add_time = [&](const MaybeTime& known) {
      if (time_type_) row.push_back(known ? scalar_of(*known) : arrow::MakeNullScalar(time_type_));
    };
    const bool is_binary = std::ranges::contains(key_types_, arrow::binary());
    if (has_step_) row.push_back(arrow::MakeScalar(extras.step));
    row.push_back(key_types_.size() == 1
                      ? scalar_of(key.parts()[0], key_types_[0])
                      : scalar_of(key.to_string(), is_binary ? arrow::binary() : arrow::utf8()));
    add_time(time);
    for (std::size_t i = 0; i < key_parts(); ++i)
      row.push_back(scalar_of(key.parts()[i], key_types_[i]));
    if (!has_target_) return row;
    add_time(extras.target_time);
    row.push_back(arrow::MakeScalar(extras.label));
    return row;
  }

  [[nodiscard]] CsvLine fields(const Extras& extras, const ds::Key& key,
                               const MaybeTime& time) const {
    CsvLine line;
    const auto add_time = [&](const MaybeTime& known) {
      if (time_type_) line.plain(known ? known->to_string() : "");
    };
    if (has_step_) line.plain(std::to_string(extras.step));
    line.text(key.to_string());
    add_time(time);
    for (const auto& part : std::span{key.parts()}.first(key_parts()))
      line.text(std::visit([](const auto& value) { return ds::Key{value}.to_string(); }, part));
    if (!has_target_) return line;
    add_time(extras.target_time);
    line.text(extras.label);
    return line;
  }

  OutputFile file_;
  bool has_step_;
  bool has_target_;
  std::vector<std::string> copied_;
  arrow::DataTypeVector key_types_{arrow::int64()};
  std::shared_ptr<arrow::DataType> time_type_;
  std::optional<ParquetRows> parquet_;
};
