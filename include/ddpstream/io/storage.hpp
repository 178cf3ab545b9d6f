#pragma once

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ddpstream/core/detail/base/hash.hpp"
#include "ddpstream/core/detail/base/linkage.hpp"
#include "ddpstream/io/posix.hpp"

// Reading and writing whole files, locally or at a URI such as s3://bucket/key.
namespace ddpstream::detail {

inline bool is_uri(std::string_view location) {
  const std::size_t colon = location.find("://");
  return colon != std::string_view::npos && location.find('/') == colon + 1;
}

/// A file as a listing shows it.
struct ListedFile {
  std::string path;
  Index size = 0;
  std::uint64_t stamp = 0;  ///< Changes when the file is rewritten.
};

/// A local file as it is now. The stamp is 0 if the file is missing.
inline ListedFile listed_file(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return {path};
  return {path, status.st_size,
          hash_words(status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec)};
}

/// Operations on URIs, and the codecs. The table layer installs them, so that no other layer
/// depends on Arrow.
struct RemoteStorage {
  /// Returns nullopt unless there is such a file.
  std::optional<ListedFile> (*status)(const std::string& uri);
  /// The files below a folder, with paths that are relative to it.
  std::vector<ListedFile> (*list)(const std::string& uri);
  std::string (*read)(const std::string& uri);
  void (*read_at)(const std::string& uri, Index size, Index offset, std::span<std::byte> out);
  /// `next()` returns the content in chunks, and an empty chunk at the end.
  void (*write)(const std::string& uri, const std::function<std::string_view()>& next);
  void (*remove)(const std::string& uri);
  /// Passes the decompressed `bytes` to `take` in chunks. `name` is for messages.
  void (*decompress)(const std::string& codec, std::string_view bytes, const std::string& name,
                     const std::function<void(std::string_view)>& take);
};

inline constinit const RemoteStorage* remote_storage = nullptr;

inline const RemoteStorage& storage_of(const std::string& uri) {
  if (remote_storage != nullptr) return *remote_storage;
  fail({uri,
        ": URIs and compressed files need the table layer; build with Arrow, or use a plain local "
        "file"});
}

/// Small requests mostly wait, so many more of them run at once than there are cores.
inline constexpr Index max_requests = 16;

/// Returns nullopt if there is no such file.
inline std::optional<Index> size_of_file(const std::filesystem::path& path) {
  if (is_uri(path.native())) {
    const auto file = storage_of(path).status(path);
    return file ? std::optional{file->size} : std::nullopt;
  }
  if (!std::filesystem::is_regular_file(path)) return std::nullopt;
  return static_cast<Index>(std::filesystem::file_size(path));
}

inline std::string read_file(const std::filesystem::path& path) {
  if (is_uri(path.native())) return storage_of(path).read(path);
  std::error_code error;
  static_cast<void>(std::filesystem::file_size(path, error));
  if (error) fail({path.native(), ": ", error.message()});
  // Take the size from the descriptor, since the path may be replaced at any time.
  const Descriptor file = open_path(path, O_RDONLY, path.native());
  std::string bytes(to_size(checked(lseek(file.get(), 0, SEEK_END), path.native())), '\0');
  if (!read_all(file, 0, view_bytes(bytes), path.native()))
    fail({path.native(), ": the file was truncated while it was read"});
  return bytes;
}

/// Does nothing if the file is missing.
inline void remove_file(const std::filesystem::path& path) {
  if (is_uri(path.native())) return storage_of(path).remove(path);
  unlink(path.c_str());
}

/// Joins a folder and a name. A URI's query, such as `?region=eu-west-1`, stays at the end.
inline std::filesystem::path path_in(const std::filesystem::path& folder, std::string_view name) {
  const std::string& text = folder.native();
  const std::size_t options = is_uri(text) ? std::min(text.find('?'), text.size()) : text.size();
  return (std::filesystem::path{text.substr(0, options)} / name).native() + text.substr(options);
}

/// Opens and locks a temporary file that will be renamed into place. The lock is released when its
/// holder dies, so the next writer reuses the file that a killed job left behind.
inline Descriptor open_temporary(const std::filesystem::path& path, std::string_view what) {
  for (;;) {
    Descriptor file = open_path(path, O_RDWR | O_CREAT, what);
    if (flock(file.get(), LOCK_EX) != 0) {
      if (errno == EINTR) continue;
      return file;  // The filesystem has no locks.
    }
    struct stat held{};
    struct stat named{};
    const bool both = fstat(file.get(), &held) == 0 && stat(path.c_str(), &named) == 0;
    // The inodes differ if the previous holder of the lock has renamed the file.
    if (both && held.st_ino == named.st_ino) return file;
  }
}

/// Replaces a file, so that after a crash or a full disk it has all the old bytes or all the new.
inline void write_atomically(const std::filesystem::path& path, std::string_view bytes) {
  if (is_uri(path.native()))
    return storage_of(path).write(path, [&] { return std::exchange(bytes, {}); });
  const std::filesystem::path folder = path.has_parent_path() ? path.parent_path() : ".";
  // TensorBoard reads every file with "tfevents" in its name, so the temporary name is a hash.
  const std::filesystem::path temporary =
      folder / join({".partial-", hash_bytes(path.filename().native()) >> 32U});
  const std::string what = "cannot write " + path.native();
  const Descriptor file = open_temporary(temporary, what);
  try {
    checked(ftruncate(file.get(), 0), what);
    checked(write_all(file.get(), bytes) ? fsync(file.get()) : -1, what);
    checked(std::rename(temporary.c_str(), path.c_str()), what);
  } catch (const Error&) {
    unlink(temporary.c_str());
    throw;
  }
  fsync(open_path(folder, O_RDONLY, what).get());  // Best effort: not every filesystem can.
}

inline std::filesystem::path make_folder(std::filesystem::path folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error)
    fail({"cannot make the folder ", folder.native(), ": ", error.message(), "; choose another"});
  return folder;
}

/// Creates a folder if needed, and locks it against other jobs until the result is destroyed. Does
/// nothing for a URI, since an object store has neither folders nor locks.
DDPSTREAM_LAZY
Descriptor lock_folder(const std::filesystem::path& folder) {
  if (is_uri(folder.native())) return Descriptor{};
  Descriptor lock = open_path(make_folder(folder), O_RDONLY, "cannot open " + folder.native());
  // A job that was just killed may still hold the lock. On a filesystem without locks, continue.
  for (int tries = 0; flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK; ++tries) {
    if (tries == 30) fail({folder.native(), ": another job is writing there; use another folder"});
    std::this_thread::sleep_for(std::chrono::milliseconds{100});
  }
  return lock;
}

}  // namespace ddpstream::detail
