#pragma once

#include <algorithm>
#include <concepts>
#include <memory>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include <arrow/io/memory.h>
#include <arrow/util/config.h>
#include <parquet/column_reader.h>
#include <parquet/statistics.h>

#include "ddpstream/table/detail/base/value_range.hpp"
#include "ddpstream/table/detail/source/fetched_ranges.hpp"
#include "ddpstream/table/detail/source/footer.hpp"

// Reads a row group without its file's footer. A parsed footer takes a kilobyte per column chunk,
// so a table keeps only a summary of the column chunks that it uses.
namespace ddpstream::detail {

/// The location and statistics of one Parquet column chunk.
struct ColumnChunkInfo {
  ValueRange range{};  ///< Empty unless the footer has numeric min and max statistics.
  Index offset = 0;
  Index size = 0;
  Index uncompressed_size = 0;
  Index values = 0;
  int leaf = 0;
  parquet::Compression::type codec{};
  bool always_compressed = false;  ///< Old Arrow marked compressed pages as uncompressed.
  bool has_no_nulls = false;       ///< By the statistics, which do not count NaN.
  bool understated = false;        ///< Old parquet-mr left a page header out of `size`.

  static ColumnChunkInfo of(const parquet::FileMetaData& footer,
                            const parquet::RowGroupMetaData& group, int leaf) {
    using Version = parquet::ApplicationVersion;
    const auto column = group.ColumnChunk(leaf);
    const Index dictionary = column->has_dictionary_page() ? column->dictionary_page_offset() : 0;
    const Index data = column->data_page_offset();
    const Version& writer = footer.writer_version();
    const auto statistics = statistics_of(*column);
    return {
        .range = range_of(statistics.get()),
        .offset = dictionary > 0 ? std::min(dictionary, data) : data,
        .size = column->total_compressed_size(),
        .uncompressed_size = column->total_uncompressed_size(),
        .values = column->num_values(),
        .leaf = leaf,
        .codec = column->compression(),
        .always_compressed = writer.VersionLt(Version::PARQUET_CPP_10353_FIXED_VERSION()),
        .has_no_nulls = statistics && statistics->HasNullCount() && statistics->null_count() == 0,
        .understated = writer.VersionLt(Version::PARQUET_816_FIXED_VERSION())};
  }

  /// `all` must be sorted by leaf, and contain `leaf`.
  static const ColumnChunkInfo& among(std::span<const ColumnChunkInfo> all, int leaf) {
    return *std::ranges::lower_bound(all, leaf, {}, &ColumnChunkInfo::leaf);
  }

 private:
  static std::shared_ptr<parquet::Statistics> statistics_of(
      const parquet::ColumnChunkMetaData& column) {
    try {
      return column.statistics();
    } catch (const parquet::ParquetException&) {
      return nullptr;
    }
  }

  static ValueRange range_of(const parquet::Statistics* statistics) {
    ValueRange range;
    const auto read = [&]<class Type>(Type /*type*/) {
      const auto* typed = dynamic_cast<const parquet::TypedStatistics<Type>*>(statistics);
      if (typed == nullptr || !typed->HasMinMax()) return;
      const auto value = [&]<class T>(T stored) -> long double {
        if constexpr (std::integral<T>) {
          if (typed->descr()->sort_order() == parquet::SortOrder::UNSIGNED)
            return static_cast<std::make_unsigned_t<T>>(stored);
        }
        return stored;
      };
      range = {value(typed->min()), value(typed->max())};
    };
    read(parquet::Int32Type{});
    read(parquet::Int64Type{});
    read(parquet::FloatType{});
    read(parquet::DoubleType{});
    return range;
  }
};

/// Some columns of a row group, open for reading.
class RowGroup {
 public:
  /// Columns up to this total size are fetched whole. Larger ones are streamed, through buffers
  /// that total about half of it.
  static constexpr Index max_fetch_bytes = Index{32} << 20;

  /// The first value here of the file's pandas range index, and its step.
  std::pair<Index, Index> range{};

  RowGroup(std::shared_ptr<arrow::io::RandomAccessFile> file, bool is_remote,
           const parquet::SchemaDescriptor& schema, std::span<const ColumnChunkInfo> pages,
           const std::vector<int>& leaves)
      : file_{std::move(file)}, size_{or_throw(file_->GetSize())}, schema_{&schema}, pages_{pages} {
    Index bytes = 0;
    std::vector<arrow::io::ReadRange> ranges;
    ranges.reserve(leaves.size());
    for (const int leaf : leaves) bytes += ranges.emplace_back(range_of(leaf)).length;
    properties_.set_page_checksum_verification(true);
    if (bytes > max_fetch_bytes) {
      properties_.enable_buffered_stream();
      properties_.set_buffer_size(std::max<Index>(max_fetch_bytes / 2 / length(leaves), 16'384));
    } else if (is_remote) {
      fetched_.emplace(*file_, std::move(ranges));
    }
  }

  /// A column chunk's raw bytes.
  std::shared_ptr<arrow::io::InputStream> bytes(int leaf) {
    const arrow::io::ReadRange place = range_of(leaf);
    if (!fetched_) return properties_.GetStream(file_, place.offset, place.length);
    return std::make_shared<arrow::io::BufferReader>(fetched_->read(place));
  }

  std::shared_ptr<parquet::ColumnReader> column(int leaf) {
    const ColumnChunkInfo& pages = ColumnChunkInfo::among(pages_, leaf);
    return parquet::ColumnReader::Make(
        schema_->Column(leaf),
        parquet::PageReader::Open(bytes(leaf), pages.values, pages.codec, properties_,
#if ARROW_VERSION_MAJOR >= 25
                                  *schema_->Column(leaf),
#endif
                                  pages.always_compressed));
  }

 private:
  [[nodiscard]] arrow::io::ReadRange range_of(int leaf) const {
    constexpr Index longest_header = 100;
    const ColumnChunkInfo& pages = ColumnChunkInfo::among(pages_, leaf);
    if (pages.offset < 0 || pages.size < 0 || pages.size > size_ - pages.offset)
      throw parquet::ParquetException{"its footer has a column outside the file"};
    return {pages.offset,
            std::min(pages.size + (pages.understated ? longest_header : 0), size_ - pages.offset)};
  }

  std::shared_ptr<arrow::io::RandomAccessFile> file_;
  Index size_;
  const parquet::SchemaDescriptor* schema_;
  std::span<const ColumnChunkInfo> pages_;
  parquet::ReaderProperties properties_;
  std::optional<FetchedRanges> fetched_;
};

}  // namespace ddpstream::detail
