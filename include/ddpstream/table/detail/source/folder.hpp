#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "ddpstream/io/paths.hpp"
#include "ddpstream/table/detail/source/source_file.hpp"

namespace ddpstream::detail {

/// Files by their path below a folder.
using Files = std::map<std::string, SourceFile, std::less<>>;

/// A folder on a disk, or a prefix in a store.
struct Folder {
  std::string name;  ///< As the user wrote it. It is empty, or ends in a slash.
  std::string path;  ///< Absolute, or `bucket/prefix`. It ends in a slash.
  FileSystem remote{};

  using Wanted = std::function<bool(std::string_view)>;

  /// `relative` ends in a slash.
  [[nodiscard]] Folder below(std::string_view relative) const {
    return {.name = join({name, relative}), .path = join({path, relative}), .remote = remote};
  }

  [[nodiscard]] std::string_view last_part() const {
    return name_of(std::string_view{path}.substr(0, path.size() - 1));
  }

  [[nodiscard]] Folder above() const {
    const std::string part = join({last_part(), "/"});
    const auto without = [&](const std::string& text) {
      return text.substr(0, text.size() - part.size());
    };
    return {.name = name.ends_with(part) ? without(name) : name + "../",
            .path = without(path),
            .remote = remote};
  }

  [[nodiscard]] SourceFile file(std::string_view relative) const {
    const std::string whole = join({path, relative});
    const bool climbs = relative.starts_with("../");  // S3 does not resolve that.
    return SourceFile{
        .name = join({name, relative}),
        .path = climbs ? std::filesystem::path{whole}.lexically_normal().native() : whole,
        .remote = remote}
        .now();
  }

  /// Lists the `wanted` files recursively. On a local disk `wanted` also filters subfolders.
  [[nodiscard]] Files files(const Wanted& wanted, bool may_be_missing = false) const {
    Files files;
    if (!remote) {
      std::error_code error;
      const auto type = std::filesystem::status(path, error).type();
      if (may_be_missing && type == std::filesystem::file_type::not_found) return files;
      for (const std::string& relative : files_below(path, name, wanted))
        files.emplace(relative, file(relative));
      return files;
    }
    for (const auto& [relative, size, stamp] :
         list_objects({remote, path.substr(0, path.size() - 1)}, name, may_be_missing)) {
      if (!wanted(relative)) continue;
      files.emplace(relative, SourceFile{.name = name + relative,
                                         .path = path + relative,
                                         .remote = remote,
                                         .size = size,
                                         .stamp = stamp});
    }
    return files;
  }
};

}  // namespace ddpstream::detail
