#pragma once

#include <algorithm>
#include <deque>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "ddpstream/table/detail/schema/choose_features.hpp"
#include "ddpstream/table/detail/schema/choose_roles.hpp"
#include "ddpstream/table/detail/schema/condition.hpp"
#include "ddpstream/table/detail/schema/type_check.hpp"
#include "ddpstream/table/detail/source/table_files.hpp"
#include "ddpstream/table/detail/time/find_zone.hpp"

namespace ddpstream::detail {

/// A row group: the unit of decoding.
struct Chunk {
  std::size_t file = 0;
  int row_group = 0;
  Index first = 0;  ///< Its first row, counted over all files.
  Index first_in_file = 0;
  Index rows = 0;
};

/// A table's files, and where each has the columns in use, checked against every footer.
class Dataset {
 public:
  explicit Dataset(TableSpec spec)
      : spec_{std::move(spec)},
        value_marks_{options().null_marks, true},
        other_marks_{options().null_marks, false},
        conditions_{conditions_of(spec_)},
        files_{spec_, [this](const SourceFile& file) { return may_match(file); }, findings_} {
    if (!has_time() && (options().repeats == Repeats::first || options().repeats == Repeats::last))
      fail({location(),
            ": repeats are rows with the same key and time, so the policies first and "
            "last need a GroupBy with a time column"});
    const std::vector<std::string> columns = all_columns(files());
    require_named_columns(spec_, files(), columns);
    chosen_ = choose_features(spec_, columns, files());
    roles_ = RoleChooser::choose(spec_, chosen_.features, files());
    values_ = roles_.values();
    dictionaries_.resize(roles_.dictionaries().size());
    require_few_columns(width(), location());

    TypeCheck check{roles_.first_label(), roles_};
    std::map<const Schema*, const FileFields*> shared;  // Fields that no partition folder supplies.
    for (const DataFile& file : files()) {
      const FileFields*& alike = shared[&file.schema()];
      const FileFields& own = alike != nullptr ? *alike : found_.emplace_back(find_fields(file));
      bool all_stored = true;
      own.for_each([&](const Field& field) { all_stored &= field.leaf >= 0; });
      if (all_stored) alike = &own;
      check(file, own);
      add_chunks(fields_.size());
      fields_.push_back(&own);
    }
    unify_durations();
    time_format_ = check.time_format();
    stored_zones_ = check.zones();
    choose_zone();
  }

  // Fields point at the names and the files.
  Dataset(const Dataset&) = delete;
  Dataset(Dataset&&) = delete;
  Dataset& operator=(const Dataset&) = delete;
  Dataset& operator=(Dataset&&) = delete;
  ~Dataset() = default;

  [[nodiscard]] const TableSpec& spec() const { return spec_; }
  [[nodiscard]] const TableOptions& options() const { return spec_.options; }
  [[nodiscard]] std::string location() const { return spec_.location(); }
  [[nodiscard]] const std::vector<Condition>& conditions() const { return conditions_; }
  [[nodiscard]] const std::vector<DataFile>& files() const { return files_.all(); }
  [[nodiscard]] const std::vector<SourceFile>& listing() const { return files_.listing(); }
  [[nodiscard]] const std::vector<Chunk>& chunks() const { return chunks_; }
  [[nodiscard]] const FileFields& fields(const Chunk& chunk) const { return *fields_[chunk.file]; }
  [[nodiscard]] const Roles& roles() const { return roles_; }
  /// For each of `Roles::dictionaries`.
  [[nodiscard]] const std::vector<KeyTable>& dictionaries() const { return dictionaries_; }

  [[nodiscard]] const std::vector<std::string>& values() const { return values_; }
  [[nodiscard]] Index width() const { return roles_.width(); }
  [[nodiscard]] bool has_time() const { return !spec_.time.empty(); }
  [[nodiscard]] bool is_remote() const {
    return is_uri(options().prepared) || std::ranges::any_of(files(), &DataFile::is_remote);
  }
  [[nodiscard]] bool is_prepared() const { return files_.is_prepared(); }
  [[nodiscard]] Index rows() const { return rows_; }  ///< Before the filter and the null policy.
  [[nodiscard]] Index files_passed_over() const { return files_.passed_over(); }
  [[nodiscard]] const Findings& findings() const { return findings_; }

  /// See `Description::changed_defaults`.
  [[nodiscard]] std::string changed_defaults() const {
    if (chosen_.hidden.empty()) return "";
    return join({location(), ": a run that ddpstream 0.1 began had ", quote(chosen_.hidden[0]),
                 " as a feature, and so another order. A pandas index or a hidden Delta column is ",
                 "no longer one. ", "To go on, add \"hidden\" to allow, which gives the features ",
                 listed(chosen_.with_hidden)});
  }

  /// Equal for tables with the same rows and groups, whatever their other columns' roles.
  [[nodiscard]] std::uint64_t rows_hash() const {
    std::uint64_t state = hash_key(std::tuple{spec_.time, options().where, spec_.plain});
    for (const std::string& key : spec_.keys) state = hash_step(state, hash_key(key));
    for (const DataFile& file : files())
      state = hash_words(state, file.fingerprint(), hash_key(file.source().relative));
    return state;
  }

