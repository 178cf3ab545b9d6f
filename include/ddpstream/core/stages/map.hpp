#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "ddpstream/core/detail/base/hash.hpp"
#include "ddpstream/core/detail/base/views.hpp"
#include "ddpstream/core/pass_through.hpp"
#include "ddpstream/core/random.hpp"
#include "ddpstream/core/stage.hpp"

namespace ddpstream {
namespace detail {

// Both kinds call `function(sample, id)`. `id` is a callable, so that only those who use it pay.

/// The `id` of an indexed sample, which also knows where that came from.
template <class S>
struct LazyId {
  const S* sequence;
  Index i;

  SampleId operator()() const { return sequence->id(i); }
  [[nodiscard]] std::vector<Origin> origins() const { return origins_of(*sequence, i); }
};

template <Indexed S, class F>
class MappedSequence : public PassThrough<MappedSequence<S, F>, S> {
 public:
  MappedSequence(S upstream, F function)
      : MappedSequence::PassThrough{std::move(upstream)}, function_{std::move(function)} {}

  template <class T>
  auto transform(T&& sample, Index i) const {
    return function_(std::forward<T>(sample), LazyId<S>{&this->upstream(), i});
  }

 private:
  F function_;
};

template <Stream S, class F>
struct MappedStream {
  S upstream;
  F function;

  auto next() {
    const auto current_id = [this] { return id(); };
    auto sample = upstream.next();
    using Result = std::optional<decltype(function(std::move(*sample), current_id))>;
    return sample ? Result{function(std::move(*sample), current_id)} : Result{};
  }

  [[nodiscard]] SampleId id() const { return upstream.id(); }
};

template <class S, class F>
auto map_samples(S upstream, F function) {
  if constexpr (Indexed<S>) {
    return MappedSequence<S, F>{std::move(upstream), std::move(function)};
  } else {
    return MappedStream<S, F>{std::move(upstream), std::move(function)};
  }
}

/// Leaves out the samples of a stream for which `Skipped` is thrown.
template <Stream S>
struct SkippingStream {
  S upstream;
  bool needs_a_majority =
      false;  ///< Whether it is an error at the end if most samples have failed.
  Index given = 0;
  Index skipped = 0;

  std::optional<Sample<S>> next() {
    for (;; ++skipped) {
      try {
        auto sample = upstream.next();
        if (sample) ++given;
        if (!sample && needs_a_majority)
          SkipCounts::require_few(skipped, std::max<Index>(given, 1), "");
        return sample;
      } catch (const Skipped&) {  // NOLINT(bugprone-empty-catch): it has been counted
      }
    }
  }

  [[nodiscard]] SampleId id() const { return upstream.id(); }
};

/// Like `map_samples`, without the samples for which `function` throws an `E`. A negative `most`
/// stands for the default of `max_skipped`.
template <class E, class S, class F>
auto map_or_skip(S upstream, F function, Index most, const Context& context) {
  const bool is_default = most < 0;
  if (is_default) {
    most = 100;
    if constexpr (Indexed<S>)
      most = std::clamp<Index>(size_of(upstream) / context.internal.plan.shard.world_size() / 2, 1,
                               most);
  }
  const auto counts =
      context.internal.counters != nullptr ? context.internal.counters->skips : share<SkipCounts>();
  counts->limit = std::max(counts->limit.load(), most);
  auto mapped = map_samples(std::move(upstream), [=]<class T>(T&& sample, auto id) {
    try {
      return function(std::forward<T>(sample), id);
    } catch (const Skipped&) {
      throw;
    } catch (const E& error) {
      std::string latest = error.what();
      if constexpr (Indexed<S>) latest = join({origin_text(id.origins()), ": ", latest});
      counts->add(1, most, latest);
      throw Skipped{};
    }
  });
  if constexpr (Indexed<S>) {
    return mapped;
  } else {
    return SkippingStream<decltype(mapped)>{std::move(mapped), is_default};
  }
}

inline Random random_for(std::uint64_t seed, Index epoch, SampleId id) {
  return Random{hash_words(seed, epoch, id)};
}

/// Whether a sample is only lent, while the function wants one of its own.
template <class F, class Sample, class... More>
concept NeedsCopy = !std::invocable<const F&, Sample, More&...> &&
                    std::copy_constructible<std::remove_cvref_t<Sample>> &&
                    std::invocable<const F&, std::remove_cvref_t<Sample>, More&...>;

/// Calls a user's function from what may be one of many threads, and keeps its result by value.
template <class F, class Sample, class... More>
auto call(const F& function, Sample&& sample, More&... more) {
  if constexpr (NeedsCopy<F, Sample, More...>) {
    return std::invoke(function, std::remove_cvref_t<Sample>(sample), more...);
  } else {
    static_assert(
        std::invocable<const F&, Sample, More&...>,
        "ddpstream: the function cannot be called with this pipeline's elements. Take "
        "them by value or const reference, and do not make it mutable: workers share it.");
    return std::invoke(function, std::forward<Sample>(sample), more...);
  }
}

/// The same. If it throws, a function that has `note(origins)` can add those to the exception.
template <class F, class Id, class Sample, class... More>
auto call_on(const F& function, [[maybe_unused]] const Id& id, Sample&& sample, More&... more) {
  if constexpr (requires { F::note(id.origins()); }) {
    try {
      return call(function, std::forward<Sample>(sample), more...);
    } catch (...) {
      F::note(id.origins());
      throw;
    }
  } else {
    return call(function, std::forward<Sample>(sample), more...);
  }
}

/// Like `call`, for a key or a time. An array keeps its bounds, as text may fill it to the last
/// byte.
template <class F, class Sample>
decltype(auto) field_of(const F& projection, const Sample& sample) {
  if constexpr (requires {
                  requires std::is_array_v<
                      std::remove_cvref_t<std::invoke_result_t<const F&, const Sample&>>>;
                }) {
    return std::invoke(projection, sample);
  } else {
    return call(projection, sample);
  }
}

/// Whether the samples of `S` are made for the call that gets them, and go when it returns.
template <class S>
concept GivesTemporaries =
    Stream<S> || !std::is_reference_v<std::invoke_result_t<ReaderOf<S>&, Index>>;

template <class S, class F, class... More>
concept ViewsTemporaries =
    !std::is_member_object_pointer_v<F> && GivesTemporaries<S> && owns_memory<Sample<S>> &&
    std::invocable<const F&, Sample<S>, More...> &&
    has_views<std::remove_cvref_t<std::invoke_result_t<const F&, Sample<S>, More...>>>;

inline constexpr Transition map_transition{.elementwise = true};
inline constexpr Transition skip_transition{
    .rules = {Rule::on_samples}, .added = Marks::skips, .elementwise = true};

/// What `Map::skip` returns.
template <class F, class E>
class SkippingMap : public Stage {
 public:
  SkippingMap(F function, Index most) : function_{std::move(function)}, most_{most} {}

