#pragma once

#include <algorithm>

#include "ddpstream/core/index.hpp"

namespace ddpstream::detail {

/// Prefetches memory that will soon be read, up to 1 KiB, after which the hardware prefetcher takes
/// over. This must be inlined, or g++ takes it for a function without effect and drops the
/// call.
template <int Locality = 3, class T>
[[gnu::always_inline]] inline void prefetch_elements(const T* first, Index count) {
  constexpr Index cache_line = 64;
  const void* address = first;
  const Index bytes = std::min((count * Index{sizeof(T)}) + cache_line - 1, 16 * cache_line);
  for (Index at = 0; at < bytes; at += cache_line)
    __builtin_prefetch(static_cast<const char*>(address) + at, 0, Locality);
}

}  // namespace ddpstream::detail
