#pragma once

#include <limits>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include "ddpstream/array/detail/buffer_pool.hpp"
#include "ddpstream/core/error.hpp"

namespace ddpstream {

/// Numbers with a shape, in one row-major buffer that is aligned to 64 bytes. As a range it is
/// flat.
///
/// Copies share the buffer, as those of a tensor do, and it lasts as long as any of them.
template <class T>
  requires std::is_arithmetic_v<T>
class Array {
 public:
  /// An empty one, of shape [0].
  Array() = default;

  /// The values are not initialised.
  explicit Array(std::vector<Index> shape) : shape_{std::move(shape)} {
    for (const Index extent : shape_) {
      if (extent < 0 || (extent > 0 && size_ > most_values / extent)) {
        detail::fail({"an array cannot have the shape [", detail::listed(shape_), "]"});
      }
      size_ *= extent;
    }
    buffer_ = detail::BufferPool::allocate(detail::to_size(size_) * sizeof(T));
  }

  [[nodiscard]] const std::vector<Index>& shape() const {
    static const std::vector<Index> empty{0};
    return buffer_ ? shape_ : empty;
  }

  /// The number of values, over all dimensions.
  [[nodiscard]] std::size_t size() const { return buffer_ ? detail::to_size(size_) : 0; }

  [[nodiscard]] T* data() const { return static_cast<T*>(buffer_.get()); }
  [[nodiscard]] T* begin() const { return data(); }
  [[nodiscard]] T* end() const { return data() + size(); }

 private:
  static constexpr Index most_values = std::numeric_limits<Index>::max() / Index{sizeof(T)};

  std::vector<Index> shape_;
  Index size_ = 1;
  std::shared_ptr<void> buffer_;
};

}  // namespace ddpstream
