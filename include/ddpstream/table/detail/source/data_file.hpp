#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <future>
#include <memory>
#include <numeric>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <arrow/io/memory.h>
#include <parquet/exception.h>

#include "ddpstream/core/detail/base/blocking.hpp"
#include "ddpstream/core/detail/base/interrupt.hpp"
#include "ddpstream/core/detail/base/threads.hpp"
#include "ddpstream/io/cache_format.hpp"
#include "ddpstream/table/detail/source/row_group.hpp"
#include "ddpstream/table/detail/source/schemas.hpp"
#include "ddpstream/table/detail/source/source_file.hpp"

namespace ddpstream::detail {

/// A CSV file's Parquet copy: in memory, or else in a cache file.
struct Converted {
  std::shared_ptr<arrow::Buffer> bytes{};
  std::string path{};
};

/// One file of a table, as Parquet, with the parts of its footer that the table needs.
class DataFile {
  using Clock = std::chrono::steady_clock;

 public:
  /// What a prepared table's manifest stores for a file, besides its row groups' sizes.
  struct Identity {
    std::uint64_t fingerprint = 0;
    std::uint64_t stamp = 0;
    Index stated_rows = 0;
    std::size_t row_groups = 0;
    std::size_t schema = 0;
    std::uint64_t range_name = 0;  ///< A hash of the name of a pandas range index, in lower case.
    Index range_start = 0;
    Index range_step = 0;
  };

  DataFile(SourceFile source, bool is_csv) : source_{std::move(source)}, is_csv_{is_csv} {}

  [[nodiscard]] const SourceFile& source() const { return source_; }
  [[nodiscard]] const std::string& name() const { return source_.name; }
  [[nodiscard]] bool is_csv() const { return is_csv_; }
  [[nodiscard]] bool is_remote() const { return source_.remote && !is_csv(); }
  [[nodiscard]] const Identity& identity() const { return identity_; }
  [[nodiscard]] const Schema& schema() const { return *schema_; }
  [[nodiscard]] std::span<const Index> row_groups() const { return row_groups_; }  ///< Row counts.
  /// The footer's row count, which some writers leave at 0.
  [[nodiscard]] Index stated_rows() const { return identity_.stated_rows; }

  /// A hash of a Parquet file's footer, or of a CSV file's used cells. Checkpoints store it, so it
  /// must not depend on how this version of Arrow writes.
  [[nodiscard]] std::uint64_t fingerprint() const { return identity_.fingerprint; }

  /// Changes whenever a rewrite changes the file's footer or its modification time.
  [[nodiscard]] std::uint64_t edition() const { return hash_words(fingerprint(), identity_.stamp); }

  /// Whether the file has a pandas range index of this name, which is a column without a leaf.
  [[nodiscard]] bool has_range(std::string_view column) const {
    return identity_.range_step != 0 && identity_.range_name == hash_bytes(lowered(column));
  }

  /// Whether a column that the file has is a pandas index, or is outside its Delta table's schema.
  [[nodiscard]] bool hides(const std::string& column) const {
    return TableSpec::has(schema_->index_columns, column) ||
           (source_.logged_columns && !TableSpec::has(*source_.logged_columns, column));
  }

  [[nodiscard]] bool is_empty() const {
    return stated_rows() == 0 && std::ranges::count(row_groups_, 0) == length(row_groups_);
  }

  /// Restores a manifest's metadata. `pages`, `content` and `read` still need `read_footer`.
  void restore(const Identity& identity, const Schema& schema, std::span<const Index> row_groups) {
    identity_ = identity;
    schema_ = &schema;
    row_groups_.assign(row_groups.begin(), row_groups.end());
  }

  /// `convert(source)` turns CSV into Parquet.
  void read_footer(Schemas& schemas, const auto& convert) {
    if (source_.remote) {
      const SourceFile now = source_.now();
      source_.size = now.size;
      source_.stamp = now.stamp;
    } else if (source_.expected != 0) {
      source_.require_unchanged();
    }
    listed_ = Clock::now();
    if (is_csv()) converted_ = convert(source_);
    with_file_errors([&] { summarize_footer(detail::read_footer(*open()), schemas); });
  }

  [[nodiscard]] const ColumnChunkInfo& pages(int row_group, int leaf) const {
    return ColumnChunkInfo::among(pages_[to_size(row_group)], leaf);
  }

