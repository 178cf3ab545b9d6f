#pragma once

#include <functional>
#include <string>
#include <utility>

#include "ddpstream/core/pass_through.hpp"
#include "ddpstream/core/stage.hpp"
#include "ddpstream/core/stages/detail/lengths.hpp"
#include "ddpstream/table/detail/spec/materialize_job.hpp"
#include "ddpstream/table/parquet_rows.hpp"
#include "ddpstream/table/stored_value.hpp"

namespace ddpstream {
namespace detail {

/// Returns once the job's folder is complete, with `workers` threads building it.
void materialize(const MaterializeJob& job, Index workers);

/// The samples in a complete folder.
Shared<const ShardStore<ParquetBlock>> open_materialized(const MaterializeSettings& settings);

/// Gives each one's length, or -1. It reads them all at its first call.
std::function<Index(Index)> materialized_lengths(const MaterializeSettings& settings);

StoredValue sample_in(const ParquetRow& row);

/// A sequence whose samples' lengths are known without reading them. `load` makes each sample.
template <Indexed S, class Load>
class WithLengths : public PassThrough<WithLengths<S, Load>, S> {
 public:
  WithLengths(S upstream, std::function<Index(Index)> lengths, Load load)
      : WithLengths::PassThrough{std::move(upstream)},
        lengths_{std::move(lengths)},
        load_{std::move(load)} {}

  // NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): PassThrough asks for that
  [[nodiscard]] Index stored_length(Index i) const { return lengths_(i); }
  [[nodiscard]] auto transform(const auto& sample, Index /*i*/) const { return load_(sample); }
  // NOLINTEND(bugprone-derived-method-shadowing-base-method)

 private:
  std::function<Index(Index)> lengths_;
  Load load_;
};

template <class T>
Index length_to_store([[maybe_unused]] const T& sample) {
  if constexpr (FieldMap<T>) {
    if (!sample.contains("input_ids")) return -1;
  }
  if constexpr (requires { tokens_of(sample).size(); }) return length(tokens_of(sample));
  return -1;
}

template <class Node>
struct MaterializeNode {
  Node upstream;
  MaterializeSettings settings;
  Marks marks{};

  [[nodiscard]] auto parents() const { return std::tie(upstream); }
  [[nodiscard]] Description describe() const { return settings.describe(); }

  [[nodiscard]] auto open(const Context& context) const {
    using Stream = decltype(upstream.open(context));
    const auto open_part = [this](const Context& part) -> MaterializeJob::Next {
      return [stream = share<Stream>(upstream.open(part))](
                 SampleColumn& column) -> std::optional<Index> {
        const auto sample = stream->next();
        if (!sample) return std::nullopt;
        store_value(column, *sample);
        return length_to_store(*sample);
      };
    };
    materialize({settings, description_of(upstream), marks, open_part},
                context.internal.plan.workers);
    return WithLengths{
        ShardSequence<ParquetBlock>{open_materialized(settings)}, materialized_lengths(settings),
        [](const ParquetRow& row) { return load_value<Sample<Stream>>(sample_in(row)); }};
  }
};

}  // namespace detail

/// Runs the stages ahead of it once, and stores their samples as Parquet in a folder or URI. The
/// result is an indexed source, also after `Filter` or `FlatMap`.
///
/// All ranks, and the workers of a later `WorkerShard`, share the work. A killed job keeps its
/// finished parts. It makes a few samples again on opening, and refuses a folder that disagrees.
class Materialize : public Stage {
 public:
  /// The options are for reading the stored samples.
  explicit Materialize(std::string folder, ShardOptions options = {})
      : settings_{.folder = std::move(folder), .options = std::move(options)} {}

  /// For stages that are not deterministic. This text is compared, in place of any samples.
  [[nodiscard]] Materialize version(std::string text) const {
    Materialize copy = *this;
    copy.settings_.version = std::move(text);
    return copy;
  }

  template <class P>
  auto attach(const P& pipeline) && {
    detail::require<detail::facts_of<P>, detail::materialize_rules>();
    auto input = detail::input_node<detail::Input::stream>(pipeline);
    detail::MaterializeNode<decltype(input)> node{std::move(input), std::move(settings_), P::marks};
    return Pipeline{detail::CacheNode{std::move(node)}};
  }

 private:
  detail::MaterializeSettings settings_;
};

}  // namespace ddpstream

#ifndef DDPSTREAM_COMPILED
#include "ddpstream/table/impl/materialize.hpp"
#endif
