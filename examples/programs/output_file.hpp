#pragma once

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <random>
#include <stdexcept>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include <fnmatch.h>

/// A file that appears whole when it is closed, so a failure leaves an earlier one as it was.
class OutputFile {
  using Path = std::filesystem::path;

 public:
  /// Refuses a path that is one of the `inputs`, lies in one or matches one.
  OutputFile(const Path& path, const std::vector<std::string>& inputs) : path_{path} {
    if (path.native().starts_with("s3://")) {
      throw std::runtime_error{"cannot write " + path.native() + "; choose a path on a disk"};
    }
    if (!path.native().starts_with("/dev/") && !is_other(status(path))) {
      path_ = weakly_canonical(absolute(path));
      for (const Path input : inputs) {
        const Path whole = weakly_canonical(absolute(input));
        const bool within = std::ranges::mismatch(whole, path_).in1 == whole.end();
        if (!within && fnmatch(whole.c_str(), path_.c_str(), FNM_PATHNAME | FNM_LEADING_DIR) != 0)
          continue;
        throw std::runtime_error{"cannot write " + path.native() +
                                 ", which is part of the input; choose another path"};
      }
      // Of its own, since another program may be writing the same file.
      draft_ = path_.native() + "." + std::to_string(std::random_device{}()) + ".partial";
    }
    out_.open(draft_.empty() ? path_ : draft_, std::ios::binary);
    check();
  }

  OutputFile(const OutputFile&) = delete;
  OutputFile(OutputFile&&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  OutputFile& operator=(OutputFile&&) = delete;

  ~OutputFile() {
    std::error_code ignored;
    remove(draft_, ignored);
  }

  void write(std::string_view bytes) {
    out_ << bytes;
    check();
  }

  void close() {
    out_.close();
    check();
    if (!draft_.empty()) rename(draft_, path_);
  }

 private:
  void check() const {
    if (!out_)
      throw std::system_error{errno, std::generic_category(), "cannot write " + path_.native()};
  }

  Path path_;
  Path draft_;  // Empty for a device or a pipe, which is written as it is.
  std::ofstream out_;
};
