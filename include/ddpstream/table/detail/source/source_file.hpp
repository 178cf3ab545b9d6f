#pragma once

#include <algorithm>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <sys/stat.h>

#include <arrow/io/file.h>
#include <arrow/util/key_value_metadata.h>

#include "ddpstream/core/detail/base/hash.hpp"
#include "ddpstream/io/posix.hpp"
#include "ddpstream/table/detail/base/scanner.hpp"
#include "ddpstream/table/detail/source/partitions.hpp"
#include "ddpstream/table/detail/source/remote.hpp"

namespace ddpstream::detail {

/// The column that has each file's path below the table's folder.
inline constexpr std::string_view file_column = "_file";

/// A file as it was when it was listed. It holds no descriptor, so a table may have any number.
struct SourceFile {
  std::string name;                     ///< For messages: the path as the user wrote it.
  std::string path;                     ///< Absolute, or `bucket/key`.
  FileSystem remote{};                  ///< Null for a local file.
  std::vector<Partition> partitions{};  ///< From its `key=value` folders.
  std::vector<Partition> stated{};      ///< `_file` and Delta's values, which take precedence.
  std::string relative{};               ///< Its path below the table's folder.
  Index added = 0;                      ///< Its modification time in a Delta log.
  Index size = 0;
  std::uint64_t stamp = 0;     ///< The time of its last change, or a hash of an object's ETag.
  std::uint64_t touched = 0;   ///< A hash of a local file's ctime, which even `cp -p` changes.
  std::uint64_t expected = 0;  ///< Its `DataFile::edition`, if another process has opened it.

  /// The columns in its Delta table's schema, or null. Any other that it has is hidden.
  std::shared_ptr<const std::vector<std::string>> logged_columns{};

  static SourceFile local(std::string name, const std::filesystem::path& path) {
    struct stat status{};
    checked(stat(path.c_str(), &status), name);
    if (!S_ISREG(status.st_mode)) fail({name, ": not a regular file; write the data to one"});
    const auto hash = [](timespec time) { return hash_words(time.tv_sec, time.tv_nsec); };
    return {.name = std::move(name),
            .path = path,
            .size = status.st_size,
            .stamp = hash(status.st_mtim),
            .touched = hash(status.st_ctim)};
  }

  /// Stats the file again. On S3 this also puts the ETag, which Arrow's listings lack, in `stamp`.
  [[nodiscard]] SourceFile now() const {
    if (!remote) return local(name, path);
    SourceFile file = *this;
    if (remote->type_name() != "s3") {
      const auto info = unwrap(remote->GetFileInfo(path), name);
      if (!info.IsFile()) fail({name, ": there is no such file"});
      file.size = info.size();
      file.stamp = stamp_of(info);
      return file;
    }
    const auto object = unwrap(remote->OpenInputFile(path), name);
    const auto headers = unwrap(object->ReadMetadata(), name);
    const auto header = [&](std::string_view key) { return headers->Get(key).ValueOr(""); };
    file.size = unwrap(object->GetSize(), name);
    file.stamp = hash_bytes(header("ETag") + header("Last-Modified"));
    return file;
  }

  [[nodiscard]] std::uint64_t version() const {
    return hash_words(hash_key(path), size, stamp, touched);
  }

  [[nodiscard]] const Partition* partition(std::string_view column) const {
    for (const auto* some : {&stated, &partitions}) {
      const auto found = std::ranges::find_if(*some, [&](const Partition& partition) {
        return same_but_for_case(partition.column, column);
      });
      if (found != some->end()) return &*found;
    }
    return nullptr;
  }

  /// Never maps the file, since a mapped file that shrinks would raise SIGBUS.
  [[nodiscard]] std::shared_ptr<arrow::io::RandomAccessFile> open() const {
    return remote ? open_object(remote, path, size, name)
                  : unwrap(arrow::io::ReadableFile::Open(path), name);
  }

  void require_unchanged() const {
    if (std::error_code error; !remote && !std::filesystem::exists(path, error) && !error)
      fail({name, ": the file has gone since the table was opened; restore it, or start again"});
    const SourceFile later = now();
    if (later.size != size || later.stamp != stamp) fail_changed();
  }

  [[noreturn]] void fail_changed() const {
    fail({name, ": the file has changed since the table was opened; start again"});
  }
};

}  // namespace ddpstream::detail
