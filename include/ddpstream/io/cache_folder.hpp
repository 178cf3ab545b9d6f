#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <limits>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <tuple>
#include <utility>
#include <vector>

#include <fcntl.h>
#include <sys/stat.h>

#include "ddpstream/core/detail/base/hash.hpp"
#include "ddpstream/core/detail/base/interrupt.hpp"
#include "ddpstream/core/detail/base/linkage.hpp"
#include "ddpstream/core/launch.hpp"
#include "ddpstream/io/storage.hpp"
#include "ddpstream/io/terminal.hpp"

namespace ddpstream::detail {

/// Named inter-process locks. Each is a byte-range lock on one shared file, so they need a single
/// descriptor. They are released when this object is destroyed or its process dies.
class NameLocks {
 public:
  /// If the lock file cannot be opened, every lock fails. Several users may share the file.
  explicit NameLocks(const std::filesystem::path& root) {
    const std::filesystem::path path = root / ".locks";
    // NOLINTBEGIN(*-vararg)
    file_ = Descriptor{::open(path.c_str(), O_RDWR | O_CLOEXEC)};
    if (file_.get() >= 0) return;
    file_ = Descriptor{::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666)};
    // NOLINTEND(*-vararg)
    fchmod(file_.get(), 0666);
  }

  /// Blocks until no one else is building the file `name`, and takes that lock.
  DDPSTREAM_LAZY
  [[nodiscard]] bool lock_for_build(std::string_view name) const {
    const ProgressMeter meter{join({"waiting for another process to make ", name})};
    return lock(shared_bytes + (hash_bytes(name) >> 2U), F_OFD_SETLKW, F_WRLCK);
  }

  /// The same, but it returns false at once if someone else has the lock.
  [[nodiscard]] bool try_lock_for_build(std::string_view name) const {
    if (lock(shared_bytes + (hash_bytes(name) >> 2U), F_OFD_SETLK, F_WRLCK)) return true;
    if (errno == EAGAIN || errno == EACCES) return false;
    fail({name,
          ": the file cannot be locked; choose a folder that you may write to, on a filesystem "
          "that has locks"});
  }

  void mark_in_use(std::string_view name) const {
    std::ignore = lock(hash_bytes(name) % shared_bytes, F_OFD_SETLKW, F_RDLCK);
  }

  /// Takes the exclusive lock that deleting needs. Returns false if `name` is in use.
  [[nodiscard]] bool try_lock_unused(std::string_view name) const {
    return lock(hash_bytes(name) % shared_bytes, F_OFD_SETLK, F_WRLCK);
  }

 private:
  /// The kernel scans its locks linearly, so names share bytes. A collision only delays eviction.
  static constexpr std::uint64_t shared_bytes = 65'536;

  [[nodiscard]] bool lock(std::uint64_t place, int command, short kind) const {
    struct flock byte{};
    byte.l_type = kind;
    byte.l_start = static_cast<off_t>(place);
    byte.l_len = 1;
    while (fcntl(file_.get(), command, &byte) != 0) {  // NOLINT(*-vararg)
      if (errno != EINTR) return false;
      check_interrupt();
    }
    return true;
  }

  Descriptor file_;
};

/// One table's handle to the cache's root folder, which has a subfolder per entry. No I/O happens
/// until `enter` is called.
class CacheFolder {
  using Path = std::filesystem::path;

 public:
  static constexpr Index unlimited = std::numeric_limits<Index>::max();

  static constexpr const char* temporary_suffix = ".partial";

  /// The default `limit`, in bytes, is a quarter of the disk.
  CacheFolder(std::string option, std::optional<Index> limit)
      : option_{std::move(option)}, limit_{limit} {}

  [[nodiscard]] Path root() const {
    if (is_uri(option_)) fail({option_, ": the cache must be a folder on a disk"});
    if (!option_.empty()) return option_;
    if (const char* base = variable("XDG_CACHE_HOME")) return Path{base} / "ddpstream";
    if (const char* home = variable("HOME")) return Path{home} / ".cache/ddpstream";
    fail({"the data needs a cache, and neither XDG_CACHE_HOME nor HOME is set; give it a folder"});
  }

