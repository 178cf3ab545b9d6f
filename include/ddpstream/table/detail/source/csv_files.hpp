#pragma once

#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include <arrow/io/file.h>
#include <arrow/io/memory.h>

#include "ddpstream/io/cache.hpp"
#include "ddpstream/table/detail/source/csv_conversion.hpp"
#include "ddpstream/table/detail/source/data_file.hpp"

namespace ddpstream::detail {

/// Converts a table's CSV files to Parquet, in memory if small and else in the cache. Thread-safe.
class CsvFiles {
 public:
  CsvFiles(const TableSpec& spec, std::vector<SourceFile> files, CacheFolder& cache)
      : spec_{&spec}, files_{std::move(files)} {
    Index bytes = 0;  // An upper bound once converted: a digit and a comma become a double.
    for (const SourceFile& file : files_) {
      const bool compressed =
          split_compression(file.name).second != arrow::Compression::UNCOMPRESSED;
      bytes += file.size * (compressed ? 64 : 8);
    }
    if (bytes > spec.options.memory.count() / 8) cache_ = &cache;
  }

  [[nodiscard]] bool uses_the_cache() const { return cache_ != nullptr; }

  Converted convert(const SourceFile& file) {
    try {
      return convert(file, {});
    } catch (const AmbiguousValue&) {
      return convert(file, common_conventions());
    }
  }

 private:
  /// The conventions on which all files agree, ignoring files that do not determine them.
  Conventions common_conventions() {
    const std::scoped_lock lock{mutex_};
    if (inferred_) return *inferred_;
    std::set<char> marks;
    std::set<DateOrder> orders;
    for (const SourceFile& file : files_) {
      const Conventions inferred = CsvConversion{file, *spec_}.dialect().inferred();
      if (inferred.mark != 0) marks.insert(inferred.mark);
      if (inferred.order != DateOrder::unknown) orders.insert(inferred.order);
    }
    Conventions& agreed = inferred_.emplace();
    if (marks.size() == 1) agreed.mark = *marks.begin();
    if (orders.size() == 1) agreed.order = *orders.begin();
    return agreed;
  }

  [[nodiscard]] Converted convert(const SourceFile& file, Conventions others) const {
    const auto write = [&](const std::shared_ptr<arrow::io::OutputStream>& sink) {
      try {
        CsvConversion conversion{file, *spec_};
        conversion.dialect().adopt(others);
        conversion.write_to(sink);
      } catch (const parquet::ParquetException& error) {
        fail({file.name, ": its copy in the cache cannot be written (", error.what(), ")"});
      }
      file.require_unchanged();
    };
    if (cache_ == nullptr) {
      const auto sink = unwrap(arrow::io::BufferOutputStream::Create(), file.name);
      write(sink);
      return {.bytes = unwrap(sink->Finish(), file.name)};
    }
    const std::uint64_t subject =
        hash_key(std::tuple{spec_->hash(), file.path, others.mark, others.order});
    const Cache cache{*cache_, subject, file.version()};
    const auto open = [](const std::filesystem::path& path) {
      return exists(path) ? std::optional{Converted{.path = path}} : std::nullopt;
    };
    return cache.obtain("parquet", open, [&](const std::filesystem::path& path, Descriptor draft) {
      const auto sink = unwrap(arrow::io::FileOutputStream::Open(draft.release()), path.native());
      write(sink);
      unwrap(sink->Close(), path.native());
    });
  }

  const TableSpec* spec_;
  std::vector<SourceFile> files_;
  CacheFolder* cache_ = nullptr;
  std::mutex mutex_;
  std::optional<Conventions> inferred_;
};

}  // namespace ddpstream::detail
