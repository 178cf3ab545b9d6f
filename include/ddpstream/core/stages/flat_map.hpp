#pragma once

#include <memory>
#include <optional>
#include <ranges>
#include <type_traits>
#include <utility>

#include "ddpstream/core/detail/base/range_stream.hpp"
#include "ddpstream/core/detail/base/views.hpp"
#include "ddpstream/core/stage.hpp"
#include "ddpstream/core/stages/map.hpp"

namespace ddpstream {
namespace detail {

template <Stream S, class F>
class FlatStream {
  using Range = decltype(call(std::declval<const F&>(), std::declval<Sample<S>>()));
  static_assert(std::ranges::input_range<Range>,
                "ddpstream: the function given to FlatMap must return a range. For one sample "
                "each, use Map.");

  /// An element and the range made from it, which may refer to it.
  struct Expansion {
    Expansion(Sample<S> sample, const F& function)
        : element{std::move(sample)}, range(call(function, std::move(element))), cursor{range} {}

    Sample<S> element;
    Range range;
    RangeCursor<Range, !std::ranges::view<Range> && !std::ranges::borrowed_range<Range>> cursor;
  };

 public:
  /// Whether its samples may view the element, or a range that owns what it is a view of.
  static constexpr bool fleeting = has_views<std::ranges::range_value_t<Range>> &&
                                   (owns_memory<Sample<S>> || !std::copyable<Range>);

  FlatStream(S upstream, const F& function, Cancelled cancelled)
      : upstream_{std::move(upstream)}, function_{&function}, cancelled_{cancelled} {}

  std::optional<std::ranges::range_value_t<Range>> next() {
    while (!cancelled_) {
      if (open_) {
        ++count_;
        if (auto sample = open_->cursor.next()) return sample;
        open_.reset();
      }
      auto element = upstream_.next();
      if (!element) return std::nullopt;
      open_ = std::make_unique<Expansion>(std::move(*element), *function_);
      count_ = 0;
    }
    return std::nullopt;
  }

  [[nodiscard]] SampleId id() const { return derive_id(upstream_.id(), count_); }

 private:
  S upstream_;
  const F* function_;
  Cancelled cancelled_;
  std::unique_ptr<Expansion> open_;
  Index count_ = 0;
};

}  // namespace detail

/// Replaces each element with the samples of the range `function(element)`. The result is a stream.
///
/// After `RankShard` and `WorkerShard`, each element is expanded by one worker of one rank: this is
/// how to read a list of files. A sample that views its element is valid until the next one is
/// read.
template <class F>
class FlatMap : public Stage {
 public:
  explicit FlatMap(F function) : function_{std::move(function)} {}

  static constexpr detail::Transition transition(detail::Facts p, bool gives_views = false) {
    using enum detail::Marks;
    // Shuffled elements may have their samples in order, but those of scrambled groups are not.
    return {.rules = {detail::Rule::on_samples},
            .input = detail::Input::stream,
            .added = expands | expanded | mark_if(gives_views, fleeting) |
                     mark_if(has(p.marks, scrambled), shuffled),
            .removed = shuffled,
            .elementwise = true};
  }

  template <class P>
  auto attach(const P& pipeline) && {
    using Opened = detail::FlatStream<detail::InputOf<detail::Input::stream, P>, F>;
    return detail::then<transition(detail::facts_of<P>, Opened::fleeting)>(pipeline,
                                                                           std::move(*this));
  }

  static detail::Description describe() { return {.details = {"FlatMap"}}; }

  template <Stream S>
  auto open(S upstream, const Context& context) const {
    return detail::FlatStream<S, F>{std::move(upstream), function_, context.internal.cancelled};
  }

 private:
  F function_;
};

}  // namespace ddpstream
