#pragma once

#include <memory>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include <arrow/array.h>
#include <arrow/buffer_builder.h>
#include <arrow/io/file.h>
#include <arrow/table.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/arrow/writer.h>

#include "ddpstream/io/posix.hpp"
#include "ddpstream/table/detail/source/remote.hpp"
#include "ddpstream/table/detail/spec/sample_column.hpp"

namespace ddpstream::detail {

/// Writes one Parquet file of Materialize, with the columns `sample` and `length`.
class PartWriter {
 public:
  /// `name` is for messages.
  PartWriter(const Descriptor& file, const std::string& name)
      : what_{"cannot write " + name},
        out_{unwrap(arrow::io::FileOutputStream::Open(checked(dup(file.get()), what_)), what_)} {}

  [[nodiscard]] SampleColumn& samples() { return samples_; }

  /// Follows each sample. Its `length` is negative if it has none.
  void end_sample(Index length) {
    length >= 0 ? lengths_.add_integer(length) : lengths_.add_null();
  }

  void flush_if_large() {
    constexpr Index row_group_bytes = 8 << 20;
    if (samples_.bytes() >= row_group_bytes) flush();
  }

  /// `entries` go into the footer.
  void close(const std::unordered_map<std::string, std::string>& entries) {
    if (!writer_ || samples_.size() > 0) flush();
    unwrap(writer_->AddKeyValueMetadata(arrow::key_value_metadata(entries)), what_);
    unwrap(writer_->Close(), what_);
    unwrap(out_->Close(), what_);
  }

 private:
  void flush() {
    lengths_.kind_ = SampleColumn::Kind::integer;
    const arrow::ArrayVector arrays{arrow::MakeArray(data_of(samples_)),
                                    arrow::MakeArray(data_of(lengths_))};
    const auto schema =
        arrow::schema({{"sample", arrays[0]->type()}, {"length", arrays[1]->type()}});
    if (!writer_) {
      parquet::WriterProperties::Builder settings;
      settings.compression(parquet::Compression::ZSTD)
          ->enable_page_checksum()
          ->disable_statistics();
      writer_ = unwrap(parquet::arrow::FileWriter::Open(*schema, arrow::system_memory_pool(), out_,
                                                        settings.build()),
                       what_);
    } else if (!writer_->schema()->Equals(schema)) {
      fail({"Materialize took the type ", writer_->schema()->field(0)->type()->ToString(),
            " from many samples with a null or an empty list, and a later one has a value there; "
            "use ",
            "a value such as 0 in place of null"});
    }
    unwrap(writer_->WriteTable(*arrow::Table::Make(schema, arrays), max_size), what_);
    samples_.clear();
    lengths_.clear();
  }

  // NOLINTNEXTLINE(misc-no-recursion): values may nest
  [[nodiscard]] std::shared_ptr<arrow::ArrayData> data_of(const SampleColumn& column) const {
    using enum SampleColumn::Kind;
    const auto bits = [&](const std::vector<std::uint8_t>& flags) {
      arrow::TypedBufferBuilder<bool> builder;
      unwrap(builder.Append(flags.data(), length(flags)), what_);
      return unwrap(builder.Finish(), what_);
    };
    const auto offsets = [&] {
      std::vector<Index> all{0};
      all.append_range(column.numbers_);
      return arrow::Buffer::FromVector(std::move(all));
    };
    arrow::ArrayDataVector children;
    arrow::FieldVector fields;
    for (const SampleColumn& child : column.children_) {
      children.push_back(data_of(child));
      fields.push_back(arrow::field(column.kind_ == list ? "element" : column.names_[fields.size()],
                                    children.back()->type));
    }
    const auto make = [&](const std::shared_ptr<arrow::DataType>& type,
                          arrow::BufferVector buffers) {
      buffers.insert(buffers.begin(), column.kind_ == unknown ? nullptr : bits(column.valid_));
      return arrow::ArrayData::Make(type, column.size(), std::move(buffers), children);
    };
    switch (column.kind_) {
      case boolean:
        return make(arrow::boolean(), {bits({column.numbers_.begin(), column.numbers_.end()})});
      case integer:
        return make(arrow::int64(), {arrow::Buffer::Wrap(column.numbers_)});
      case real:
        return make(arrow::float64(), {arrow::Buffer::Wrap(column.numbers_)});
      case text:
        return make(arrow::large_utf8(),
                    {offsets(), std::make_shared<arrow::Buffer>(column.data_)});
      case bytes:
        return make(arrow::large_binary(),
                    {offsets(), std::make_shared<arrow::Buffer>(column.data_)});
      case list:
        return make(arrow::large_list(fields[0]), {offsets()});
      case record:
        return make(arrow::struct_(fields), {});
      default:
        return make(arrow::null(), {});
    }
  }

  std::string what_;
  std::shared_ptr<arrow::io::OutputStream> out_;
  std::unique_ptr<parquet::arrow::FileWriter> writer_;
  SampleColumn samples_;
  SampleColumn lengths_;
};

}  // namespace ddpstream::detail
