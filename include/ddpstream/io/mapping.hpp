#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include <sys/stat.h>

#include "ddpstream/core/detail/base/hash.hpp"
#include "ddpstream/io/posix.hpp"

namespace ddpstream::detail {

/// A whole file, mapped for reading. It holds no descriptor. The file must not shrink meanwhile.
class Mapping {
 public:
  Mapping() = default;

  explicit Mapping(const std::string& path)
      : Mapping{open_path(path, O_RDONLY | O_NONBLOCK, path), path} {}

  Mapping(const Descriptor& file, std::string_view name) {
    struct stat status{};
    checked(fstat(file.get(), &status), name);
    if (!S_ISREG(status.st_mode))
      fail({name, ": not a regular file; name files, or give a pattern"});
    version_ = hash_words(status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec,
                          status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
    if (status.st_size == 0) return;
    void* memory = mmap(nullptr, to_size(status.st_size), PROT_READ, MAP_SHARED, file.get(), 0);
    checked(memory == MAP_FAILED ? -1 : 0, name);
    data_ = {static_cast<char*>(memory), Unmap{to_size(status.st_size)}};
  }

  [[nodiscard]] std::string_view bytes() const { return {data_.get(), data_.get_deleter().size}; }

  /// Changes when the file does.
  [[nodiscard]] std::uint64_t version() const { return version_; }

 private:
  std::unique_ptr<char, Unmap> data_;
  std::uint64_t version_ = 0;
};

}  // namespace ddpstream::detail
