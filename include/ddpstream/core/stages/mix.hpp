#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <functional>
#include <mutex>
#include <ranges>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "ddpstream/core/stage.hpp"
#include "ddpstream/core/stages/detail/mixed.hpp"

namespace ddpstream {

template <class T>
class Mix;

namespace detail {

/// A pipeline, a range or a Mix as a pipeline.
template <class Source>
auto as_pipeline(Source&& source) {
  if constexpr (is_pipeline<std::remove_cvref_t<Source>>) {
    return source;
  } else if constexpr (requires { source.pipeline(); }) {
    return source.pipeline();
  } else {
    return from(std::forward<Source>(source));
  }
}

template <class Source>
using SampleIn = Sample<typename decltype(as_pipeline(std::declval<Source>()))::Opened>;

inline constexpr Rules mix_rules{Rule::mixes_whole_sources, Rule::needs_an_index};
inline constexpr Marks mix_marks = Marks::varies | Marks::shuffled | Marks::mixed;

template <class T>
struct MixNode {
  struct Source {
    AnyNode<AnySequence<T>> node;
    Marks marks;
  };

  std::vector<Source> sources;
  MixSettings settings;

  struct Resumed {
    std::mutex mutex;
    std::string schedule;
  };
  Shared<Resumed> resumed{};  ///< Each pipeline has its own.

  [[nodiscard]] std::vector<MixSource<T>> open_sources(const Context& context) const {
    const SourceContext inner{context};
    std::vector<MixSource<T>> opened;
    opened.reserve(sources.size());
    for (const auto& [node, marks] : sources) opened.push_back({node.open(inner.context), marks});
    return opened;
  }

  [[nodiscard]] MixedSequence<T> open(const Context& context) const {
    std::vector<MixSource<T>> opened = open_sources(context);
    if constexpr (is_window<T> || is_record<T>)
      require_one_schema(opened,
                         [this](std::size_t i) { return sources[i].node.describe().schema(); });
    const std::scoped_lock lock{resumed->mutex};
    return {std::move(opened), settings, context, resumed->schedule};
  }

  [[nodiscard]] Description describe() const {
    std::vector<Description> all;
    all.reserve(sources.size());
    for (const Source& source : sources) all.push_back(source.node.describe());
    return settings.describe(all);
  }
};

}  // namespace detail

/// Starts a pipeline from several indexed ones, or ranges, with samples of one type. Their samples
/// are spread evenly through the epoch, and each pass over a source has a new order, so it needs no
/// `Shuffle`. Without `weights` and `samples`, an epoch has every sample of each source once.
template <class T>
class Mix {
 public:
  template <class... Sources>
    requires(sizeof...(Sources) > 1)
  explicit Mix(Sources&&... sources) {
    (add(detail::as_pipeline(std::forward<Sources>(sources))), ...);
  }

  /// For a number of sources that is known only at run time.
  template <class Node, detail::Marks M>
  explicit Mix(const std::vector<Pipeline<Node, M>>& sources) {
    for (const auto& source : sources) add(source);
  }

  /// Each source's share of the samples. A source is repeated or cut short to meet it. What an
  /// epoch leaves comes first in the next, so no sample comes twice before all of its source have
  /// come.
  [[nodiscard]] Mix weights(std::vector<double> weights) const {
    Mix copy = *this;
    copy.node_.settings.set_weights(std::move(weights), node_.sources.size());
    return copy;
  }

  /// With names, positions save how far each source has got. The weights, the sources and `samples`
  /// may then change at a resume, and each source goes on from there.
  [[nodiscard]] Mix names(std::vector<std::string> names) const {
    Mix copy = *this;
    copy.node_.settings.set_names(std::move(names), node_.sources.size());
    return copy;
  }

  /// The length of an epoch. The default is that of all sources together.
  [[nodiscard]] Mix samples(std::integral auto count) const {
    Mix copy = *this;
    copy.node_.settings.samples = detail::at_least(1, "the number of samples", count);
    return copy;
  }

  [[nodiscard]] Mix seed(std::integral auto seed) const {
    Mix copy = *this;
    copy.node_.settings.seed = static_cast<std::uint64_t>(seed);
    return copy;
  }

  /// As for `Shuffle`, in each source.
  [[nodiscard]] Mix lanes(std::integral auto count) const {
    Mix copy = *this;
    copy.plan_.lanes = detail::at_least(1, "the lane count", count);
    return copy;
  }

  /// What `|` starts from.
  [[nodiscard]] auto pipeline() const {
    detail::MixNode<T> node = node_;
    node.resumed = detail::share<typename detail::MixNode<T>::Resumed>();
    return detail::make_pipeline<detail::mix_marks>(std::move(node), plan_);
  }

  template <std::derived_from<Stage> S>
  friend auto operator|(const Mix& mix, S stage) {
    return mix.pipeline() | std::move(stage);
  }

 private:
  template <class P>
  void add(const P& source) {
    detail::require<detail::facts_of<P>, detail::mix_rules>();
    static_assert(std::same_as<Sample<typename P::Opened>, T>,
                  "ddpstream: the sources of a Mix differ in their samples. Map them to one type.");
    if constexpr (P::indexed && std::same_as<Sample<typename P::Opened>, T>) {
      node_.sources.push_back({detail::AnyNode<AnySequence<T>>::of(source.node()), P::marks});
      plan_.skips |= source.plan().skips;
      plan_.lanes = std::max(plan_.lanes, source.plan().lanes);
    }
  }

  detail::MixNode<T> node_;
  detail::Plan plan_{.shard = {}, .shuffled = true};
};

template <class First, class Second, class... More>
Mix(First&&, Second&&, More&&...) -> Mix<detail::SampleIn<First>>;

template <class Node, detail::Marks M>
Mix(const std::vector<Pipeline<Node, M>>&) -> Mix<detail::SampleIn<Pipeline<Node, M>>>;

/// What an epoch of a Mix takes from one of its sources.
struct MixSummary {
  Index size = 0;   ///< The samples that the source has.
  Index drawn = 0;  ///< Those in an epoch, with their repeats.

  /// How often an epoch goes through the source.
  [[nodiscard]] double passes() const {
    return drawn == 0 ? 0 : static_cast<double>(drawn) / static_cast<double>(size);
  }

  /// The samples that wait for a later epoch.
  [[nodiscard]] Index left() const { return std::max<Index>(size - drawn, 0); }
};

template <class T>
std::vector<MixSummary> summarize(const Mix<T>& mix) {
  const auto pipeline = mix.pipeline();
  std::vector<Index> sizes;
  for (const auto& source : pipeline.node().open_sources({}))
    sizes.push_back(detail::size_of(source.samples));
  std::vector<MixSummary> all;
  for (const Index quota : pipeline.node().settings.quotas_for(sizes))
    all.push_back({sizes[all.size()], quota});
  return all;
}

}  // namespace ddpstream
