#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <functional>
#include <map>
#include <numeric>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "ddpstream/core/any_sequence.hpp"
#include "ddpstream/core/context.hpp"
#include "ddpstream/core/detail/base/parse.hpp"
#include "ddpstream/core/detail/order/mix_schedule.hpp"
#include "ddpstream/core/detail/order/readahead.hpp"
#include "ddpstream/core/detail/run/description.hpp"

// An opened Mix.
namespace ddpstream::detail {

struct MixSettings {
  std::vector<double> weights{};
  Index samples = 0;
  std::uint64_t seed = 0;
  std::vector<std::string> names{};

  void set_names(std::vector<std::string> given, std::size_t sources) {
    if (given.size() != sources || std::set(given.begin(), given.end()).size() != sources)
      fail({"this Mix has ", sources, " sources and the names ", listed(given),
            "; give each a name of its own"});
    names = std::move(given);
  }

  /// The sources in the order in which they are mixed. Named ones go by name.
  [[nodiscard]] std::vector<std::size_t> order_of(std::size_t sources) const {
    std::vector<std::size_t> order(sources);
    std::ranges::iota(order, 0);
    if (!names.empty()) std::ranges::sort(order, {}, [this](std::size_t i) { return names[i]; });
    return order;
  }

  /// For the sources as they were given.
  [[nodiscard]] std::vector<Index> quotas_for(const std::vector<Index>& sizes) const {
    const std::vector<std::size_t> order = order_of(sizes.size());
    std::vector<Index> ordered_sizes;
    std::vector<double> ordered_weights;
    std::vector<std::string> labels;
    for (const std::size_t i : order) {
      ordered_sizes.push_back(sizes[i]);
      labels.push_back(name_of(i));
      if (!weights.empty()) ordered_weights.push_back(weights[i]);
    }
    std::vector<Index> quotas(sizes.size());
    for (std::size_t k = 0;
         const Index quota : quotas_of(ordered_sizes, ordered_weights, samples, labels))
      quotas[order[k++]] = quota;
    return quotas;
  }

  [[nodiscard]] std::string name_of(std::size_t i) const {
    return names.empty() ? std::to_string(i) : names[i];
  }

  void set_weights(std::vector<double> given, std::size_t sources) {
    if (given.size() != sources)
      fail({"this Mix has ", sources, " sources and ", given.size(), " weights; give each one"});
    const auto is_weight = [](double weight) { return weight >= 0 && weight < 1e300; };
    if (!std::ranges::all_of(given, is_weight)) fail({"a weight must be finite, and at least 0"});
    weights = std::move(given);
  }

  /// Of the Mix and its sources.
  [[nodiscard]] Description describe(const std::vector<Description>& sources) const {
    Description whole;
    std::vector<std::string> texts;
    for (const std::size_t i : order_of(sources.size())) {
      whole.append(names.empty() ? sources[i].bracketed() : sources[i].as_source(names[i]));
      if (!names.empty())
        texts.push_back(names[i] + (weights.empty() ? "" : " " + exact_text(weights[i])));
      if (names.empty() && !weights.empty()) texts.push_back(exact_text(weights[i]));
    }
    const std::string shares = join({"[", listed(texts), "] samples ", samples});
    if (!names.empty()) whole.named_parts[weights_part] = shares;
    whole.stages.push_back(
        join({"Mix ", names.empty() ? "weights " + shares : "by name", " seed ", seed}));
    return whole;
  }
};

/// An opened source of a Mix.
template <class T>
struct MixSource {
  AnySequence<T> samples;
  Marks marks;
};

/// A Mix's sources are opened with this, so that a Mix among them takes no progress of the outer's.
struct SourceContext {
  explicit SourceContext(const Context& outer) : context{outer} {
    if (outer.internal.counters != nullptr) counters.skips = outer.internal.counters->skips;
    context.internal.counters = &counters;
  }

