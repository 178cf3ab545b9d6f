#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>

#include "ddpstream/io/storage.hpp"

// A mapped file that is rewritten would no longer match its index, and one that shrinks would raise
// SIGBUS. So a corpus checks that a file is unchanged before reading from it.
namespace ddpstream::detail {

/// A file as it was when the corpus was opened.
struct FileStamp {
  std::string path;  ///< Absolute.
  std::uint64_t stamp = 0;

  static FileStamp of(const std::string& path) {
    return {.path = std::filesystem::absolute(path), .stamp = listed_file(path).stamp};
  }

  void require_unchanged() const {
    if (listed_file(path).stamp == stamp) return;
    fail({path, ": the file has changed or gone since the corpus was opened; restore it, or start ",
          "again"});
  }
};

/// Rate-limits those checks for one reader, which usually serves one batch. A file is checked on
/// first use, and then at most once per millisecond.
class FileWatch {
  using Clock = std::chrono::steady_clock;

 public:
  void check(std::span<const FileStamp> files, std::size_t file) {
    Checked& last = checked_.at(file % checked_.size());
    const Clock::time_point now = Clock::now();
    if (last.file == file && now < last.until) return;
    files[file].require_unchanged();
    last = {.file = file, .until = Clock::now() + std::chrono::milliseconds{1}};
  }

 private:
  struct Checked {
    std::size_t file = 0;
    Clock::time_point until{};
  };

  std::array<Checked, 32> checked_{};
};

}  // namespace ddpstream::detail