  static constexpr Transition transition(Facts /*p*/) { return skip_transition; }
  static void configure(Facts /*p*/, Plan& plan) { plan.skips = true; }

  auto open(auto upstream, const Context& context) const {
    const auto apply = [this]<class T>(T&& sample, auto id) {
      return call_on(function_, id, std::forward<T>(sample));
    };
    return map_or_skip<E>(std::move(upstream), apply, most_, context);
  }

 private:
  F function_;
  Index most_;
};

}  // namespace detail

/// Replaces each sample, or after `Batch` each batch, with `function(it)`.
///
/// An indexed pipeline stays indexed, and only the rank that gets a sample calls the function for
/// it. Workers call it at the same time. An `auto&&` parameter may be lent a const sample, so a
/// function that changes or moves its sample takes it by value.
template <class F>
class Map : public Stage {
 public:
  explicit Map(F function) : function_{std::move(function)} {}

  /// Leaves out the samples for which the function throws an `E`. An indexed pipeline stays
  /// indexed: the sample keeps its position, and its batch is shorter. More than `max_skipped` in
  /// one rank's epoch are an error. The default is 100, or half of that rank's samples if those are
  /// fewer.
  template <std::derived_from<std::exception> E>
  [[nodiscard]] auto skip(std::optional<Index> max_skipped = {}) const {
    return detail::SkippingMap<F, E>{
        function_, max_skipped ? detail::at_least(0, "max_skipped", *max_skipped) : -1};
  }

  template <class P>
  auto attach(const P& pipeline) && {
    const auto mapped = detail::then<detail::map_transition>(pipeline, std::move(*this));
    if constexpr (detail::CannotBeHeld<P> &&
                  !detail::CannotBeHeld<decltype(mapped)>) {  // It copies.
      return detail::make_pipeline<without(P::marks, detail::Marks::fleeting)>(mapped.node(),
                                                                               mapped.plan());
    } else {
      return mapped;
    }
  }

  auto open(auto upstream, const Context& /*context*/) const {
    return detail::map_samples(std::move(upstream), [this]<class T>(T&& sample, auto id) {
      return detail::call_on(function_, id, std::forward<T>(sample));
    });
  }

 private:
  F function_;
};

/// Like `Map`, with `function(sample, Random&)`.
///
/// The generator depends on the seed, the epoch and where the sample came from. It does not depend
/// on the rank or worker that runs it, on shuffling, or on where the epoch was resumed.
template <class F>
class RandomMap : public Stage {
 public:
  RandomMap(std::integral auto seed, F function)
      : seed_{static_cast<std::uint64_t>(seed)}, function_{std::move(function)} {}

  static constexpr detail::Transition transition(detail::Facts /*p*/) {
    return {.added = detail::Marks::varies, .elementwise = true};
  }

  auto open(auto upstream, const Context& context) const {
    const auto draw = [this, epoch = context.epoch]<class T>(T&& sample, auto id) {
      Random random = detail::random_for(seed_, epoch, id());
      return detail::call_on(function_, id, std::forward<T>(sample), random);
    };
    return detail::map_samples(std::move(upstream), draw);
  }

  [[nodiscard]] std::string describe() const { return detail::join({"RandomMap seed ", seed_}); }

 private:
  std::uint64_t seed_;
  F function_;
};

template <class P, class F>
inline constexpr bool detail::dangles<P, Map<F>> = detail::ViewsTemporaries<typename P::Opened, F>;

template <class P, class F>
inline constexpr bool detail::dangles<P, RandomMap<F>> =
    detail::ViewsTemporaries<typename P::Opened, F, Random&>;

}  // namespace ddpstream
