#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>

#include <arrow/buffer.h>
#include <arrow/io/memory.h>
#include <arrow/result.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/exception.h>
#include <parquet/file_reader.h>
#include <parquet/metadata.h>

#include "ddpstream/core/detail/base/hash.hpp"
#include "ddpstream/core/index.hpp"

// These functions throw `parquet::ParquetException`, to which the caller adds the file's name.
namespace ddpstream::detail {

template <class T>
T or_throw(arrow::Result<T> result) {
  if (!result.ok()) throw parquet::ParquetStatusException{result.status()};
  return std::move(result).ValueUnsafe();
}

struct Footer {
  std::shared_ptr<parquet::FileMetaData> metadata;
  std::uint64_t hash = 0;  ///< Of the footer's bytes in the file.
};

/// Takes one read, or two for a long footer.
inline Footer read_footer(arrow::io::RandomAccessFile& file) {
  constexpr Index trailer = 8;  // The footer's length, little-endian, and then "PAR1".
  const Index size = or_throw(file.GetSize());
  const auto read_last = [&](Index bytes) { return or_throw(file.ReadAt(size - bytes, bytes)); };
  auto tail = read_last(std::min<Index>(size, 64 << 10));
  Index bytes = trailer;
  if (tail->size() >= trailer && std::string_view{*tail}.ends_with("PAR1")) {
    for (Index i = 0; i < 4; ++i)
      bytes += Index{tail->data()[tail->size() - trailer + i]} << (8 * i);
    if (bytes > size) throw parquet::ParquetException{"its footer is longer than the file"};
    if (bytes > tail->size()) tail = read_last(bytes);
  }
  const auto reader =
      parquet::ParquetFileReader::Open(std::make_shared<arrow::io::BufferReader>(tail));
  return {.metadata = reader->metadata(),
          .hash = hash_bytes(std::string_view{*tail}.substr(to_size(tail->size() - bytes)))};
}

/// The footer key under which a converted CSV file or data frame stores a hash of its content.
inline constexpr const char* cells_entry = "ddpstream-cells";

inline bool has_content_hash(const parquet::FileMetaData& footer) {
  return footer.key_value_metadata() && footer.key_value_metadata()->Contains(cells_entry);
}

inline std::uint64_t content_hash(const parquet::FileMetaData& converted) {
  const auto& entries = converted.key_value_metadata();
  if (!entries) throw parquet::ParquetException{"its footer has no entries"};
  return hash_bytes(or_throw(entries->Get(cells_entry)));
}

}  // namespace ddpstream::detail
