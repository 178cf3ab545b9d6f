#pragma once

#include <algorithm>
#include <deque>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include <arrow/io/memory.h>
#include <arrow/ipc/dictionary.h>
#include <arrow/ipc/reader.h>
#include <arrow/type.h>
#include <arrow/util/base64.h>
#include <parquet/file_writer.h>
#include <parquet/schema.h>

#include "ddpstream/table/detail/source/footer.hpp"
#include "ddpstream/table/detail/source/pandas_index.hpp"
#include "ddpstream/table/detail/spec/table_spec.hpp"

namespace ddpstream::detail {

/// The columns of a file. Files with equal schemas share one object.
struct Schema {
  std::size_t number = 0;
  std::shared_ptr<parquet::FileMetaData> footer;  ///< It has no row groups.
  std::shared_ptr<arrow::Schema> stored;          ///< The footer's ARROW:schema, or null.
  std::vector<std::string> index_columns;         ///< Those that are a pandas index.
  std::vector<int> leaves{};  ///< The leaf columns that the table may read, sorted.

  [[nodiscard]] const parquet::SchemaDescriptor& columns() const { return *footer->schema(); }

  /// Serialises the schema as a Parquet file without rows.
  [[nodiscard]] std::string to_bytes() const {
    const auto sink = or_throw(arrow::io::BufferOutputStream::Create());
    parquet::WriteMetaDataFile(*footer, sink.get());
    return or_throw(sink->Finish())->ToString();
  }
};

/// The distinct schemas of a table's files. `add` is thread-safe.
class Schemas {
 public:
  explicit Schemas(const TableSpec& spec) : takes_all_{spec.has_default_features()} {
    for (const auto& names : {spec.named_columns(), spec.role_columns()}) {
      for (const std::string& name : names) named_.insert(lowered(name));
    }
    named_.emplace(line_column);
  }

  [[nodiscard]] const std::deque<Schema>& all() const { return all_; }

  const Schema& add(const parquet::FileMetaData& footer, const PandasIndex& index) {
    auto stored = stored_schema(footer);
    const auto is_same = [&](const Schema& other) {
      return index.columns == other.index_columns &&
             footer.schema()->schema_root()->Equals(other.columns().schema_root().get()) &&
             (stored && other.stored ? stored->Equals(*other.stored, true)
                                     : stored == other.stored);
    };
    const std::scoped_lock lock{mutex_};
    const auto found = std::find_if(all_.rbegin(), all_.rend(), is_same);
    if (found != all_.rend()) return *found;
    Schema schema{.number = all_.size(),
                  .footer = footer.Subset({}),
                  .stored = std::move(stored),
                  .index_columns = index.columns};
    for (int leaf = 0; leaf < footer.num_columns(); ++leaf) {
      if (takes_all_ || named_.contains(lowered(footer.schema()->GetColumnRoot(leaf)->name())))
        schema.leaves.push_back(leaf);
    }
    return all_.emplace_back(std::move(schema));
  }

 private:
  /// Drops the schema-level metadata, where pandas stores each file's row count.
  static std::shared_ptr<arrow::Schema> stored_schema(const parquet::FileMetaData& footer) {
    const auto& entries = footer.key_value_metadata();
    if (!entries) return nullptr;
    // Older releases of Arrow give a plain string.
    arrow::Result<std::string> bytes =
        arrow::util::base64_decode(entries->Get("ARROW:schema").ValueOr(""));
    arrow::io::BufferReader input{arrow::Buffer::FromString(std::move(bytes).ValueOr(""))};
    arrow::ipc::DictionaryMemo dictionaries;
    const auto schema = arrow::ipc::ReadSchema(&input, &dictionaries).ValueOr(nullptr);
    return schema ? schema->RemoveMetadata() : nullptr;
  }

  bool takes_all_;
  std::set<std::string> named_;
  std::mutex mutex_;
  std::deque<Schema> all_;
};

}  // namespace ddpstream::detail