  /// `parquet`, `csv` and `table` share a prepared one.
  [[nodiscard]] Cache cache() const { return files_.entry(fingerprint_as(FileFormat::by_name)); }

  [[nodiscard]] Index files_beyond_snapshot() const { return files_.beyond_snapshot(); }
  [[nodiscard]] const Zone& zone() const { return zone_; }
  [[nodiscard]] const std::vector<std::string>& stored_zones() const { return stored_zones_; }

  /// The zone that was given, or else the one that the column's type names, or an empty string.
  [[nodiscard]] std::string zone_name() const {
    if (!options().zone.empty()) return options().zone;
    if (!stored_zones_.empty()) return stored_zones_.front();
    return time_format_ && time_format_->utc ? "UTC" : "";
  }

  /// The chunk's file, with its footer read.
  [[nodiscard]] const DataFile& file_of(const Chunk& chunk) const {
    files_.read_footers();
    return files()[chunk.file];
  }

  /// As far as the types tell. Times that are stored as text, or by Spark, have to be read.
  [[nodiscard]] const std::optional<TimeFormat>& time_format() const { return time_format_; }

  /// Changes with the options, or with a footer, which has every chunk's size and range, or with
  /// a CSV file's cells. It does not depend on where the files are.
  [[nodiscard]] std::uint64_t fingerprint() const { return fingerprint_as(spec_.format); }

  [[nodiscard]] std::uint64_t fingerprint_as(FileFormat format) const {
    std::uint64_t state = spec_.hash_as(format);
    const auto add = [&state](const Partition& partition) {
      state =
          hash_step(state, hash_key(std::tuple{partition.column, partition.value.value_or("")}));
    };
    for (std::size_t file = 0; file < files().size(); ++file) {
      const SourceFile& source = files()[file].source();
      state = hash_step(state, files()[file].fingerprint());
      std::ranges::for_each(source.partitions, add);
      fields_[file]->for_each([&](const Field& field) {
        if (field.partition != nullptr && std::ranges::contains(source.stated, *field.partition))
          add(*field.partition);
      });
    }
    for (const std::string& name : chosen_.hidden) state = hash_step(state, hash_key(name));
    return state;
  }

  /// Plain rows are indexed as groups of so many of a chunk's rows.
  [[nodiscard]] Index plain_group_rows() const {
    const Index usual = roles_.varlen.empty() ? 4096 : 256;
    return options().block_rows > 0 ? std::min(usual, options().block_rows) : usual;
  }

  /// Must be called before any row is read.
  void set_dictionaries(std::vector<KeyTable> made) {
    std::ranges::move(made, dictionaries_.begin());
  }

  /// From now on, leaves out the rows whose bits are set. They count over all files.
  void supersede(std::vector<std::uint64_t> bits) { superseded_ = std::move(bits); }

  /// Clears `keep` for those of the rows from `first` on that are left out, and counts them.
  [[nodiscard]] Index drop_superseded(Index first, std::span<std::uint8_t> keep) const {
    Index count = 0;
    for (std::size_t i = 0; i < keep.size() && !superseded_.empty(); ++i) {
      const std::size_t row = to_size(first) + i;
      if (((superseded_[row / 64] >> (row % 64)) & 1U) != 0) count += std::exchange(keep[i], 0);
    }
    return count;
  }

 private:
  static std::vector<Condition> conditions_of(const TableSpec& spec) {
    std::vector<Condition> conditions;
    conditions.reserve(spec.where.size());
    for (const Comparison& comparison : spec.where) conditions.emplace_back(comparison, spec);
    return conditions;
  }

  /// A file may have a column `_file` of its own, so that is compared only once it is open.
  [[nodiscard]] bool may_match(const SourceFile& file) const {
    return std::ranges::all_of(conditions_, [&](const Condition& condition) {
      const Partition* folder = file.partition(condition.column());
      if (folder == nullptr || folder->column == file_column) return true;
      const Cell cell = folder->value ? Cell{std::string_view{*folder->value}} : Cell{};
      return !other_marks_.has(cell) && condition.holds(cell, {}, options().date_order);
    });
  }

