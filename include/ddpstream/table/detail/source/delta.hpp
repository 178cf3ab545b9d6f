#pragma once

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <parquet/arrow/reader.h>
#include <parquet/file_reader.h>

#include "ddpstream/core/detail/base/parallel.hpp"
#include "ddpstream/table/detail/source/delta_names.hpp"
#include "ddpstream/table/detail/source/folder.hpp"
#include "ddpstream/table/detail/source/nested.hpp"

// Which files of a Delta table are live. The log's format is that of Delta Lake's PROTOCOL.md.
namespace ddpstream::detail {

inline constexpr std::string_view delta_log = "_delta_log/";

/// A commit, or a part of a checkpoint.
struct DeltaEntry {
  std::string name;
  std::shared_ptr<arrow::Buffer> bytes;

  /// A JSON commit needs explicit `fields`, or Arrow would infer their types.
  [[nodiscard]] std::vector<Nested> actions(const arrow::FieldVector& fields) const {
    if (name.ends_with(".json")) return Nested::rows_of(bytes, fields, name);
    parquet::arrow::FileReaderBuilder builder;
    unwrap(builder.Open(std::make_shared<arrow::io::BufferReader>(bytes)), name);
    const parquet::SchemaDescriptor& schema = *builder.raw_reader()->metadata()->schema();
    std::vector<int> leaves;
    for (int leaf = 0; leaf < schema.num_columns(); ++leaf) {
      const std::vector<std::string> path = schema.Column(leaf)->path()->ToDotVector();
      const auto is_asked = [&](const auto& field) {
        return path.size() > 1 && field->name() == path[0] &&
               std::ranges::contains(field->type()->fields(), path[1], &arrow::Field::name);
      };
      if (std::ranges::any_of(fields, is_asked)) leaves.push_back(leaf);
    }
    return Nested::rows_of(*unwrap(unwrap(builder.Build(), name)->ReadTable(leaves), name), name);
  }
};

class DeltaLog {
 public:
  struct Added {
    std::vector<Partition> partitions;
    Index time;
    bool has_deletions;
    std::shared_ptr<const std::vector<std::string>> columns;  ///< The table's, or null.

    bool operator==(const Added& other) const {
      return partitions == other.partitions && time == other.time &&
             has_deletions == other.has_deletions;
    }
  };

  /// The live files, by their paths relative to the table.
  using Live = std::map<std::string, Added>;

  /// `log` has the files in the table's `_delta_log`.
  static Live live_files(const std::string& table, const Files& log) {
    std::vector<std::string> names;
    for (const auto& [name, file] : log) names.push_back(name);
    names = delta_replay(names, table);
    std::vector<DeltaEntry> entries(names.size());
    parallel_for(names.size(), log.begin()->second.remote ? max_requests : 1, [&](std::size_t i) {
      const SourceFile& file = log.at(names[i]);
      entries[i] = {.name = file.name,
                    .bytes = unwrap(file.open()->ReadAt(0, file.size), file.name)};
    });
    return replay(table, entries);
  }

  static Live replay(const std::string& table, const std::vector<DeltaEntry>& entries) {
    DeltaLog log{table};
    for (const DeltaEntry& entry : entries) log.read_settings(entry);
    log.require_support();
    log.read_schema();
    for (const DeltaEntry& entry : entries) log.read_files(entry);
    for (const auto& [path, file] : log.files_) {
      if (file.has_deletions)
        log.refuse("deletion vectors, as for " + quote(path),
                   "rewrite its files with REORG TABLE ... APPLY (PURGE)");
      if (path.starts_with('/') || path.starts_with("file:") || is_uri(path)) {
        log.refuse("files outside its folder, as a shallow clone does", "make a deep clone");
      }
    }
    return std::move(log.files_);
  }

 private:
  explicit DeltaLog(std::string table) : table_{std::move(table)} {}

  static auto text(std::string name) { return arrow::field(std::move(name), arrow::utf8()); }
  static auto texts(std::string name) {
    return arrow::field(std::move(name), arrow::list(arrow::utf8()));
  }
  static auto object(std::string name, const arrow::FieldVector& fields) {
    return arrow::field(std::move(name), arrow::struct_(fields));
  }