  /// A hash of the bytes of all columns that the table may read.
  [[nodiscard]] std::uint64_t content() const {
    std::uint64_t state = fingerprint();
    for (int number = 0; !is_csv() && std::cmp_less(number, row_groups_.size()); ++number) {
      if (row_groups_[to_size(number)] <= 0) continue;
      read(number, schema_->leaves, [&](RowGroup& group) {
        for (const int leaf : schema_->leaves) {
          const auto bytes = group.bytes(leaf);
          for (std::shared_ptr<arrow::Buffer> some;
               (some = or_throw(bytes->Read(1 << 20)))->size() > 0;)
            state = hash_step(state,
                              checksum(as_bytes(std::span{some->data(), to_size(some->size())})));
        }
      });
    }
    return state;
  }

  /// Calls `use(RowGroup&)` for a row group, of which only the leaf columns `columns` will be read.
  template <class Use>
  void read(int row_group, const std::vector<int>& columns, const Use& use) const {
    check_interrupt();
    const BlockingSection blocking;
    // New bytes under the old footer could decode to garbage, so check that the file is unchanged.
    // On S3 the check runs beside the read, and is skipped within a second of reading the footer.
    const auto check = [this] { source_.require_unchanged(); };
    std::future<void> unchanged;
    if (!source_.remote && !is_csv()) {
      check();
      unchanged = std::async(std::launch::deferred, check);
    } else if (is_remote() && Clock::now() - listed_ > std::chrono::seconds{1}) {
      unchanged = starting_threads([&] { return std::async(std::launch::async, check); });
    }
    try {
      with_file_errors([&] {
        RowGroup group{open(), is_remote(), schema_->columns(), pages_[to_size(row_group)],
                       columns};
        if (identity_.range_step != 0) {
          const Index before = std::reduce(row_groups_.begin(), row_groups_.begin() + row_group);
          group.range = {identity_.range_start + (before * identity_.range_step),
                         identity_.range_step};
        }
        use(group);
      });
    } catch (...) {
      if (unchanged.valid()) unchanged.get();
      throw;
    }
    if (unchanged.valid()) unchanged.get();
  }

 private:
  [[nodiscard]] std::shared_ptr<arrow::io::RandomAccessFile> open() const {
    if (!converted_) return source_.open();
    if (converted_->bytes) return std::make_shared<arrow::io::BufferReader>(converted_->bytes);
    return SourceFile{.name = name(), .path = converted_->path}.open();
  }

  void summarize_footer(const Footer& footer, Schemas& schemas) {
    const parquet::FileMetaData& metadata = *footer.metadata;
    const std::uint64_t hash =
        is_csv() || has_content_hash(metadata) ? content_hash(metadata) : footer.hash;
    const PandasIndex index = PandasIndex::of(metadata);
    const Schema& schema = schemas.add(metadata, index);
    std::vector<Index> rows;
    pages_.assign(to_size(metadata.num_row_groups()), {});
    for (std::vector<ColumnChunkInfo>& pages : pages_) {
      const auto group = metadata.RowGroup(static_cast<int>(rows.size()));
      if (rows.emplace_back(group->num_rows()) <= 0) continue;
      pages.reserve(schema.leaves.size());
      for (const int leaf : schema.leaves)
        pages.push_back(ColumnChunkInfo::of(metadata, *group, leaf));
    }
    if (schema_ == nullptr) {
      restore({hash, source_.stamp, metadata.num_rows(), rows.size(), schema.number,
               hash_bytes(lowered(index.range_name)), index.start, index.step},
              schema, rows);
    } else if (hash != fingerprint() || source_.stamp != identity_.stamp) {
      source_.fail_changed();
    }
  }

  void with_file_errors(const auto& read) const {
    try {
      read();
    } catch (const parquet::ParquetException& error) {
      const std::string_view cause = error.what();
      if (cause.contains("AWS Error")) fail({name(), ": ", with_http_status(cause)});
      if (converted_) {
        fail({name(), ": its copy in the cache is damaged; remove ", converted_->path, " (", cause,
              ")"});
      }
      source_.require_unchanged();
      const auto start = unwrap(open()->ReadAt(0, std::min<Index>(source_.size, 3)), name());
      if (!std::string_view{"PAR"}.starts_with(std::string_view{*start})) {
        fail({name(),
              ": not a Parquet file; if it is CSV, name it .csv, and if it is not data, "
              "move it or choose the files with a pattern such as *.parquet"});
      }
      fail({name(), ": not a whole Parquet file; replace or remove it (", cause, ")"});
    }
  }

  SourceFile source_;
  bool is_csv_;
  Clock::time_point listed_ = Clock::now();
  std::optional<Converted> converted_;
  Identity identity_;
  const Schema* schema_ = nullptr;
  std::vector<Index> row_groups_;
  std::vector<std::vector<ColumnChunkInfo>> pages_;
};

}  // namespace ddpstream::detail