  Context context;
  EpochCounters counters;
};

/// Refuses tables that cannot share a batch. `schema_of(i)` is empty where it is not known.
template <class T>
void require_one_schema(const std::vector<MixSource<T>>& sources, const auto& schema_of) {
  std::string first;
  for (std::size_t i = 0; i < sources.size(); ++i) {
    const std::string schema = size_of(sources[i].samples) > 0 ? schema_of(i) : "";
    if (first.empty()) first = schema;
    if (schema.empty() || schema == first) continue;
    fail({"source ", i, " of this Mix has ", schema, ", and an earlier one ", first,
          "; give all the same columns, windows and vocabulary"});
  }
}

/// For read-ahead it acts as one store, whose blocks are its positions.
template <class T>
class MixedSequence : public BlockStore {
 public:
  /// `resumed` is the schedule of the latest epoch that has resumed a position, if any. It is kept
  /// up to date, so that later epochs go on from there.
  MixedSequence(std::vector<MixSource<T>> sources, const MixSettings& settings,
                const Context& context, std::string& resumed)
      : sources_{in_order(std::move(sources), settings)},
        lanes_{context.internal.plan.lanes_or_default()},
        schedule_{schedule_for(settings, context, resumed)},
        order_{schedule_.order_in(context.epoch)},
        start_{schedule_.start_of(context.epoch)},
        edges_{0, start_ + order_.size()} {
    // If a change has left nothing of the epoch, its positions stand for samples that nobody reads.
    const Index epoch = context.epoch + (order_.size() == 0 ? 1 : 0);
    order_ = schedule_.order_in(epoch);
    per_block_ = std::max<Index>(1, order_.size());
    for (std::size_t i = 0; i < sources_.size(); ++i) {
      add_sampler(i, epoch, settings.names.empty() ? i : hash_bytes(schedule_.sources[i].name),
                  context.internal.plan);
      const Index quota = schedule_.quota_in(epoch, schedule_.sources[i]);
      has_store_ |= store_of(i) != nullptr;
      if (store_of(i) == nullptr || quota == 0) continue;
      stores_.push_back(store_of(i));
      const BlockRef first = sources_[i].samples.block_of(0);
      is_lent_ |= first.is_lent;
      const Wide lasts =
          Wide{first.samples_per_block} * sublanes(store_of(i)) * order_.size() / quota;
      per_block_ = static_cast<Index>(std::min<Wide>(per_block_, lasts));
    }
  }

  [[nodiscard]] std::span<const Index> edges() const { return edges_; }
  [[nodiscard]] Index mixed_lanes() const { return order_.stripe(); }

  [[nodiscard]] SampleId id(Index i) const {
    const auto [source, pass, index] = draw(i);
    return hash_words(keys_[source], pass, sources_[source].samples.id(index));
  }

  [[nodiscard]] auto reader() const {
    return
        [this, readers = std::vector<std::function<T(Index)>>(sources_.size())](Index i) mutable {
          const auto [source, pass, index] = draw(i);
          if (!readers[source]) readers[source] = sources_[source].samples.reader();
          return readers[source](index);
        };
  }

  /// Each source reads its samples of the batch together.
  void read_each(const auto& positions, const auto& use) const {
    std::map<std::size_t, std::vector<Index>> wanted;
    std::vector<std::pair<std::size_t, std::size_t>> places(positions.size());
    for (std::size_t k = 0; k < places.size(); ++k) {
      const auto [source, pass, index] = draw(positions[k]);
      std::vector<Index>& own = wanted[source];
      places[k] = {source, own.size()};
      own.push_back(index);
    }
    std::map<std::size_t, std::vector<T>> read;
    for (const auto& [source, indices] : wanted) {
      read[source].reserve(indices.size());
      sources_[source].samples.read_each(indices, Append<T>{&read[source]});
    }
    for (const auto& place : places)
      use([&]() -> T { return std::move(read[place.first][place.second]); });
  }

  [[nodiscard]] std::vector<Origin> origins(Index i) const {
    const auto [source, pass, index] = draw(i);
    std::vector<Origin> all = sources_[source].samples.origins(index);
    for (Origin& one : all)
      one.source =
          join({schedule_.sources[source].name, one.source.empty() ? "" : "/", one.source});
    return all;
  }

  [[nodiscard]] Index stored_length(Index i) const {
    const auto [source, pass, index] = draw(i);
    return sources_[source].samples.stored_length(index);
  }

  [[nodiscard]] const BlockStore* block_store() const { return has_store_ ? this : nullptr; }
  [[nodiscard]] BlockRef block_of(Index i) const { return {i, per_block_, is_lent_}; }

  void prefetch(Index i) const override {
    const auto [source, pass, index] = draw(i);
    if (const BlockStore* store = store_of(source))
      store->prefetch(sources_[source].samples.block_of(index).block);
  }

  void require_budget(Index held) const override {
    for (const BlockStore* store : stores_) store->require_budget(held * sublanes(store));
  }

  [[nodiscard]] Owner begin_pass(Index held) const override {
    const auto passes = share<std::vector<Owner>>();
    for (const BlockStore* store : stores_)
      passes->push_back(store->begin_pass(held * sublanes(store)));
    return passes.owner;
  }

 private:
  struct Drawn {
    std::size_t source;
    std::uint64_t pass;
    Index index;
  };

  [[nodiscard]] Drawn draw(Index i) const {
    const auto [source, number] = order_(i >= start_ ? i - start_ : i % order_.size());
    const auto [pass, index] = draws_[source](number);
    return {source, pass, index};
  }

