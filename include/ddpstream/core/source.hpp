#pragma once

#include <array>
#include <atomic>
#include <concepts>
#include <ranges>
#include <type_traits>
#include <utility>

#include "ddpstream/core/detail/base/digest.hpp"
#include "ddpstream/core/detail/base/range_stream.hpp"
#include "ddpstream/core/detail/base/shared.hpp"
#include "ddpstream/core/detail/run/description.hpp"
#include "ddpstream/core/error.hpp"
#include "ddpstream/core/pipeline.hpp"

namespace ddpstream {
namespace detail {

template <class R>
concept IndexableRange =
    std::ranges::random_access_range<const R> && std::ranges::sized_range<const R>;

template <class R>
concept CopyableElements =
    std::constructible_from<std::ranges::range_value_t<R>, std::ranges::range_reference_t<R>>;

/// A random-access range as an indexed sequence of one block.
template <IndexableRange R>
class IndexedRange {
 public:
  explicit IndexedRange(Shared<const R> range)
      : range_{std::move(range)}, edges_{0, static_cast<Index>(std::ranges::size(*range_))} {
    if (edges_.back() < 0) fail({"a range may have at most ", Plan::unlimited, " elements"});
  }

  [[nodiscard]] std::span<const Index> edges() const { return edges_; }
  [[nodiscard]] SampleId id(Index i) const { return static_cast<SampleId>(i); }

  [[nodiscard]] auto reader() const { return Reader{std::ranges::begin(*range_)}; }

 private:
  struct Reader {
    static constexpr bool lends_from_source = true;
    using Value = std::ranges::range_value_t<const R>;
    using Result = std::conditional_t<std::is_reference_v<std::ranges::range_reference_t<const R>>,
                                      const Value&, Value>;

    std::ranges::iterator_t<const R> first;

    Result operator()(Index i) const {
      return first[static_cast<std::ranges::range_difference_t<const R>>(i)];
    }
  };

  Shared<const R> range_;
  std::array<Index, 2> edges_;
};

/// Any other range as a stream.
template <std::ranges::input_range R>
class StreamedRange {
 public:
  StreamedRange(Shared<R> range, Cancelled cancelled)
      : range_{std::move(range)}, cursor_{*range_}, cancelled_{cancelled} {}

  std::optional<std::ranges::range_value_t<R>> next() {
    if (cancelled_) return std::nullopt;
    ++count_;
    return cursor_.next();
  }

  [[nodiscard]] SampleId id() const { return count_ - 1; }

 private:
  Shared<R> range_;
  RangeCursor<R, false> cursor_;
  Cancelled cancelled_;
  SampleId count_ = 0;
};

template <class R>
auto open_range(Shared<R> range, const Context& context) {
  if constexpr (IndexableRange<R>) {
    return IndexedRange<std::remove_const_t<R>>{range.as_const()};
  } else {
    return StreamedRange<R>{std::move(range), context.internal.cancelled};
  }
}

/// A handle on a range: lvalues are borrowed, while rvalues and cheap views are kept.
template <class R>
auto hold(R&& range) {
  using Plain = std::remove_cvref_t<R>;
  constexpr bool cheap_view =
      std::ranges::view<Plain> && std::ranges::forward_range<Plain> && std::copyable<Plain>;
  if constexpr (std::is_lvalue_reference_v<R> && !cheap_view) {
    static_assert(
        !std::ranges::forward_range<R> || IndexableRange<Plain> || CopyableElements<R>,
        "ddpstream: reading this range would move its elements out. Hand it over with std::move.");
    // A second pipeline would call begin() again, which on a std::generator is undefined behaviour.
    static_assert(
        std::ranges::forward_range<R> || !std::ranges::view<Plain> || std::copyable<Plain>,
        "ddpstream: a generator can be read only once, so a pipeline must own it. Pass "
        "it with std::move, or pass its coroutine to from_factory.");
    return Shared<std::remove_reference_t<R>>{&range};
  } else {
    return share<Plain>(std::forward<R>(range));
  }
}

template <class R>
inline constexpr bool is_iota = false;

template <class First, class Bound>
inline constexpr bool is_iota<std::ranges::iota_view<First, Bound>> = true;

/// Whether anyone else can change the elements of a range that is given as `R&&`.
template <class R>
constexpr bool may_change() {
  using Plain = std::remove_cvref_t<R>;
  if constexpr (!std::ranges::view<Plain>) {
    return std::is_lvalue_reference_v<R>;
  } else if constexpr (requires(const Plain& view) { view.base(); }) {
    using Base = decltype(std::declval<const Plain&>().base());
    return sizeof(Plain) > sizeof(Base) || may_change<Base>();  // It may have captured anything.
  } else {
    return !is_iota<Plain>;
  }
}

template <class R>
class RangeNode {
 public:
  explicit RangeNode(Shared<R> range) : range_{std::move(range)} {
    if constexpr (one_shot) opened_ = share<std::atomic<bool>>(false);
  }

