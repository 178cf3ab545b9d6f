#pragma once

#include <concepts>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "ddpstream/core/detail/base/hash.hpp"
#include "ddpstream/core/error.hpp"

// Opening a pipeline for an epoch turns each stage into one of two kinds of sequence.
namespace ddpstream {

/// Samples that can be reached in any order, from any number of threads.
///
/// - `edges()` are the bounds of its blocks, from 0 to its length. Samples within a block are
///   cheap to read together.
/// - `reader()` serves one batch on one thread, and keeps the blocks that it touches loaded. The
///   sequence outlives its readers and does not move while they exist.
/// - `id(i)` is passed on from upstream, so that a sample keeps it wherever it is moved.
template <class S>
concept Indexed = requires(const S& sequence, Index i) {
  { sequence.edges() } -> std::convertible_to<std::span<const Index>>;
  sequence.reader()(i);
  { sequence.id(i) } -> std::same_as<SampleId>;
};

/// Samples that come once, in order, on one thread.
///
/// - `next()` returns a `std::optional`, and is not called again once that was empty. The stream
///   does not move after the first call.
/// - `id()` is that of the sample which `next()` returned last.
template <class S>
concept Stream = requires(S& stream) {
  *stream.next();
  { stream.id() } -> std::same_as<SampleId>;
};

/// The id of the `number`-th sample that a stage makes from one. Passing on the id of that one
/// would give them all the same draws in `RandomMap`.
constexpr SampleId derive_id(SampleId parent, Index number) {
  return detail::hash_words(parent, number);
}

namespace detail {

template <class S>
struct SampleOf;

template <Indexed S>
struct SampleOf<S> {
  using Type = std::remove_cvref_t<decltype(std::declval<const S&>().reader()(Index{}))>;
};

template <Stream S>
struct SampleOf<S> {
  using Type = std::remove_cvref_t<decltype(*std::declval<S&>().next())>;
};

template <Indexed S>
Index size_of(const S& sequence) {
  return std::span<const Index>{sequence.edges()}.back();
}

/// A sample of our own, from a reader that may only have lent it.
template <class T>
std::remove_cvref_t<T> own(T&& sample) {
  static_assert(std::constructible_from<std::remove_cvref_t<T>, T>,
                "ddpstream: the elements of this range cannot be copied, and it keeps them. "
                "Add a Map that makes a sample from each element.");
  return std::forward<T>(sample);
}

}  // namespace detail

/// The type of the samples in an indexed sequence or a stream.
template <class S>
using Sample = detail::SampleOf<S>::Type;

namespace detail {

/// The indices `first`, `first + stride`, and so on: what one rank has in one step.
struct Progression {
  Index first;
  Index stride;
  std::size_t count;

  [[nodiscard]] std::size_t size() const { return count; }
  Index operator[](std::size_t i) const { return first + (static_cast<Index>(i) * stride); }
};

/// Calls `use(make)` for each sample of a batch, where `make()` gives or lends the sample and is
/// called once. The indices are a `Progression` or a vector.
void read_in_turn(const auto& sequence, const auto& indices, const auto& use) {
  auto read = sequence.reader();
  for (std::size_t i = 0; i < indices.size(); ++i) {
    use([&]() -> decltype(auto) { return read(indices[i]); });
  }
}

/// The same by a sequence's own `read_each`, if it has one. There neighbours share work, and cache
/// misses overlap.
template <Indexed S>
void read_each(const S& sequence, const auto& indices, const auto& use) {
  if constexpr (requires { sequence.read_each(indices, use); }) {
    sequence.read_each(indices, use);
  } else {
    read_in_turn(sequence, indices, use);
  }
}

[[noreturn]] inline void fail_overfull() {
  fail({"a stage's read_each gave more samples than it was asked for"});
}

/// The `use` of `read_each` that adds each sample to a batch, whose capacity has been reserved.
template <class T>
struct Append {
  std::vector<T>* batch;

  template <class Make>
  void operator()(const Make& make) const {
    // Since the vector never grows, the loop around this keeps its state in registers.
    if (batch->size() == batch->capacity()) fail_overfull();
    if constexpr (!std::same_as<decltype(make()), T>) {
      batch->push_back(own(make()));
    } else if constexpr (std::is_aggregate_v<T> && std::is_trivially_copyable_v<T>) {
      struct InPlace {  // Plain data may be large, so it is constructed in the batch.
        const Make* maker;
        operator T() const { return (*maker)(); }  // NOLINT(google-explicit-constructor)
      };
      batch->emplace_back(InPlace{&make});
    } else {
      batch->push_back(make());
    }
  }
};

/// A sample's number of tokens if its source knows that without reading it, and otherwise -1.
template <class S>
Index stored_length_of([[maybe_unused]] const S& sequence, [[maybe_unused]] Index i) {
  if constexpr (requires { sequence.stored_length(i); }) return sequence.stored_length(i);
  return -1;
}

template <Indexed S>
using ReaderOf = decltype(std::declval<const S&>().reader());

/// What such a reader lends lies in the source, and so outlives the reader.
template <class Reader>
concept LendsFromSource = Reader::lends_from_source;

template <class T>
inline constexpr bool is_vector = false;

template <class T>
inline constexpr bool is_vector<std::vector<T>> = true;

}  // namespace detail
}  // namespace ddpstream
