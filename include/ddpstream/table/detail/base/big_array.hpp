#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>

#include "ddpstream/io/posix.hpp"

namespace ddpstream::detail {

/// An anonymous memory mapping, so that freeing it returns the memory to the kernel. Pages are
/// committed only when written, and are huge pages where Linux has them: a shuffle reads at random,
/// and would otherwise miss the TLB at every window.
class BigArray {
 public:
  BigArray() = default;
  explicit BigArray(Index size) { resize(size); }

  /// An upper bound on the memory that an array of `size` bytes uses.
  static constexpr Index footprint(Index size) {
    const Index page = size >= 4 * huge_page ? huge_page / 2 : 4096;
    return (std::max<Index>(size, 1) + page - 1) / page * page;
  }

  /// Reuses the existing pages, which saves the kernel from zeroing new ones.
  void resize(Index size) {
    const std::size_t bytes = to_size(footprint(size));
    void* memory =  // NOLINTNEXTLINE(*-vararg)
        data_ ? mremap(data_.get(), data_.get_deleter().size, bytes, MREMAP_MAYMOVE)
              : mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) {
      fail({"the table needs ", bytes >> 20U, " MiB that cannot be allocated; lower its budget"});
    }
    static_cast<void>(data_.release());  // NOLINT(bugprone-unused-return-value): it has moved
    data_ = {static_cast<std::byte*>(memory), Unmap{bytes}};
    madvise(memory, bytes, MADV_HUGEPAGE);  // Only a hint.
  }

  [[nodiscard]] std::byte* data() const { return data_.get(); }
  [[nodiscard]] std::span<std::byte> span(Index offset, Index size) const {
    return {data() + offset, to_size(size)};
  }

 private:
  static constexpr Index huge_page = 2 << 20;

  std::unique_ptr<std::byte, Unmap> data_;
};

}  // namespace ddpstream::detail
