#pragma once

#include <algorithm>
#include <concepts>
#include <iterator>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "ddpstream/core/detail/base/hash.hpp"
#include "ddpstream/core/detail/base/prefetch.hpp"
#include "ddpstream/core/detail/base/shared.hpp"
#include "ddpstream/core/detail/order/locator.hpp"
#include "ddpstream/core/detail/order/readahead.hpp"
#include "ddpstream/core/index.hpp"
#include "ddpstream/core/window.hpp"

// Groups and windows as indexed sequences, over a vector and over a table alike. Their index takes
// memory per group, not per row or window.
namespace ddpstream::detail {

/// Consecutive rows of a block: a group, or a stretch of one that yields windows.
struct Run {
  Index block = 0;
  Index first = 0;
  Index rows = 0;
  SampleId id = 0;
};

/// Rows in blocks of whole groups. A range is one block, and a table has many.
///
/// `load` gives a block's rows, with `begin()`, `key(row)` and `time(row)`. `metadata` gives only
/// its keys and times, and reads nothing until it is asked for a time. Each is a `Shared`, which
/// needs no owner if the block lasts as long as the store. Both may be called from any thread.
template <class S>
concept Grouped = requires(const S& store, Index block) {
  { store.blocks() } -> std::same_as<Index>;
  { *store.groups().begin() } -> std::convertible_to<Run>;  // A sized range, in order of block.
  store.load(block)->begin();
  store.metadata(block);
};

/// A store that is its own only block, with all rows in one array.
template <class S>
concept OneArray = requires(const S& store) {
  { store.begin() } -> std::contiguous_iterator;
};

/// Runs in order of block, each with the number of samples that it yields.
class RunIndex {
 public:
  /// Growing by doubling would take three times the memory for a moment.
  explicit RunIndex(std::size_t expected_runs) {
    runs_.own().reserve(expected_runs);
    starts_.reserve(expected_runs + 1);
  }

  /// An index of fewer runs is quicker to make than to find in a cache.
  static constexpr std::size_t worth_caching = 32'768;

  void add(const Run& run, Index samples) {
    if (samples == 0) return;
    if (!runs_.empty() && runs_.back().block != run.block) edges_.push_back(starts_.back());
    runs_.own().push_back(run);
    starts_.push_back(starts_.back() + samples);
    hash_ = hash_step(hash_, hash_words(run.first, run.rows, run.id, samples));
  }

  /// Has `pass()` add the runs and fill `more`, unless the store's cache has all that under `name`.
  template <class Store>
  void fill([[maybe_unused]] const Store& store,
            [[maybe_unused]] const std::optional<std::string>& name, const auto& pass,
            [[maybe_unused]] auto&... more) {
    if constexpr (std::derived_from<Store, BlockStore>) {
      auto [starts, hints, shift] = locator_.parts();
      store.cache_pass(
          "runs", name, [&] { pass(), seal(); }, runs_, starts, hints, shift, edges_, hash_,
          more...);
      starts_ = std::vector<Index>{};
    } else {
      pass();
    }
  }

  Shared<const RunIndex> finish() && {
    if (!starts_.empty()) seal();
    return share<const RunIndex>(std::move(*this));
  }

  [[nodiscard]] std::span<const Run> runs() const { return runs_; }
  [[nodiscard]] std::span<const Index> edges() const { return edges_; }
  [[nodiscard]] const Locator& locator() const { return locator_; }
  [[nodiscard]] std::uint64_t hash() const { return hash_; }

 private:
  void seal() {
    edges_.push_back(starts_.back());
    locator_ = Locator{std::exchange(starts_, {})};
  }

  Mappable<Run> runs_;
  std::vector<Index> starts_{0};  // Until the locator has them.
  std::vector<Index> edges_{0};
  Locator locator_;
  std::uint64_t hash_ = 0;
};

/// The blocks that one reader has touched.
template <Grouped Store>
class PinnedBlocks {
 public:
  using Handle = decltype(std::declval<const Store&>().load(0));

  explicit PinnedBlocks(const Shared<const Store>& store) : store_{&store} {}

  Handle at(Index block) {
    // A shuffle visits its lanes in turn, so the next pin is nearly always the right one.
    if (++last_ >= pins_.size()) last_ = 0;
    if (pins_.empty() || pins_[last_].block != block) find(block);
    return {pins_[last_].rows, pins_[last_].owners.take()};
  }