  /// Returns an entry's folder, and protects that version from eviction while this object lives.
  DDPSTREAM_LAZY
  Path enter(const std::string& entry, const std::string& version) {
    const std::scoped_lock lock{mutex_};
    if (!in_use_) in_use_ = locks_in(make_folder(root()));
    in_use_->mark_in_use(entry);
    in_use_->mark_in_use(version);
    Path folder = make_folder(root() / entry);
    const Path path = folder / marker_name;
    // NOLINTNEXTLINE(*-vararg)
    const Descriptor mark{::open(path.c_str(), O_RDONLY | O_CREAT | O_CLOEXEC, 0666)};
    futimens(mark.get(), nullptr);
    return folder;
  }

  /// A temporary file that is deleted when its descriptor is closed.
  [[nodiscard]] Descriptor temporary_file() const {
    std::string path = make_folder(root()) / ".draft-XXXXXX";
    Descriptor file{
        checked(mkostemp(path.data(), O_CLOEXEC), "cannot write in " + root().native())};
    unlink(path.c_str());
    return file;
  }

  /// Removes an entry's versions that no job is using, and abandoned temporary files.
  DDPSTREAM_LAZY
  void remove_stale(const Path& entry) const {
    const auto long_ago = std::filesystem::file_time_type::clock::now() - std::chrono::hours{1};
    for (const auto& file : std::filesystem::directory_iterator{entry}) {
      const std::string name = file.path().filename();
      const NameLocks locks{root()};
      std::error_code gone;
      const bool abandoned =
          name.ends_with(temporary_suffix) && file.last_write_time(gone) < long_ago;
      if (abandoned ||
          (name != marker_name && locks.try_lock_unused(name.substr(0, name.find('.')))))
        unlink(file.path().c_str());
    }
  }

  /// Evicts unused entries, least recently used first, until the cache fits its limit.
  DDPSTREAM_LAZY
  void trim() const {
    if (limit_ == unlimited || (!limit_ && was_just_trimmed())) return;
    namespace fs = std::filesystem;
    std::error_code error;  // Other jobs may be removing things too.
    struct Entry {
      fs::file_time_type last_use;
      Path path;
      Index size = 0;
    };
    std::vector<Entry> entries;
    Index total = 0;
    for (const auto& entry : fs::directory_iterator{root(), error}) {
      const auto used = fs::last_write_time(entry.path() / marker_name, error);
      if (error) continue;
      Index size = 4096;
      for (const auto& file : fs::directory_iterator{entry.path(), error}) {
        size += std::max<Index>(0, static_cast<Index>(file.file_size(error)));
      }
      entries.emplace_back(used, entry.path(), size);
      total += size;
    }
    std::ranges::sort(entries, {}, &Entry::last_use);
    const Index limit = limit_.value_or(static_cast<Index>(fs::space(root(), error).capacity / 4));
    for (const auto& [used, path, size] : entries) {
      if (total <= limit) return;
      const NameLocks locks{root()};
      if (!locks.try_lock_unused(path.filename().native())) continue;
      fs::remove_all(path, error);
      total -= size;
    }
  }

 private:
  /// This file marks a folder as a cache entry. Its mtime is the entry's last use.
  static constexpr const char* marker_name = ".ddpstream-entry";

  /// A Mix may have hundreds of sources. So beyond the first few of a process, the handles on a
  /// folder share one descriptor, whose locks last until the last of them is gone.
  DDPSTREAM_LAZY
  static std::shared_ptr<const NameLocks> locks_in(const Path& root) {
    constexpr std::size_t most_descriptors = 16;
    static std::mutex mutex;
    static std::map<std::pair<pid_t, Path>, std::vector<std::weak_ptr<const NameLocks>>> open;
    const std::scoped_lock lock{mutex};
    auto& own = open[{getpid(), absolute(root)}];
    std::erase_if(own, [](const auto& locks) { return locks.expired(); });
    auto locks = own.size() >= most_descriptors ? own.back().lock() : nullptr;
    if (!locks) own.push_back(locks = std::make_shared<const NameLocks>(root));
    return locks;
  }

  /// Trimming lists every entry, so many sources that open together share one.
  static bool was_just_trimmed() {
    using Clock = std::chrono::steady_clock;
    static std::atomic<Clock::time_point> next{};
    if (Clock::now() < next.load()) return true;
    next = Clock::now() + std::chrono::seconds{1};
    return false;
  }

  std::string option_;
  std::optional<Index> limit_;
  std::mutex mutex_;
  std::shared_ptr<const NameLocks> in_use_;
};

}  // namespace ddpstream::detail
