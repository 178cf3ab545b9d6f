#pragma once

#include <concepts>
#include <ranges>
#include <type_traits>
#include <utility>

#include "ddpstream/core/pipeline.hpp"
#include "ddpstream/core/source.hpp"
#include "ddpstream/core/stages/detail/compose.hpp"

namespace ddpstream {

/// The base of everything that can stand to the right of `|`. A stage has one of these members:
///
/// - `open(upstream, context) const`, which wraps an opened sequence in another. Constrain
///   `upstream` as a `Stream`, as `Indexed`, or overload it for both. Where there is only the
///   first, an indexed pipeline becomes a stream. The stage outlives what it returns, and
///   an indexed sequence is best derived from `PassThrough`.
/// - `attach(pipeline)`, which returns a longer pipeline, such as `pipeline | Map{f} | Take{n}`.
///
/// A stage with `open` may also have `describe()`, a string of the settings that decide its output.
/// Positions hold it, and the trainer compares it between ranks and with the checkpoint it resumes.
struct Stage {};

namespace detail {

template <class S, class Upstream>
concept Opens = requires(const S& stage, Upstream upstream, const Context& context) {
  stage.open(std::move(upstream), context);
};

template <class P, class S>
auto attach(const P& pipeline, S stage) {
  if constexpr (requires { std::move(stage).attach(pipeline); }) {
    return std::move(stage).attach(pipeline);
  } else if constexpr (requires { S::transition(Facts{}); }) {
    return then<S::transition(facts_of<P>)>(pipeline, std::move(stage));
  } else {  // Nothing is known of a user's stage, so it may vary between epochs.
    constexpr Input input = Opens<S, typename P::Opened> ? Input::any : Input::stream;
    static_assert(Opens<S, InputOf<input, P>>,
                  "ddpstream: this stage cannot take a stream. Give it a member "
                  "open(Stream auto upstream, const Context&) const, or move it earlier.");
    constexpr Transition own{.rules = {Rule::on_samples}, .input = input, .added = Marks::varies};
    return then<own>(pipeline, std::move(stage));
  }
}

// A likely mistake in adding stage S to pipeline P, which the stages specialise. It only warns,
// since a program may mean it. A compiler shows no warning from within a library that it takes for
// the system's, so it has a deprecated overload of `|`, which the user's own code calls.
template <class P, class S>
inline constexpr bool dangles = false;

/// `dangles` for a stage that holds samples while it reads on.
template <class P>
concept CannotBeHeld = FleetingViews<typename P::Opened, P::marks>;

}  // namespace detail

/// Adds a stage to a pipeline.
template <class Node, detail::Marks M, std::derived_from<Stage> S>
auto operator|(const Pipeline<Node, M>& pipeline, S stage) {
  return detail::attach(pipeline, std::move(stage));
}

/// Starts a pipeline from a range; see `from`.
template <std::ranges::input_range R, std::derived_from<Stage> S>
auto operator|(R&& range, S stage) {
  return detail::attach(from(std::forward<R>(range)), std::move(stage));
}

// NOLINTBEGIN(*-c-style-cast): it means M
template <class Node, detail::Marks M, std::derived_from<Stage> S>
  requires detail::dangles<Pipeline<Node, M>, S>
[[deprecated(DDPSTREAM_DANGLING)]] auto operator|(const Pipeline<Node, M>& pipeline, S stage) {
  return detail::attach(pipeline, std::move(stage));
}

template <std::ranges::input_range R, std::derived_from<Stage> S>
  requires detail::dangles<decltype(from(std::declval<R>())), S>
[[deprecated(DDPSTREAM_DANGLING)]] auto operator|(R&& range, S stage) {
  return detail::attach(from(std::forward<R>(range)), std::move(stage));
}
// NOLINTEND(*-c-style-cast)

}  // namespace ddpstream