  static std::vector<MixSource<T>> in_order(std::vector<MixSource<T>> given,
                                            const MixSettings& settings) {
    if (given.empty()) fail({"a Mix needs at least one source"});
    std::vector<MixSource<T>> all;
    for (const std::size_t i : settings.order_of(given.size())) all.push_back(std::move(given[i]));
    return all;
  }

  [[nodiscard]] const BlockStore* store_of(std::size_t i) const {
    return sources_[i].samples.block_store();
  }

  /// How many lanes of its own a store has in each of the Mix's.
  [[nodiscard]] Index sublanes(const BlockStore* store) const {
    return store->lanes_for(lanes_) / lanes_;
  }

  /// The schedule of a Mix that has never changed.
  [[nodiscard]] MixSchedule fresh_schedule(const MixSettings& settings) const {
    const std::vector<std::size_t> order = settings.order_of(sources_.size());
    std::vector<Index> sizes(order.size());
    for (std::size_t i = 0; i < order.size(); ++i) sizes[order[i]] = size_of(sources_[i].samples);
    const std::vector<Index> quotas = settings.quotas_for(sizes);
    MixSchedule schedule{.seed = settings.seed};
    for (std::size_t i = 0; const std::size_t given : order) {
      const AnySequence<T>& samples = sources_[i++].samples;
      const Index lanes = samples.edges().size() > 2 ? detail::lanes_for(samples, lanes_) : 1;
      schedule.sources.push_back(
          {settings.name_of(given), {sizes[given]}, quotas[given], quotas[given], lanes});
      // Only a store's blocks are so costly to read that it pays to mix less finely for them.
      if (samples.block_store() != nullptr)
        schedule.stripe = std::max(schedule.stripe, std::min(lanes_, lanes));
    }
    return schedule;
  }

  [[nodiscard]] MixSchedule schedule_for(const MixSettings& settings, const Context& context,
                                         std::string& resumed) const {
    MixSchedule schedule = fresh_schedule(settings);
    if (settings.names.empty() || context.internal.counters == nullptr) return schedule;
    EpochCounters& counters = *context.internal.counters;
    const std::string& saved = counters.saved_progress.empty() ? resumed : counters.saved_progress;
    const Index taken = counters.saved_consumed;
    const MixSchedule earlier = saved.empty() ? MixSchedule{} : MixSchedule::parse(saved);
    const bool applies = !saved.empty() && std::pair{context.epoch, taken} >=
                                               std::pair{earlier.epoch, earlier.consumed};
    if (applies && earlier.draws_as(schedule)) {
      schedule.go_on_as(earlier);
    } else if (applies) {
      const Plan& plan = context.internal.plan;
      if (taken > 0 && !counters.saved_at_end && (!plan.follows_mix || plan.contiguous)) {
        fail(
            {"this Mix has changed within an epoch, and a stage after it hides how far each source "
             "had ",
             "got. Change it between epochs, or have only Map, RandomMap and the shards ahead of "
             "Batch"});
      }
      schedule.follow(earlier, context.epoch,
                      counters.saved_at_end ? earlier.length_of(context.epoch) : taken,
                      counters.saved_at_end);
    }
    counters.progress = schedule.to_string();
    if (applies) resumed = counters.progress;
    return schedule;
  }

  void add_sampler(std::size_t i, Index epoch, std::uint64_t key, const Plan& plan) {
    const MixSchedule::Source& own = schedule_.sources[i];
    const std::span<const Index> edges = sources_[i].samples.edges();
    keys_.push_back(key);
    draws_.emplace_back(edges, schedule_.quota_in(epoch, own), own.progress,
                        schedule_.drawn_before(epoch, own), own.lanes,
                        hash_words(schedule_.seed, key, 0));
    if (has(sources_[i].marks, Marks::shuffled) && !draws_.back().has_whole_passes()) {
      fail({"source ", own.name,
            " of this Mix has a new order in each epoch, so a pass over it cannot ",
            "go on in the next; leave out its Shuffle or its own Mix, and draw random numbers "
            "after the Mix"});
    }
    constexpr std::size_t few_blocks = 16;
    if (plan.shuffles_mix && has(sources_[i].marks, Marks::packed) &&
        edges.size() > few_blocks + 1) {
      fail({"a Shuffle after this Mix would pack a block of source ", own.name,
            " again for nearly every row; ",
            "remove the Shuffle, since Mix shuffles its sources itself"});
    }
  }

  std::vector<MixSource<T>> sources_;
  Index lanes_;
  MixSchedule schedule_;
  MixedOrder order_;
  Index start_;
  std::vector<SourceSampler> draws_;
  std::vector<std::uint64_t> keys_;
  std::array<Index, 2> edges_;
  Index per_block_ = 1;
  bool has_store_ = false;
  bool is_lent_ = false;
  std::vector<const BlockStore*> stores_;  // Of the sources that are drawn from.
};

}  // namespace ddpstream::detail
