#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "ddpstream/table/detail/schema/fields.hpp"

namespace ddpstream::detail {

/// Checks that each file's column types suit their roles, and agree with the other files'.
class TypeCheck {
 public:
  TypeCheck(std::size_t features, const Roles& roles) : features_{features}, roles_{&roles} {}

  /// The finest unit among the time columns, as far as their types tell.
  [[nodiscard]] const std::optional<TimeFormat>& time_format() const { return time_format_; }

  /// The zones other than UTC that the files' time columns name, each once.
  [[nodiscard]] const std::vector<std::string>& zones() const { return zones_; }

  void operator()(const DataFile& file, const FileFields& fields) {
    file_ = &file;
    check_values(fields.values);
    check_keys(fields.keys);
    for (const Field& field : fields.statics) check_value(field, false);
    for (std::size_t i = 0; i < fields.varlen.size(); ++i)
      check_varlen(fields.varlen[i], roles_->varlen[i]);
    for (const Field& field : fields.compared) {
      require(field.type.kind != ValueKind::other, field, ", which a filter cannot compare");
    }
    if (fields.time) check_time(*fields.time);
  }

 private:
  void require(bool fits, const Field& field, const char* advice) const {
    if (fits || field.type.kind == ValueKind::null) return;
    const bool is_nested = field.type.kind == ValueKind::other;
    fail({file_->name(), ": column \"", *field.name, "\" holds ", field.type.description, advice,
          is_nested ? ". With columns= alone, or parquet_rows in C++, rows have values of any type"
                    : ""});
  }

  void check_value(const Field& field, bool is_label) const {
    if (field.exact != nullptr) return;
    if (field.dictionary != nullptr)
      return require(field.type.kind != ValueKind::other, field, ", which cannot be categories");
    require(field.type.is_number() || field.partition != nullptr || file_->is_csv(), field,
            is_label ? ", and a label must be a number, or be named as categorical"
                     : ", and a feature must be a number; drop it, or name the features, or name "
                       "it as categorical");
  }

  void check_varlen(const Field& field, const Roles::VarLen& varlen) const {
    const ValueKind element = field.type.element;
    if (varlen.kind == Roles::VarLen::Kind::text)
      return require(field.type.kind == ValueKind::text, field, ", and not text");
    if (varlen.kind == Roles::VarLen::Kind::codes)
      return require(element != ValueKind::other, field,
                     ", unlike in the first file; store it as one type");
    require(element != ValueKind::other && element != ValueKind::text &&
                (element == ValueKind::real) == (varlen.kind == Roles::VarLen::Kind::floats),
            field, ", unlike in the first file; store it as one type");
  }

  void check_values(const std::vector<Field>& values) {
    countings_.resize(values.size());
    for (std::size_t i = 0; i < values.size(); ++i) {
      const Field& field = values[i];
      check_value(field, i >= features_);
      if (countings_[i] == Counting{}) countings_[i] = field.type.counting;
      const Counting& own = field.type.counting;
      require(own == Counting{} || own == countings_[i] ||
                  (own.is_elapsed() && countings_[i].is_elapsed()),
              field, ", unlike in the first file; store periods as one frequency");
    }
  }

  void check_keys(const std::vector<Field>& keys) {
    number_keys_.resize(keys.size());
    for (std::size_t i = 0; i < keys.size(); ++i) {
      const bool number = keys[i].type.is_number();
      require(number || keys[i].type.kind == ValueKind::text, keys[i],
              ", and a key must be a whole number, a text or a UUID");
      require(number_keys_[i].value_or(number) == number, keys[i],
              ", unlike in the first file; store the key as one type");
      if (keys[i].type.kind != ValueKind::null) number_keys_[i] = number;
    }
  }

  void check_time(const Field& field) {
    const ColumnType& type = field.type;
    require(type.unit || type.kind == ValueKind::text || type.kind == ValueKind::calendar ||
                field.pattern != nullptr,
            field, ", and a time must be a number, date, timestamp or duration");
    if (!type.unit || field.pattern != nullptr) return;
    require(widen(time_format_, {.unit = *type.unit, .utc = type.utc, .counting = type.counting}),
            field,
            ", unlike in the first file; store the time as one type, and periods as one frequency");
    if (!type.zone.empty() && !std::ranges::contains(zones_, type.zone))
      zones_.push_back(type.zone);
  }

  std::size_t features_;
  const Roles* roles_;
  const DataFile* file_ = nullptr;
  std::vector<std::optional<bool>> number_keys_;
  std::vector<Counting> countings_;  // Of the features and the label.
  std::optional<TimeFormat> time_format_;
  std::vector<std::string> zones_;
};

}  // namespace ddpstream::detail
