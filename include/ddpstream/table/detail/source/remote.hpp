#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <arrow/io/compressed.h>
#include <arrow/io/memory.h>
#include <arrow/util/compression.h>

#include "ddpstream/table/detail/source/s3.hpp"

// Reaching a URI through Arrow's filesystem interface.
namespace ddpstream::detail {

/// An object or a prefix in a store.
struct RemotePath {
  FileSystem filesystem;
  std::string path;  ///< Such as `bucket/key`, with no slash at its end.
};

/// The filesystems of this process, other than S3's.
class FileSystems {
 public:
  static FileSystems& instance() {
    static auto* const all = new FileSystems;  // Its filesystems may outlive what they depend on.
    return *all;
  }

  /// From now on, `filesystem` serves the URIs that begin with `prefix`, and gets them as its
  /// paths.
  void mount(const std::string& prefix, FileSystem filesystem) {
    const std::scoped_lock lock{mutex_};
    std::swap(mounted_[prefix], filesystem);
  }

  /// The one with the longest prefix of `uri`, or null.
  FileSystem mounted_at(std::string_view uri) {
    const std::scoped_lock lock{mutex_};
    for (auto after = mounted_.upper_bound(uri); after != mounted_.begin();) {
      const auto& [prefix, filesystem] = *--after;
      if (uri.starts_with(prefix)) return filesystem;
    }
    return nullptr;
  }

  /// Arrow's own filesystem for a URI that has no path.
  RemotePath of_root(const std::string& root, const std::string& uri) {
    const std::scoped_lock lock{mutex_};
    RemotePath& found = roots_[{getpid(), root}];
    if (!found.filesystem)
      found.filesystem = unwrap(arrow::fs::FileSystemFromUri(root, &found.path), uri);
    while (found.path.ends_with('/')) found.path.pop_back();
    return found;
  }

