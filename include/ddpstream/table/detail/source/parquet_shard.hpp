#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <arrow/array/util.h>
#include <arrow/ipc/reader.h>
#include <arrow/ipc/writer.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <arrow/util/byte_size.h>
#include <parquet/arrow/reader.h>
#include <parquet/file_writer.h>

#include "ddpstream/io/shard_index.hpp"
#include "ddpstream/table/detail/source/footer.hpp"
#include "ddpstream/table/detail/source/source_file.hpp"
#include "ddpstream/table/detail/spec/table_spec.hpp"

namespace ddpstream::detail {

/// Some columns of a Parquet file, read a row group at a time by Arrow's own reader.
///
/// A file's footer may be larger than a row group. So the index keeps, for each row group, a footer
/// that has only that one.
class ParquetShard {
 public:
  using Batches = std::vector<std::shared_ptr<arrow::RecordBatch>>;

  ParquetShard(const SourceFile& file, const std::vector<std::string>& columns)
      : file_{&file}, columns_{&columns} {}

  [[nodiscard]] CountedBlocks count() const {
    CountedBlocks found;
    const std::uint64_t stamp = remote_stamp();
    naming_the_file([&] {
      const auto [footer, hash] = read_footer(*file_->open());
      for (int number = 0; number < footer->num_row_groups(); ++number) {
        const auto group = footer->RowGroup(number);
        if (group->num_rows() <= 0) continue;
        Index bytes = 1;
        for (const int leaf : leaves_in(*footer)) {
          // Values that are stored in a few bits each may take 8 bytes.
          const auto chunk = group->ColumnChunk(leaf);
          const Index values = std::clamp<Index>(chunk->num_values(), 0, max_size / 8);
          bytes +=
              std::clamp<Index>(chunk->total_uncompressed_size(), 8 * values / overhead, max_size);
        }
        found.records.push_back(
            {.samples = at_least(1, "the size of a row group", group->num_rows()),
             .bytes = overhead * bytes,
             .hash = hash,
             .checksum = stamp});
        const auto sink = or_throw(arrow::io::BufferOutputStream::Create());
        parquet::WriteMetaDataFile(*footer->Subset({number}), sink.get());
        found.attachments.push_back(or_throw(sink->Finish())->ToString());
      }
    });
    return found;
  }

  [[nodiscard]] Batches read(const ShardIndex& index, std::size_t block) const {
    const BlockRecord& record = index.records()[block];
    const auto require_unchanged = [&] {
      if (!file_->remote) return file_->require_unchanged();
      if (remote_stamp() != record.checksum) index.fail_changed(record.shard);
    };
    Batches batches;
    try {
      naming_the_file([&] { batches = decode(index, block); });
    } catch (const Error&) {
      require_unchanged();
      throw;
    }
    require_unchanged();
    return batches;
  }

 private:
  /// Decoded values take about twice their size, with the gaps that the decoder's buffers leave.
  static constexpr Index overhead = 2;

  /// A view of some `Content`, which it keeps alive.
  struct SpooledBuffer : arrow::Buffer {
    explicit SpooledBuffer(Content all) : Buffer{all.bytes}, content{std::move(all)} {}
    Content content;
  };

  [[nodiscard]] std::uint64_t remote_stamp() const {
    return file_->remote ? file_->now().stamp : 0;
  }

  void naming_the_file(const auto& read) const {
    try {
      read();
    } catch (const parquet::ParquetException& error) {
      fail({file_->name, ": it cannot be read as Parquet (", with_http_status(error.what()),
            "); replace it if it is truncated, or choose the files with a pattern such as ",
            "*.parquet. If Materialize wrote it, delete it, and it is made again"});
    }
  }

  /// The name under which a file stores a column, or an empty one if its folder gives the value.
  [[nodiscard]] std::string stored_name(const parquet::FileMetaData& footer,
                                        const std::string& column) const {
    const auto& root = *footer.schema()->group_node();
    if (root.FieldIndex(column) >= 0) return column;
    std::vector<std::string> names;
    for (int i = 0; i < root.field_count(); ++i) {
      if (same_but_for_case(names.emplace_back(root.field(i)->name()), column)) return names.back();
    }
    if (file_->partition(column) != nullptr) return "";
    fail_no_column(file_->name, column, std::move(names));
  }