  [[nodiscard]] FileFields find_fields(const DataFile& file) const {
    const FieldFinder find{file};
    const auto marked = [this](Field field, const NullMarks& marks) {
      if (!options().null_marks.empty()) field.marks = &marks;
      return field;
    };
    FileFields fields;
    for (const std::string& name : spec_.keys) fields.keys.push_back(find.required(name));
    if (has_time()) {
      Field& time = fields.time.emplace(marked(find.required(spec_.time), other_marks_));
      const bool untyped = time.type.kind == ValueKind::text ||
                           (time.type.is_number() && time.type.counting == Counting{});
      if (untyped && spec_.time_pattern) time.pattern = &*spec_.time_pattern;
    }
    const auto with_codes = [&](Field field) {
      for (std::size_t i = 0; i < roles_.coded.size(); ++i) {
        if (!same_but_for_case(roles_.coded[i], *field.name)) continue;
        field.dictionary = &dictionaries_[i];
        field.buckets = roles_.buckets[i];
      }
      return field;
    };
    const auto value = [&](const std::string& name) {
      return with_codes(marked(find(name), value_marks_));
    };
    for (const auto* names : {&roles_.static_numbers, &roles_.static_categories})
      std::ranges::transform(*names, std::back_inserter(fields.statics), value);
    std::ranges::transform(roles_.coded, std::back_inserter(fields.coded), value);
    for (const Roles::VarLen& column : roles_.varlen)
      fields.varlen.push_back(column.kind == Roles::VarLen::Kind::codes ? value(column.name)
                                                                        : find(column.name));

    const std::size_t inexact = roles_.exact.empty() ? values_.size() : roles_.exact[0].first;
    for (const std::string& name : std::span{values_}.first(inexact)) {
      fields.values.push_back(value(name));
      // With a filter, none of the file's rows may count. With masks, they may lie in the future.
      if (!fields.values.back().is_absent() || roles_.masked || options().nulls != Nulls::error ||
          !conditions_.empty())
        continue;
      fail({file.name(), ": there is no column \"", name,
            "\", which other files have; leave it out, or choose a null policy: skip, zero or "
            "ffill"});
    }
    add_exact_fields(find, fields);
    for (const Condition& condition : conditions_) {
      const std::string& name = condition.column();
      Field field = find(name);
      const bool is_value = TableSpec::has(values_, name);
      fields.compared.push_back(TableSpec::has(spec_.keys, name)
                                    ? field
                                    : marked(field, is_value ? value_marks_ : other_marks_));
    }
    return fields;
  }

  void add_exact_fields(const FieldFinder& find, FileFields& fields) const {
    for (const Roles::Exact& column : roles_.exact) {
      Field field = find(column.name);
      field.exact = &column;
      if (column.kind == Roles::Exact::Kind::text) {
        field.dictionary = &dictionaries_[column.dictionary];
        fields.coded.push_back(field);
      }
      for (; field.part < column.parts(); ++field.part) fields.values.push_back(field);
    }
  }

  /// Converts each column of durations to the finest unit that any file has for it.
  void unify_durations() {
    std::map<std::string, Index> finest;
    const auto each_duration = [this](const auto& visit) {
      for (FileFields& fields : found_) {
        for (auto* some : {&fields.values, &fields.statics, &fields.coded}) {
          for (Field& field : *some) {
            if (field.type.counting.is_elapsed() && field.exact == nullptr)
              visit(field, field.type.counting.size);
          }
        }
      }
    };
    each_duration([&](const Field& field, Index unit) {
      Index& least = finest.try_emplace(*field.name, unit).first->second;
      least = std::min(least, unit);
    });
    each_duration([&](Field& field, Index unit) { field.factor = unit / finest[*field.name]; });
  }

  /// A zone that the files name and this machine lacks is an error only once a day depends on it.
  void choose_zone() {
    if (options().zone.empty() && stored_zones_.empty()) return;
    const std::string name = zone_name();
    const std::string unknown =
        join({location(), ": this machine does not know the zone ", quote(name),
              "; install tzdata, or give the table a zone such as Europe/Berlin, +01:00 or UTC"});
    const std::optional<Zone> zone = find_zone(name == "UTC" ? "+00:00" : name);
    if (!zone && !options().zone.empty()) fail({unknown});
    zone_ = zone.value_or(
        Zone{[unknown](std::int64_t /*seconds*/) -> std::int64_t { fail({unknown}); }});
  }

  void add_chunks(std::size_t number) {
    constexpr Index most_in_chunk = Index{1} << 32;
    const DataFile& file = files()[number];
    const Index start = rows_;
    for (int group = -1; const Index rows : file.row_groups()) {
      ++group;
      if (rows <= 0) continue;
      if (rows >= most_in_chunk)
        fail({file.name(), ": a row group must have fewer than ", most_in_chunk, " rows"});
      chunks_.push_back({.file = number,
                         .row_group = group,
                         .first = rows_,
                         .first_in_file = rows_ - start,
                         .rows = rows});
      rows_ += rows;
      if (rows_ > max_size) fail({location(), ": a table may have at most ", max_size, " rows"});
    }
    if (file.stated_rows() != 0 && rows_ - start != file.stated_rows())
      fail({file.name(), ": its row counts disagree; replace or remove it"});
  }

  TableSpec spec_;
  NullMarks value_marks_;
  NullMarks other_marks_;
  Findings findings_;
  std::vector<Condition> conditions_;
  TableFiles files_;
  std::deque<FileFields> found_;
  std::vector<const FileFields*> fields_;  // For each file.
  std::vector<std::string> values_;
  ChosenFeatures chosen_;
  Roles roles_;
  std::vector<KeyTable> dictionaries_;
  std::optional<TimeFormat> time_format_;
  std::vector<std::string> stored_zones_;
  Zone zone_;
  std::vector<Chunk> chunks_;
  std::vector<std::uint64_t> superseded_;
  Index rows_ = 0;
};

}  // namespace ddpstream::detail
