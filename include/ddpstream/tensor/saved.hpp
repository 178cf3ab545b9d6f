#pragma once

#include <filesystem>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include <ATen/core/ivalue.h>

#include "ddpstream/core/detail/base/hash.hpp"
#include "ddpstream/core/error.hpp"
#include "ddpstream/io/storage.hpp"
#include "ddpstream/tensor/error_message.hpp"

// Reading the files that Python's torch.save writes.
namespace ddpstream {
namespace detail {

/// Unpickles an archive of `torch.save`.
c10::IValue read_saved(const std::string& bytes);

inline std::vector<c10::IValue> items_of(const c10::IValue& value) {
  if (value.isTuple()) return value.toTupleRef().elements().vec();
  if (value.isList()) return value.toListRef().vec();
  fail({"found ", value.tagKind(), " where a list or tuple was expected"});
}

template <class T>
T from_saved(const c10::IValue& value) {
  if constexpr (TupleLike<T>) {
    constexpr std::size_t size = std::tuple_size_v<T>;
    const std::vector<c10::IValue> items = items_of(value);
    if (items.size() != size) fail({"found a sample of ", items.size(), " parts, not ", size});
    return [&]<std::size_t... I>(std::index_sequence<I...>) {
      return T{from_saved<std::tuple_element_t<I, T>>(items[I])...};
    }(std::make_index_sequence<size>{});
  } else if constexpr (std::floating_point<T>) {
    return static_cast<T>(value.toScalar().toDouble());
  } else if constexpr (std::integral<T> && !std::same_as<T, bool>) {
    if (!std::in_range<T>(value.toInt())) fail({value.toInt(), " does not fit the type asked for"});
    return static_cast<T>(value.toInt());
  } else {
    return value.to<T>();
  }
}

}  // namespace detail

/// Reads a file that Python wrote with `torch.save(samples, path)`, where `samples` is a list.
///
/// `T` is the type of one sample: a tensor, a number, a string, or a pair or tuple of those.
/// Each tensor has memory of its own. For a list of files, write
/// `from_shards(paths, load_samples<T>)`.
template <class T = at::Tensor>
std::vector<T> load_samples(const std::filesystem::path& path) {
  const std::string bytes = detail::read_file(path);
  try {
    std::vector<T> samples;
    for (const c10::IValue& item : detail::items_of(detail::read_saved(bytes))) {
      samples.push_back(detail::from_saved<T>(item));
    }
    return samples;
  } catch (const std::exception& error) {
    detail::fail({path.native(), ": not a list of such samples from torch.save (",
                  error_message(error), ")"});
  }
}

}  // namespace ddpstream

#ifndef DDPSTREAM_COMPILED
#include "ddpstream/tensor/impl/saved.hpp"
#endif
