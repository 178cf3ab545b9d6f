#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ddpstream/core/detail/base/linkage.hpp"
#include "ddpstream/io/cache_file.hpp"
#include "ddpstream/io/cache_folder.hpp"
#include "ddpstream/io/lease.hpp"
#include "ddpstream/io/publish.hpp"
#include "ddpstream/io/shard_options.hpp"

namespace ddpstream::detail {

/// One entry of the cache: a folder of files derived from one data set.
///
/// The first thread or process that needs a file builds it, while the others wait. The file is an
/// O_TMPFILE until it is complete, so a killed job leaves nothing behind. Without O_TMPFILE, as on
/// NFS, it leaves a temporary file, which a later build removes. Where locks do not work across
/// machines, each machine builds its own copy and the first to finish wins.
class Cache {
  using Path = std::filesystem::path;

 public:
  /// `subject` hashes the data's location and read options, and `version` its current content.
  /// Other versions of the subject are removed. No I/O happens until a file is requested.
  ///
  /// With a `remote` URI the entry is stored there, and `folder` holds only temporary files.
  Cache(CacheFolder& folder, std::uint64_t subject, std::uint64_t version, std::string remote = "")
      : folder_{&folder},
        subject_{subject},
        version_{hash_words(cache_format, subject, version)},
        remote_{std::move(remote)} {}

  /// Returns `*open(path)`. If `open` returns nullopt, `make(path, descriptor)` first builds the
  /// file through the descriptor.
  template <class Open, class Make>
  auto obtain(std::string_view name, const Open& open, const Make& make) const {
    const Path path = path_of(name);
    if (auto found = open(path)) return std::move(*found);
    const NameLocks locks{folder_->root()};
    if (!locks.lock_for_build(path.filename().native())) {
      fail({path.native(),
            ": the file cannot be locked; choose a folder that you may write to, on a filesystem "
            "that has locks"});
    }
    if (auto found = open(path)) return std::move(*found);
    folder_->remove_stale(path.parent_path());
    publish(path, make, [&] { return open(path).has_value(); });
    if (auto found = open(path)) return std::move(*found);
    fail({path.native(), ": the file cannot be read back; give the cache another folder"});
  }

  /// Opens the file `name`. If it is missing, `fill(CacheFile&)` builds it first.
  template <class Fill>
  [[nodiscard]] CacheFile file(std::string_view name, const Fill& fill) const {
    const auto make = [&](const Path& path, Descriptor temporary) {
      CacheFile file{path, tag(name), std::move(temporary)};
      fill(file);
      file.finish();
    };
    if (!remote_.empty()) return obtain_remote(name, make);
    CacheFile file =
        obtain(name, [&](const Path& path) { return CacheFile::open(path, tag(name)); }, make);
    folder_->trim();
    return file;
  }

  /// Loads `parts` from the file `name`. If it is missing, `make()` computes them first.
  void once(std::string_view name, const auto& make, auto&... parts) const {
    const auto fill = [&](CacheFile& temporary) {
      make();
      temporary.append(parts...);
    };
    mappable_file(name, fill).load(0, parts...);
  }

  /// Like `file`. A large one in a store is copied to the disk, where a node's ranks share it.
  [[nodiscard]] CacheFile mappable_file(std::string_view name, const auto& fill) const {
    CacheFile stored = file(name, fill);
    if (remote_.empty() || stored.size() < 4 * CacheFile::worth_mapping) return stored;
    const auto copy = [&](const Path& path, Descriptor temporary) {
      const CacheFile out{path, tag(name), std::move(temporary)};
      std::vector<std::byte> piece;
      for (Index at = 0; at < stored.size(); at += length(piece)) {
        piece.resize(to_size(std::min(stored.size() - at, 16 * CacheFile::worth_mapping)));
        stored.read_at(at, piece);
        out.write_at(at, piece);
      }
    };
    Cache local = *this;
    local.remote_.clear();
    return local.obtain(
        name, [&](const Path& path) { return CacheFile::open(path, tag(name)); }, copy);
  }

  /// Opens the file `name`, or returns nullopt if nobody has built it yet.
  DDPSTREAM_LAZY
  [[nodiscard]] std::optional<CacheFile> find(std::string_view name) const {
    return CacheFile::open(path_of(name), tag(name));
  }

  DDPSTREAM_LAZY
  void remove(std::string_view name) const { remove_file(path_of(name)); }

 private:
  DDPSTREAM_LAZY
  [[nodiscard]] Path path_of(std::string_view name) const {
    const std::string subject = std::to_string(subject_);
    const std::string version = std::to_string(version_);
    if (!remote_.empty()) return path_in(remote_, join({subject, "/", version, ".", name}));
    return folder_->enter(subject, version) / join({version, ".", name});
  }

  /// Stored in the trailer, so that a file which was renamed or copied over another is rejected.
  [[nodiscard]] std::uint64_t tag(std::string_view name) const {
    return hash_words(version_, hash_bytes(name));
  }

  DDPSTREAM_LAZY
  [[nodiscard]] CacheFile obtain_remote(
      std::string_view name, const std::function<void(const Path&, Descriptor)>& make) const {
    const Path path = path_of(name);
    std::optional<CacheFile> found;
    const auto is_made = [&] { return (found = CacheFile::open(path, tag(name))).has_value(); };
    if (const auto lease = Lease::acquire_unless(is_made, path_of(join({name, ".claim"})))) {
      const Descriptor temporary = folder_->temporary_file();
      const std::string temporary_name =
          join({"the temporary copy of ", name, " in ", folder_->root().native()});
      make(temporary_name, temporary.copy(temporary_name));
      if (!is_made()) upload(temporary, path);
      is_made();
    }
    if (found) return std::move(*found);
    fail({path.native(), ": the object cannot be read back; choose another place"});
  }

  CacheFolder* folder_;
  std::uint64_t subject_;
  std::uint64_t version_;
  std::string remote_;
};

/// An entry about shards. It is in the `prepared` folder or URI if they have one.
class ShardCache {  // NOLINT(*-special-member-functions): its entry points to its folders
 public:
  /// `subject` hashes whatever decides the entry, besides the files.
  ShardCache(const std::vector<ListedFile>& files, std::uint64_t subject,
             const ShardOptions& options)
      : local_{options.cache, std::nullopt},
        prepared_{options.prepared, CacheFolder::unlimited},
        entry_{entry(files, subject, options.prepared)} {}

  const Cache* operator->() const { return &entry_; }
  [[nodiscard]] const CacheFolder& local() const { return local_; }

 private:
  Cache entry(const std::vector<ListedFile>& files, std::uint64_t subject,
              const std::string& prepared) {
    std::uint64_t version = 0;
    for (const ListedFile& file : files) {
      subject = hash_step(
          subject, hash_bytes(is_uri(file.path) ? file.path
                                                : std::filesystem::absolute(file.path).native()));
      version = hash_words(version, file.size, file.stamp);
    }
    if (is_uri(prepared)) return {local_, subject, version, prepared};
    return {prepared.empty() ? local_ : prepared_, subject, version};
  }

  CacheFolder local_;
  CacheFolder prepared_;
  Cache entry_;
};

}  // namespace ddpstream::detail
