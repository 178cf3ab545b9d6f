#pragma once

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <string>
#include <string_view>

#include "ddpstream/io/cache_folder.hpp"

// Making a large file appear whole or not at all.
namespace ddpstream::detail {

inline void upload(const Descriptor& temporary, const std::string& uri) {
  constexpr Index max_bytes = Index{10'000} * (10 << 20);  // S3's part limit x Arrow's part size.
  const Index size = lseek(temporary.get(), 0, SEEK_END);
  if (size > max_bytes)
    fail({uri,
          ": it is larger than the 97 GiB that can be uploaded; prepare the table in a folder, "
          "and copy that there"});
  std::string piece(to_size(std::min(size, Index{40} << 20)), '\0');
  off_t done = 0;
  storage_of(uri).write(uri, [&] {
    const ssize_t got = checked(pread(temporary.get(), piece.data(), piece.size(), done), uri);
    done += got;
    return std::string_view{piece.data(), to_size(got)};
  });
}

/// `make(path, descriptor)` fills the file, which is dropped if by then another one `is_made()`.
void publish(const std::filesystem::path& path, const auto& make, const auto& is_made) {
  const std::string what = "cannot write " + path.native();
  const std::filesystem::path temporary =
      join({path.native(), ".", draw_entropy() >> 1U, CacheFolder::temporary_suffix});
  // NOLINTNEXTLINE(*-vararg)
  Descriptor file{::open(path.parent_path().c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0666)};
  const bool unnamed = file.get() >= 0;
  if (!unnamed) file = open_path(temporary, O_RDWR | O_CREAT | O_EXCL, what);
  try {
    make(path, file.copy(what));
    if (is_made()) {  // On NFS, replacing the file would break another machine's reads.
      unlink(temporary.c_str());
      return;
    }
    if (unnamed) {
      const std::string handle = join({"/proc/self/fd/", file.get()});
      checked(linkat(AT_FDCWD, handle.c_str(), AT_FDCWD, temporary.c_str(), AT_SYMLINK_FOLLOW),
              what);
    }
    checked(std::rename(temporary.c_str(), path.c_str()), what);
  } catch (...) {
    unlink(temporary.c_str());
    throw;
  }
}

}  // namespace ddpstream::detail