  void read_settings(const DeltaEntry& entry) {
    const arrow::FieldVector fields{
        object("protocol",
               {arrow::field("minReaderVersion", arrow::int32()), texts("readerFeatures")}),
        object("metaData", {texts("partitionColumns"), text("schemaString"),
                            object("configuration", {text(mapping)})})};
    for (const Nested& action : entry.actions(fields)) {
      if (const Nested protocol = action["protocol"]) protocol_ = protocol;
      if (const Nested metadata = action["metaData"]) metadata_ = metadata;
    }
  }

  void require_support() const {
    // The first two are rejected later if they are in use. The others do not affect reading.
    constexpr std::array<std::string_view, 10> harmless{
        "deletionVectors",      "columnMapping",           "timestampNtz", "typeWidening",
        "typeWidening-preview", "vacuumProtocolCheck",     "variantType",  "variantType-preview",
        "variantShredding",     "variantShredding-preview"};
    const char* const copy = "copy its rows to a table without";
    const Index version = protocol_["minReaderVersion"].number();
    if (version < 1 || !metadata_) {
      fail(
          {table_, ": the Delta log has no protocol or no metadata; copy the whole of _delta_log"});
    }
    if (version > 3) refuse(join({"version ", version, " of the reader's protocol"}), copy);
    for (const std::string& feature : protocol_["readerFeatures"].texts()) {
      if (!std::ranges::contains(harmless, feature)) refuse("the feature " + quote(feature), copy);
    }
    const std::string mode = metadata_["configuration"][mapping].text();
    if (!mode.empty() && mode != "none") refuse("column mapping", copy);
  }

  void read_schema() {
    const auto fields = arrow::field("fields", arrow::list(arrow::struct_({text("name")})));
    std::vector<std::string> names;
    for (const Nested& field :
         Nested::field_of(metadata_["schemaString"].text(), fields, table_).items())
      names.push_back(field["name"].text());
    if (!names.empty()) columns_ = std::make_shared<std::vector<std::string>>(std::move(names));
  }

  void read_files(const DeltaEntry& entry) {
    const std::vector<std::string> columns = metadata_["partitionColumns"].texts();
    arrow::FieldVector values;
    for (const std::string& column : columns) values.push_back(text(column));
    const std::vector<Nested> actions = entry.actions(
        {object("add", {text("path"), arrow::field("modificationTime", arrow::int64()),
                        object("partitionValues", values),
                        object("deletionVector", {text("storageType")})}),
         object("remove", {text("path")})});
    // A commit that changes a file's deletion vector both removes and adds the file, in either
    // order. A checkpoint's removes are only tombstones for VACUUM.
    for (const Nested& action : actions) {
      const Nested remove = action["remove"];
      if (remove && entry.name.ends_with(".json"))
        files_.erase(percent_decoded(remove["path"].text()));
    }
    for (const Nested& action : actions) {
      const Nested add = action["add"];
      if (!add) continue;
      if (add["path"].text().empty())
        fail({entry.name, ": a file is added with no path; restore the log"});
      Added added{.partitions = {},
                  .time = add["modificationTime"].number(),
                  .has_deletions = !add["deletionVector"]["storageType"].text().empty(),
                  .columns = columns_};
      for (const std::string& column : columns) {
        const std::string value = add["partitionValues"][column].text();
        added.partitions.push_back({column, value.empty() ? std::nullopt : std::optional{value}});
      }
      files_.insert_or_assign(percent_decoded(add["path"].text()), std::move(added));
    }
  }

  [[noreturn]] void refuse(const std::string& what, const char* advice) const {
    fail({table_, ": this Delta table uses ", what, ", which cannot be read; ", advice});
  }

  static constexpr const char* mapping = "delta.columnMapping.mode";

  std::string table_;
  Nested protocol_;
  Nested metadata_;
  std::shared_ptr<const std::vector<std::string>> columns_;
  Live files_;
};

}  // namespace ddpstream::detail