 private:
  struct Pin {
    Index block = 0;
    decltype(Handle::pointer) rows = nullptr;
    OwnerReserve owners;
  };

  [[gnu::noinline]] void find(Index block) {
    last_ = to_size(std::ranges::find(pins_, block, &Pin::block) - pins_.begin());
    if (last_ < pins_.size()) return;
    // Each sample has a handle. A count of our own keeps threads off each other's cache line, and
    // blocks that last as long as the store share one.
    const Handle loaded = (*store_)->load(block);
    Owner owner = loaded.owner ? Owner{} : of_store_;
    if (!owner) owner = share<std::pair<Owner, Owner>>(store_->owner, loaded.owner).owner;
    if (!loaded.owner) of_store_ = owner;
    pins_.push_back(
        {.block = block, .rows = loaded.pointer, .owners = OwnerReserve{std::move(owner)}});
  }

  const Shared<const Store>* store_;
  Owner of_store_;
  std::vector<Pin> pins_;
  std::size_t last_ = 0;
};

/// Makes each run one sample.
struct CutGroups {
  template <class Block>
  Group<Block> operator()(Shared<const Block> block, const Run& run, Index /*k*/) const {
    return {std::move(block), run.first, run.rows};
  }

  static Run from(const Run& run, Index /*k*/) { return run; }
  static Index rows_between(Index /*samples*/) { return 0; }
  static void slide(const auto& /*group*/, Index /*rows*/) {}
};

/// What became of the groups that windows were cut from.
struct WindowCounts {
  Index short_groups = 0;  ///< Too short for a window, even if they had no gap.
  Index gaps = 0;
  Index lost_to_gaps = 0;
  Index unlabelled = 0;
  Index straddling = 0;
};

/// Makes the windows of each run its samples.
struct CutWindows {
  WindowShape shape;
  WindowCounts counts{};

  template <class Block>
  Window<Block> operator()(Shared<const Block> block, const Run& run, Index k) const {
    return {std::move(block), run.first + (k * shape.stride), shape};
  }

  [[nodiscard]] Index rows_between(Index windows) const { return windows * shape.stride; }

  template <class Block>
  static void slide(Window<Block>& window, Index rows) {
    window.first_ += rows;
  }

  /// What is left of a run from its k-th sample on.
  [[nodiscard]] Run from(const Run& run, Index k) const {
    const Index rows = k * shape.stride;
    return {.block = run.block,
            .first = run.first + rows,
            .rows = run.rows - rows,
            .id = run.id + static_cast<SampleId>(rows)};
  }
};

/// The samples that `Cut` makes from the runs of a store.
template <Grouped Store, class Cut>
class RunSequence {
 public:
  RunSequence(Shared<const Store> store, RunIndex index, Cut cut)
      : store_{std::move(store)}, index_{std::move(index).finish()}, cut_{cut} {}

  [[nodiscard]] std::span<const Index> edges() const { return index_->edges(); }

  [[nodiscard]] SampleId id(Index i) const {
    const auto [run, k] = index_->locator().find(i);
    return cut_.from(runs()[run], k).id;
  }

  [[nodiscard]] auto reader() const {
    return
        [index = index_.pointer, cut = cut_, pins = PinnedBlocks<Store>{store_}](Index i) mutable {
          const auto [number, k] = index->locator().find(i);
          const Run& run = index->runs()[number];
          return cut(pins.at(run.block), run, k);
        };
  }

  void read_each(const std::vector<Index>& indices, const auto& use) const {
    PinnedBlocks<Store> pins{store_};
    const auto expect = [&]([[maybe_unused]] const Run& run, [[maybe_unused]] Index k) {
      if constexpr (OneArray<Store>) {
        const auto sample = cut_(Shared<const Store>{store_.pointer}, run, k);
        prefetch_elements(sample.begin(), length(sample));
      }
    };
    index_->locator().find_each(indices, runs().data(), expect, [&](const Run& run, Index k) {
      use([&] { return cut_(pins.at(run.block), run, k); });
    });
  }

