#pragma once

#include <cerrno>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>
#include <system_error>
#include <type_traits>
#include <utility>

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "ddpstream/core/error.hpp"

namespace ddpstream::detail {

/// Throws "`what`: the reason in errno" if a system call returned a negative number.
template <class Result>
Result checked(Result result, std::string_view what) {
  if (result < 0) fail({what, ": ", std::generic_category().message(errno)});
  return result;
}

/// 64 random bits from the kernel, which differ between processes even after a fork.
inline std::uint64_t draw_entropy() {
  std::uint64_t bits = 0;
  checked(getentropy(&bits, sizeof bits), "getentropy");
  return bits;
}

/// Owns a file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_{number} {}
  Descriptor(const Descriptor&) = delete;
  Descriptor(Descriptor&& other) noexcept : number_{other.release()} {}
  Descriptor& operator=(const Descriptor&) = delete;
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }

  [[nodiscard]] int get() const { return number_; }
  [[nodiscard]] Descriptor copy(std::string_view what) const {
    return Descriptor{checked(fcntl(number_, F_DUPFD_CLOEXEC, 0), what)};  // NOLINT(*-vararg)
  }
  int release() { return std::exchange(number_, -1); }

 private:
  int number_;
};

/// The deleter of memory from `mmap`.
struct Unmap {
  std::size_t size = 0;
  void operator()(void* data) const { munmap(data, size); }
};

inline Descriptor open_path(const std::filesystem::path& path, int flags, std::string_view what) {
  // NOLINTNEXTLINE(*-vararg)
  return Descriptor{checked(open(path.c_str(), flags | O_CLOEXEC, 0666), what)};
}

/// The bytes of `count` trivially copyable values. `std::as_bytes` would instantiate a `std::span`
/// for each `T`, which is slow to compile.
template <class T>
auto view_bytes(T* values, std::size_t count) {
  using Byte = std::conditional_t<std::is_const_v<T>, const std::byte, std::byte>;
  return std::span<Byte>{reinterpret_cast<Byte*>(values), count * sizeof(T)};  // NOLINT(*-cast)
}

/// The bytes of one such value, or of a contiguous container of them.
auto view_bytes(auto& value) {
  if constexpr (requires { value.data(); }) {
    return view_bytes(value.data(), value.size());
  } else {
    return view_bytes(&value, 1);
  }
}

/// Returns false if the file ends before `bytes` are filled.
inline bool read_all(const Descriptor& file, Index offset, std::span<std::byte> bytes,
                     std::string_view what) {
  for (ssize_t done = 0; !bytes.empty(); bytes = bytes.subspan(to_size(done)), offset += done) {
    done = pread(file.get(), bytes.data(), bytes.size(), offset);
    if (done == 0) return false;
    done = done < 0 && errno == EINTR ? 0 : checked(done, what);
  }
  return true;
}

/// Returns false and sets errno if not all bytes were written.
inline bool write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) bytes.remove_prefix(to_size(written));
  }
  return true;
}

}  // namespace ddpstream::detail
