#pragma once

#include <array>
#include <bit>
#include <concepts>
#include <type_traits>
#include <utility>

#include <ATen/core/Tensor.h>
#include <ATen/ops/from_blob.h>
#include <c10/core/CPUAllocator.h>

#include "ddpstream/array/array.hpp"

namespace ddpstream::detail {

template <class T>
constexpr at::ScalarType scalar_type() {
  if constexpr (std::same_as<T, bool>) return at::kBool;
  if constexpr (std::floating_point<T>) return sizeof(T) == 4 ? at::kFloat : at::kDouble;
  constexpr std::array signed_types{at::kChar, at::kShort, at::kInt, at::kLong};
  constexpr std::array unsigned_types{at::kByte, at::kUInt16, at::kUInt32, at::kUInt64};
  return (std::is_signed_v<T> ? signed_types : unsigned_types)[std::bit_width(sizeof(T)) - 1];
}

/// A tensor that owns the array's buffer. Like any other, it moves elsewhere if it is made larger.
template <class T>
at::Tensor as_tensor(Array<T> array) {
  auto* kept = new Array<T>(std::move(array));
  return at::for_blob(kept->data(), kept->shape())
      .context(kept, [](void* owner) { delete static_cast<Array<T>*>(owner); })
      .options(scalar_type<T>())
      .target_device(at::kCPU)
      .allocator(c10::GetCPUAllocator())
      .resizeable_storage()
      .make_tensor();
}

}  // namespace ddpstream::detail
