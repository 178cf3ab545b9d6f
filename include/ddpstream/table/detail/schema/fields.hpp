#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "ddpstream/table/detail/base/key_table.hpp"
#include "ddpstream/table/detail/schema/arrow_types.hpp"
#include "ddpstream/table/detail/schema/null_marks.hpp"
#include "ddpstream/table/detail/source/data_file.hpp"
#include "ddpstream/table/detail/spec/table_spec.hpp"

// Finding a table's columns in its files. They are matched by name, so their order and width may
// differ between files. Letter case counts only where two names differ in nothing else.
namespace ddpstream::detail {

/// Where one file has a column: in one of its leaves, or in the name of a folder above it. With
/// neither, the file lacks it, and it is null.
struct Field {
  const std::string* name = nullptr;
  ColumnType type{};
  int leaf = -1;
  const Partition* partition = nullptr;
  const NullMarks* marks = nullptr;
  const TimePattern* pattern = nullptr;  ///< For the time, where it is text or plain numbers.
  const KeyTable* dictionary = nullptr;  ///< For a category, or an exact text.
  Index buckets = 0;                     ///< For a hashed category, whose dictionary is empty.
  const Roles::Exact* exact = nullptr;   ///< With `part`, for one of the floats of such a column.
  std::size_t part = 0;
  Index factor = 1;       ///< Turns a duration into the finest unit that any file has.
  bool is_range = false;  ///< It is a pandas range index.

  [[nodiscard]] bool is_absent() const { return leaf < 0 && type.kind == ValueKind::null; }
};

/// The fields of one file, by role.
struct FileFields {
  std::vector<Field> keys;
  std::optional<Field> time;
  std::vector<Field> values;                  ///< The features, then the label if there is one.
  std::vector<Field> compared;                ///< One for each comparison of the filter.
  std::vector<Field> statics, coded, varlen;  ///< As `Roles` has them.

  void for_each(const auto& visit) const {
    for (const auto* some : {&keys, &values, &compared, &statics, &varlen})
      std::ranges::for_each(*some, visit);
    if (time) visit(*time);
  }
};

inline std::vector<std::string> column_names(const DataFile& file) {
  const auto& root = *file.schema().columns().group_node();
  std::vector<std::string> names;
  names.reserve(to_size(root.field_count()));
  for (int i = 0; i < root.field_count(); ++i) names.push_back(root.field(i)->name());
  return names;
}

class FieldFinder {
 public:
  explicit FieldFinder(const DataFile& file) : file_{&file}, stored_{file.schema().stored} {
    const auto& root = *file.schema().columns().group_node();
    require_few_columns(root.field_count(), file.name());
    for (int i = 0; i < root.field_count(); ++i)
      nodes_.emplace(lowered(root.field(i)->name()), root.field(i).get());
  }

  /// `name` must outlive the field.
  Field operator()(const std::string& name) const {
    std::vector<const parquet::schema::Node*> found;
    for (auto [at, end] = nodes_.equal_range(lowered(name)); at != end; ++at)
      found.push_back(at->second);
    if (found.size() > 1)
      std::erase_if(found, [&](const auto* node) { return node->name() != name; });
    if (found.size() > 1)
      fail({file_->name(), ": two columns are named \"", name, "\"; rename one"});
    if (found.size() == 1) {
      if (found[0]->is_group()) return nested(name, *found[0]);
      ColumnType type = type_of(*found[0]);
      if (const auto field = stored_ ? stored_->GetFieldByName(found[0]->name()) : nullptr)
        refine(type, *field);
      return {
          .name = &name, .type = type, .leaf = file_->schema().columns().ColumnIndex(*found[0])};
    }
    if (file_->has_range(name))
      return {.name = &name,
              .type = {ValueKind::integer, "integers", TimeUnit::integer},
              .is_range = true};
    if (const Partition* partition = file_->source().partition(name)) {
      return {.name = &name, .type = {ValueKind::text, "text"}, .partition = partition};
    }
    return {.name = &name, .type = {ValueKind::null, "nothing"}};
  }

  /// The same, for one that no file may lack.
  [[nodiscard]] Field required(const std::string& name) const {
    if (Field field = (*this)(name); !field.is_absent()) return field;
    std::vector<std::string> names = column_names(*file_);
    for (const Partition& partition : file_->source().partitions) names.push_back(partition.column);
    fail_no_column(file_->name(), name, std::move(names));
  }

 private:
  /// Only a list of plain numbers or of texts gets its leaf.
  [[nodiscard]] Field nested(const std::string& name, const parquet::schema::Node& top) const {
    using enum ValueKind;
    using parquet::schema::GroupNode;
    Field field{.name = &name, .type = type_of(top)};
    const parquet::schema::Node* node = &top;
    while (const auto* group = dynamic_cast<const GroupNode*>(node)) {
      if (group->field_count() != 1) return field;
      node = group->field(0).get();
    }
    const int leaf = file_->schema().columns().ColumnIndex(*node);
    ValueKind element = type_of(*node).uuid ? other : type_of(*node).kind;
    if (element == half) element = real;
    if (file_->schema().columns().Column(leaf)->max_repetition_level() == 1 &&
        (element == integer || element == unsigned_integer || element == real ||
         element == boolean || element == text)) {
      field.type.description = element == real ? "lists of floats" : "lists of integers";
      if (element == text) field.type.description = "lists of texts";
      field.type.element = element;
      field.leaf = leaf;
    }
    return field;
  }

  const DataFile* file_;
  std::shared_ptr<arrow::Schema> stored_;
  std::multimap<std::string, const parquet::schema::Node*> nodes_;
};

/// The columns of any of the files, in the order and spelling in which they are first seen.
inline std::vector<std::string> all_columns(std::span<const DataFile> files) {
  std::vector<std::string> names;
  std::set<std::string> seen;
  const Schema* previous = nullptr;
  for (const DataFile& file : files) {
    if (std::exchange(previous, &file.schema()) == &file.schema()) continue;
    const std::vector<std::string> here = column_names(file);
    for (const std::string& name : here) {
      if (!seen.contains(lowered(name))) names.push_back(name);
    }
    for (const std::string& name : here) seen.insert(lowered(name));
  }
  return names;
}

/// Refuses a name that none of the files has.
inline void require_named_columns(const TableSpec& spec, std::span<const DataFile> files,
                                  const std::vector<std::string>& columns) {
  std::set<std::string> known;
  for (const std::string& column : columns) known.insert(lowered(column));
  for (const std::string& name : spec.named_columns()) {
    const auto gives = [&](const DataFile& file) {
      return file.source().partition(name) != nullptr || file.has_range(name);
    };
    if (known.contains(lowered(name)) || std::ranges::any_of(files, gives)) continue;
    std::vector<std::string> names = columns;
    for (const Partition& partition : files.front().source().partitions)
      names.push_back(partition.column);
    fail_no_column(spec.location(), name, std::move(names));
  }
}

}  // namespace ddpstream::detail