  [[nodiscard]] std::vector<int> leaves_in(const parquet::FileMetaData& footer) const {
    std::vector<std::string> names(columns_->size());
    std::ranges::transform(*columns_, names.begin(),
                           [&](const std::string& column) { return stored_name(footer, column); });
    std::vector<int> leaves;
    for (int leaf = 0; leaf < footer.num_columns(); ++leaf) {
      const std::string& name = footer.schema()->GetColumnRoot(leaf)->name();
      if (!name.empty() && std::ranges::contains(names, name)) leaves.push_back(leaf);
    }
    return leaves;
  }

  /// The columns in the order and the spelling in which they were asked for.
  [[nodiscard]] std::shared_ptr<arrow::RecordBatch> as_asked(
      const arrow::RecordBatch& stored, const parquet::FileMetaData& footer) const {
    arrow::FieldVector fields;
    arrow::ArrayVector arrays;
    for (const std::string& column : *columns_) {
      if (const std::string name = stored_name(footer, column); !name.empty()) {
        arrays.push_back(stored.GetColumnByName(name));
        if (!arrays.back())
          fail({file_->name, ": two columns are named ", quote(name), "; rename one"});
      } else {
        const std::optional<std::string>& value = file_->partition(column)->value;
        arrays.push_back(or_throw(arrow::MakeArrayFromScalar(
            value ? arrow::StringScalar{*value} : arrow::StringScalar{}, stored.num_rows())));
      }
      fields.push_back(arrow::field(column, arrays.back()->type()));
    }
    return arrow::RecordBatch::Make(arrow::schema(std::move(fields)), stored.num_rows(),
                                    std::move(arrays));
  }

  [[nodiscard]] std::unique_ptr<parquet::arrow::FileReader> open(
      const std::shared_ptr<parquet::FileMetaData>& footer, const BlockRecord& record,
      bool is_large) const {
    constexpr Index batch_bytes = 4 << 20;
    // Arrow's default allocator keeps what it has freed, which the budget cannot count.
    parquet::ReaderProperties reading{arrow::system_memory_pool()};
    reading.set_page_checksum_verification(true);
    reading.set_buffer_size(batch_bytes);
    if (is_large) reading.enable_buffered_stream();
    parquet::ArrowReaderProperties decoding{/*use_threads=*/false};
    decoding.set_pre_buffer(file_->remote && !is_large);
    decoding.set_batch_size(
        std::clamp<Index>((record.samples / pieces_in(record.bytes, batch_bytes)) + 1, 1, 65'536));
    decoding.set_coerce_int96_timestamp_unit(arrow::TimeUnit::MICRO);
    parquet::arrow::FileReaderBuilder builder;
    PARQUET_THROW_NOT_OK(builder.Open(file_->open(), reading, footer));
    return or_throw(builder.memory_pool(reading.memory_pool())->properties(decoding)->Build());
  }

  /// What does not fit in memory goes into a temporary file in Arrow's format, and is mapped.
  [[nodiscard]] Batches decode(const ShardIndex& index, std::size_t block) const {
    const BlockRecord& record = index.records()[block];
    arrow::io::BufferReader attachment{arrow::Buffer::FromString(index.attachment(block))};
    const auto footer = read_footer(attachment).metadata;
    const auto reader = open(footer, record, record.bytes > index.largest_in_memory());
    const auto stream = or_throw(reader->GetRecordBatchReader({0}, leaves_in(*footer)));
    Batches batches;
    Spool spool = index.spool(max_size);
    Index bytes = 0;
    Index rows = 0;
    Index spooled = 0;
    while (const auto stored = or_throw(stream->Next())) {
      const auto batch = as_asked(*stored, *footer);
      rows += batch->num_rows();
      bytes += overhead * arrow::util::TotalBufferSize(*batch);
      if (bytes <= index.largest_in_memory()) {
        batches.push_back(batch);
        continue;
      }
      const auto sink = or_throw(arrow::io::BufferOutputStream::Create());
      PARQUET_THROW_NOT_OK(arrow::ipc::WriteRecordBatchStream(
          {batch}, arrow::ipc::IpcWriteOptions::Defaults(), sink.get()));
      spool.append(std::string_view{*or_throw(sink->Finish())});
      ++spooled;
    }
    if (rows != record.samples) throw parquet::ParquetException{"its row counts disagree"};
    const auto rest =
        std::make_shared<arrow::io::BufferReader>(std::make_shared<SpooledBuffer>(spool.finish()));
    for (; spooled > 0; --spooled)
      batches.push_back(
          or_throw(or_throw(arrow::ipc::RecordBatchStreamReader::Open(rest))->ToRecordBatches())
              .at(0));
    return batches;
  }

  const SourceFile* file_;
  const std::vector<std::string>* columns_;
};

}  // namespace ddpstream::detail
