#pragma once

#include <span>
#include <utility>
#include <vector>

#include "ddpstream/core/detail/base/shared.hpp"

namespace ddpstream::detail {

/// A vector that can give up its values for the same ones in a mapped file, which all processes of
/// a node share. After that it must not be changed.
template <class T>
class Mappable {
 public:
  using value_type = T;

  Mappable() = default;
  Mappable(std::vector<T> values) : own_{std::move(values)} {}  // NOLINT(*-explicit-*)

  void adopt(std::span<const T> values, Owner mapping) {
    own_ = std::vector<T>{};
    mapped_ = values;
    mapping_ = std::move(mapping);
  }

  [[nodiscard]] std::size_t size() const { return mapping_ ? mapped_.size() : own_.size(); }
  [[nodiscard]] bool empty() const { return size() == 0; }
  [[nodiscard]] const T* data() const { return mapping_ ? mapped_.data() : own_.data(); }
  [[nodiscard]] const T* begin() const { return data(); }
  [[nodiscard]] const T* end() const { return data() + size(); }
  [[nodiscard]] const T& back() const { return end()[-1]; }
  const T& operator[](std::size_t i) const { return data()[i]; }

  /// For filling it.
  std::vector<T>& own() { return own_; }

 private:
  std::vector<T> own_;
  std::span<const T> mapped_;
  Owner mapping_;
};

}  // namespace ddpstream::detail