 private:
  std::mutex mutex_;
  std::map<std::string, FileSystem, std::less<>> mounted_;
  std::map<std::pair<pid_t, std::string>, RemotePath> roots_;
};

/// The key is taken as it is written, as the AWS tools do, so `=`, `%` and spaces need no escape.
inline RemotePath open_remote(const std::string& uri) {
  const std::size_t query = std::min(uri.find('?'), uri.size());
  const std::size_t host = uri.find("://") + 3;
  std::string place = uri.substr(0, query);
  while (place.size() > host && place.ends_with('/')) place.pop_back();
  if (FileSystem own = FileSystems::instance().mounted_at(uri))
    return {std::move(own), place + uri.substr(query)};

  const std::size_t key = std::min(place.find('/', host), place.size());
  if (!uri.starts_with("s3://")) {
    std::string root = join({place.substr(0, key), "/", uri.substr(query)});
    // Google's client would retry a store that cannot be reached for 15 minutes.
    if ((uri.starts_with("gs://") || uri.starts_with("gcs://")) &&
        !root.contains("retry_limit_seconds"))
      root += query < uri.size() ? "&retry_limit_seconds=30" : "?retry_limit_seconds=30";
    RemotePath found = FileSystems::instance().of_root(root, uri);
    found.path += place.substr(key);
    return found;
  }
  const std::string bucket = place.substr(host, key - host);
  if (bucket.empty()) fail({uri, ": there is no bucket; write s3://bucket/prefix"});
  if (bucket.find_first_of(":@") != std::string::npos) {
    fail({"an S3 URI must not contain credentials or a port; set AWS_ACCESS_KEY_ID, ",
          "AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL"});
  }
#ifdef ARROW_S3
  const std::string options = uri.substr(std::min(query + 1, uri.size()));
  return {S3Clients::instance().get(bucket, options, uri), place.substr(host)};
#else
  fail({uri, ": this Arrow was built without S3; use one that has it"});
#endif
}

/// Passing the size saves a HEAD request.
inline std::shared_ptr<arrow::io::RandomAccessFile> open_object(const FileSystem& store,
                                                                const std::string& path, Index size,
                                                                const std::string& name) {
  arrow::fs::FileInfo info{path, arrow::fs::FileType::File};
  info.set_size(size);
  return unwrap(store->OpenInputFile(info), name);
}

/// A hash of an object's modification time, which a listing gives to the second.
inline std::uint64_t stamp_of(const arrow::fs::FileInfo& object) {
  return hash_words(object.mtime().time_since_epoch().count());
}

/// The objects below a prefix, by their relative paths. It takes one flat listing.
inline std::vector<ListedFile> list_objects(const RemotePath& folder, std::string_view name,
                                            bool may_be_missing) {
  arrow::fs::FileSelector selector;
  selector.base_dir = folder.path;
  selector.recursive = true;
  selector.allow_not_found = may_be_missing;
  std::vector<ListedFile> files;
  for (const auto& entry : unwrap(folder.filesystem->GetFileInfo(selector), name)) {
    if (entry.IsFile())
      files.push_back({entry.path().substr(folder.path.size() + 1), entry.size(), stamp_of(entry)});
  }
  return files;
}

inline void decompress(const std::string& codec_name, std::string_view bytes,
                       const std::string& name, const std::function<void(std::string_view)>& take) {
  const auto type = arrow::util::Codec::GetCompressionType(codec_name);
  if (!type.ok())
    fail({name, ": ", codec_name, " cannot be read; compress it with gzip, zstd, bzip2 or lz4"});
  const auto codec = unwrap(arrow::util::Codec::Create(*type), name);
  const auto stored =
      std::make_shared<arrow::io::BufferReader>(std::make_shared<arrow::Buffer>(bytes));
  const auto stream = unwrap(arrow::io::CompressedInputStream::Make(codec.get(), stored), name);
  const std::string what = name + ": the file is truncated or damaged, so copy it again";
  std::string piece(256 << 10, '\0');
  while (const Index size = unwrap(stream->Read(length(piece), piece.data()), what))
    take({piece.data(), to_size(size)});
}

/// What the other layers need of a store. In an object store, a file appears whole or not at all.
inline constexpr RemoteStorage arrow_storage{
    .status = [](const std::string& uri) -> std::optional<ListedFile> {
      const auto [filesystem, path] = open_remote(uri);
      const auto info = unwrap(filesystem->GetFileInfo(path), uri);
      if (!info.IsFile()) return std::nullopt;
      return ListedFile{uri, info.size(), stamp_of(info)};
    },
    .list = [](const std::string& uri) { return list_objects(open_remote(uri), uri, true); },
    .read =
        [](const std::string& uri) {
          const auto [filesystem, path] = open_remote(uri);
          const auto file = unwrap(filesystem->OpenInputFile(path), uri);
          return unwrap(file->ReadAt(0, unwrap(file->GetSize(), uri)), uri)->ToString();
        },
    .read_at =
        [](const std::string& uri, Index size, Index offset, std::span<std::byte> out) {
          const auto [filesystem, path] = open_remote(uri);
          const auto file = open_object(filesystem, path, size, uri);
          if (unwrap(file->ReadAt(offset, length(out), out.data()), uri) != length(out))
            fail({uri, ": the object has changed since it was opened; start again"});
        },
    .write =
        [](const std::string& uri, const std::function<std::string_view()>& next) {
          const auto [filesystem, path] = open_remote(uri);
          const std::string what = "cannot write " + uri;
          if (filesystem->type_name() == "local")
            make_folder(std::filesystem::path{path}.parent_path());
          const auto file = unwrap(filesystem->OpenOutputStream(path), what);
          try {
            for (std::string_view piece; !(piece = next()).empty();) {
              unwrap(file->Flush(), what);  // Otherwise the whole object could queue in memory.
              unwrap(file->Write(piece), what);
            }
          } catch (const Error&) {
            static_cast<void>(file->Abort());  // Otherwise closing would publish a partial object.
            throw;
          }
          unwrap(file->Close(), what);
        },
    .remove =
        [](const std::string& uri) {
          const auto [filesystem, path] = open_remote(uri);
          static_cast<void>(filesystem->DeleteFile(path));  // It may be deleted already.
        },
    .decompress = decompress};

}  // namespace ddpstream::detail