  /// Neighbours in a run are one sample, which slides along it and is lent at each stop.
  void read_each(const Progression& indices, const auto& use) const {
    PinnedBlocks<Store> pins{store_};
    const Locator& locator = index_->locator();
    const Index stride = indices.stride;
    for (std::size_t done = 0; done < indices.size();) {
      const auto [number, k] = locator.find(indices[done]);
      const Run& run = runs()[number];
      Index count = std::min(static_cast<Index>(indices.size() - done),
                             pieces_in(locator.size_of(number) - k, stride));
      done += to_size(count);
      const Index rows = count > 1 ? cut_.rows_between(stride) : 0;
      for (auto sample = cut_(pins.at(run.block), run, k); count > 0; --count) {
        use([&]() -> const auto& { return sample; });
        Cut::slide(sample, rows);
      }
    }
  }

  [[nodiscard]] const BlockStore* block_store() const
    requires std::derived_from<Store, BlockStore>
  {
    return store_.pointer;
  }

  [[nodiscard]] BlockRef block_of(Index i) const {
    return {.block = runs()[index_->locator().find(i).interval].block,
            .samples_per_block = edges().back() / (length(edges()) - 1)};
  }

  /// The samples for which `keeps` holds, which sees only their keys and times. With `whole_runs`
  /// it is asked about the first sample of each run only. If the test has a `name`, a paged table
  /// caches the result, along with the `counters` that the test updates.
  template <class Predicate>
  [[nodiscard]] RunSequence select(const Predicate& keeps, bool whole_runs,
                                   const std::optional<std::string>& name,
                                   auto&... counters) const {
    RunIndex kept{runs().size()};
    const auto sift = [&](const Run& run, Index samples, const auto& metadata) {
      if (whole_runs) return kept.add(run, keeps(cut_(metadata, run, 0)) ? samples : 0);
      for (Index k = 0; k < samples; ++k) {
        const Index first = k;
        while (k < samples && keeps(cut_(metadata, run, k))) ++k;
        kept.add(cut_.from(run, first), k - first);
      }
    };
    kept.fill(*store_, cache_key(name), [&] { for_each_run(sift); }, counters...);
    return {store_, std::move(kept), cut_};
  }

  /// The name of a pass over these runs in a table's cache. A resident table caches nothing.
  [[nodiscard]] std::optional<std::string> cache_key(
      [[maybe_unused]] const std::optional<std::string>& name) const {
    if constexpr (std::derived_from<Store, BlockStore>) {
      std::uint64_t shape = 0;
      if constexpr (requires { cut_.shape; }) shape = cut_.shape.hash();
      if (name && !store_->is_resident())
        return join({*name, " of ", hash_words(index_->hash(), shape)});
    }
    return std::nullopt;
  }

  /// Calls `visit(run, its sample count, its block's metadata)` for every run, in order.
  template <class Visitor>
  void for_each_run(const Visitor& visit) const {
    for (std::size_t number = 0; number < runs().size();) {
      const Index block = runs()[number].block;
      const auto metadata = store_->metadata(block);
      for (; number < runs().size() && runs()[number].block == block; ++number) {
        visit(runs()[number], index_->locator().size_of(number), metadata);
      }
    }
  }

  /// The same runs in another view of the same rows.
  [[nodiscard]] RunSequence over(Shared<const Store> store) const {
    RunSequence other = *this;
    other.store_ = std::move(store);
    return other;
  }

  [[nodiscard]] const Shared<const Store>& store() const { return store_; }
  [[nodiscard]] std::span<const Run> runs() const { return index_->runs(); }
  [[nodiscard]] const Cut& cut() const { return cut_; }
  [[nodiscard]] Cut& cut() { return cut_; }

 private:
  Shared<const Store> store_;
  Shared<const RunIndex> index_;
  Cut cut_;
};

/// A run for each group, whose samples are its rows or else the group itself.
template <Grouped Store>
RunIndex index_groups(const Store& store, bool by_rows) {
  const std::size_t count = store.groups().size();
  RunIndex index{count};
  const auto add_all = [&] {
    for (const Run& group : store.groups()) index.add(group, by_rows ? group.rows : 1);
  };
  index.fill(store,
             count < RunIndex::worth_caching
                 ? std::nullopt
                 : std::optional<std::string>{by_rows ? "rows" : "groups"},
             add_all);
  return index;
}

template <Grouped Store>
RunSequence<Store, CutGroups> groups_of(Shared<const Store> store) {
  RunIndex index = index_groups(*store, false);
  return {std::move(store), std::move(index), {}};
}

/// A sequence of groups, windows or records that can be split and windowed without reading rows.
template <class S>
concept OverRuns = requires(const S& sequence) { sequence.store()->groups(); };

}  // namespace ddpstream::detail