  [[nodiscard]] auto open(const Context& context) const {
    if (one_shot && opened_->exchange(true)) {
      fail(
          {"this source can be read only once, and it has been opened before; to read it in every "
           "epoch, start the pipeline with from_factory([] { return /* the range */; })"});
    }
    return open_range(range_, context);
  }

  /// Reading any other view may be slow, or may use it up.
  [[nodiscard]] Description describe() const {
    [[maybe_unused]] const R& range = *range_;
    [[maybe_unused]] const auto text = [](Digest all) {
      return join({"a range with hash ", all.hash >> 32U});
    };
    if constexpr (requires { std::ranges::data(range); }) {
      return {.data = {text(digest_source(range))}};
    } else if constexpr (is_iota<R> && std::integral<std::ranges::range_value_t<R>>) {
      std::string count = "the";
      if constexpr (std::ranges::sized_range<const R>) count = join({length(range)});
      return {.details = {join({count, " numbers from ", *range.begin()})}};
    } else if constexpr (!std::ranges::view<std::remove_const_t<R>> && !one_shot &&
                         std::ranges::forward_range<const R> && requires { range.max_size(); }) {
      return {.details = {text(digest_first(range))}};
    } else {
      return {};
    }
  }

 private:
  static constexpr bool one_shot =
      !IndexableRange<R> && !(std::ranges::forward_range<R> && CopyableElements<R>);

  Shared<R> range_;
  Shared<std::atomic<bool>> opened_;  // Shared by all copies of the pipeline.
};

template <class Factory>
struct FactoryNode {
  Shared<const Factory> factory;

  [[nodiscard]] auto open(const Context& context) const {
    if constexpr (std::invocable<const Factory&, Index>) {
      return open_range(hold((*factory)(context.epoch)), context);
    } else {
      return open_range(hold((*factory)()), context);
    }
  }
};

}  // namespace detail

/// Starts a pipeline from a range, as `range | stage` does by itself.
///
/// A sized random-access range is indexed, and is read from several threads at once. Any other is
/// a stream. An lvalue is borrowed and must outlive the pipeline and its epochs; an rvalue is
/// owned. Every rank must be given the same elements in the same order.
template <std::ranges::input_range R>
auto from(R&& range) {
  constexpr auto marks = detail::may_change<R>() ? detail::Marks::borrowed : detail::Marks::none;
  return detail::make_pipeline<marks>(detail::RangeNode{detail::hold(std::forward<R>(range))}, {});
}

/// Starts a pipeline from `factory()` or `factory(epoch)`, which makes the range for each epoch.
template <class Factory>
auto from_factory(Factory factory) {
  static_assert(std::invocable<const Factory&> || std::invocable<const Factory&, Index>,
                "ddpstream: from_factory takes a const-callable function of no argument or of the "
                "epoch. Pass the function, not the range that it returns.");
  return detail::make_pipeline<detail::Marks::varies>(
      detail::FactoryNode<Factory>{detail::share<const Factory>(std::move(factory))}, {});
}

}  // namespace ddpstream
