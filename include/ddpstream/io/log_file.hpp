#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>

#include <fcntl.h>
#include <unistd.h>

#include "ddpstream/io/posix.hpp"
#include "ddpstream/io/storage.hpp"

namespace ddpstream::detail {

/// An append-only file. A local file is appended to in place, so that a reader which has it open
/// sees the new bytes. A remote object is rewritten.
class LogFile {
 public:
  /// Sets the content to `bytes`. If the file holds a prefix of them, only the rest is appended.
  LogFile(std::filesystem::path path, std::string_view bytes) : path_{std::move(path)} {
    const bool exists = size_of_file(path_).has_value();
    if (exists) bytes_ = read_file(path_);
    if (exists && bytes.starts_with(bytes_)) {
      append(bytes.substr(bytes_.size()));
    } else {
      write_atomically(path_, bytes_ = bytes);
    }
  }

  /// Atomic: on failure the file is unchanged.
  void append(std::string_view bytes) {
    const Index before = length(bytes_);
    bytes_ += bytes;
    // Someone else may have removed or edited it, and some filesystems can only replace a file.
    const bool in_place =
        !is_uri(path_.native()) && size_of_file(path_) == before && try_append(bytes, before);
    if (!in_place) write_atomically(path_, bytes_);
  }

 private:
  [[nodiscard]] bool try_append(std::string_view bytes, Index size) const {
    const Descriptor file{
        open(path_.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC)};  // NOLINT(*-vararg)
    if (write_all(file.get(), bytes)) return true;
    std::ignore = ftruncate(file.get(), size);
    return false;
  }

  std::filesystem::path path_;
  std::string bytes_;
};

}  // namespace ddpstream::detail
