#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <list>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "ddpstream/core/detail/base/progress_meter.hpp"
#include "ddpstream/core/detail/base/recent_cache.hpp"
#include "ddpstream/core/detail/base/views.hpp"
#include "ddpstream/core/detail/order/locator.hpp"
#include "ddpstream/core/detail/order/packing.hpp"
#include "ddpstream/core/detail/order/readahead.hpp"
#include "ddpstream/core/stages/detail/lengths.hpp"
#include "ddpstream/core/tokens.hpp"

// An opened Pack.
namespace ddpstream {

enum class TooLong : unsigned char { split, truncate, drop, error };

namespace detail {

struct PackShape {
  Index length = 1;
  bool cuts = false;
  Index pad = 0;
  std::optional<TooLong> too_long{};

  [[nodiscard]] std::string name() const {
    constexpr std::array policies{"", " truncating", " dropping", " refusing"};
    return join({"Pack ", length, cuts ? " by cutting" : " by best fit",
                 policies.at(static_cast<std::size_t>(too_long.value_or(TooLong::split)))});
  }

  /// How many of a document's tokens are packed.
  [[nodiscard]] Index kept_of(Index tokens) const {
    if (tokens > length && too_long == TooLong::truncate) return length;
    return tokens > length && too_long == TooLong::drop ? 0 : tokens;
  }
};

/// The latest documents that fill many rows, so that they are not made again for each. Thread-safe.
template <class T>
class LongDocuments {
 public:
  Shared<const T> get(Index index, Index tokens, const auto& make) const {
    std::list<Entry> own;  // It is destroyed after the lock is released.
    std::unique_lock lock{mutex_};
    if (const auto found = std::ranges::find(kept_, index, &Entry::index); found != kept_.end())
      return found->document;
    lock.unlock();
    own.push_back({index, tokens, share<const T>(make())});
    lock.lock();
    kept_.splice(kept_.end(), own);
    for (tokens_ += tokens; kept_.size() > 1 && (tokens_ > most_tokens || kept_.size() > 256);) {
      tokens_ -= kept_.front().tokens;
      own.splice(own.end(), kept_, kept_.begin());
    }
    return kept_.back().document;
  }

 private:
  static constexpr Index most_tokens = 1 << 21;

  struct Entry {
    Index index;
    Index tokens;
    Shared<const T> document;
  };

  mutable std::mutex mutex_;
  mutable std::list<Entry> kept_;
  mutable Index tokens_ = 0;
};

/// Packs each block upstream by itself, so its rows are a block too. A long one is several pools.
///
/// A source that can `cache_pass(name, pass, numbers)` keeps each pool's count of rows for later
/// runs, and a pool is then planned again when it is read. Otherwise all plans stay in memory.
template <Indexed S>
class PackedSequence {
  static constexpr bool has_cache =
      requires(const S& source, std::vector<Index> rows) { source.cache_pass("", nullptr, rows); };

 public:
  PackedSequence(S upstream, const PackShape& shape)
      : pools_{share<const Pools>(std::move(upstream), shape)} {}

  [[nodiscard]] std::span<const Index> edges() const { return pools_->edges; }

  [[nodiscard]] SampleId id(Index i) const {
    const auto [pool, row] = pools_->rows.find(i);
    return derive_id(pools_->upstream.id(pools_->firsts[pool]), row);
  }

  [[nodiscard]] auto reader() const {
    return [pools = pools_.pointer, read = pools_->upstream.reader()](Index i) mutable {
      return pools->fill(i, read);
    };
  }

  [[nodiscard]] std::vector<Origin> origins(Index i) const {
    const Locator::Place place = pools_->rows.find(i);
    std::vector<Origin> all;
    pools_->plan(place.interval)
        ->for_each_piece(place.offset, [&](std::size_t number, Index /*first*/, Index /*count*/) {
          std::ranges::move(origins_of(pools_->upstream,
                                       pools_->firsts[place.interval] + static_cast<Index>(number)),
                            std::back_inserter(all));
        });
    return all;
  }

  [[nodiscard]] const BlockStore* block_store() const
    requires Paged<S>
  {
    return pools_->upstream.block_store();
  }

  [[nodiscard]] BlockRef block_of(Index i) const
    requires Paged<S>
  {
    auto place = pools_->upstream.block_of(pools_->firsts[pools_->rows.find(i).interval]);
    const Index blocks = pieces_in(size_of(pools_->upstream), place.samples_per_block);
    place.samples_per_block = pieces_in(edges().back(), blocks);
    return place;
  }

 private:
  struct Pools {
    static constexpr Index most_documents = 16'384;
    static constexpr bool is_made_for_each_read =
        !std::is_reference_v<std::invoke_result_t<ReaderOf<S>&, Index>> &&
        !std::same_as<Sample<S>, Document> && !has_views<Sample<S>>;

    Pools(S documents, const PackShape& wanted)
        : upstream{std::move(documents)}, shape{wanted}, plans{has_cache} {
      for (const Index edge : upstream.edges()) {
        while (firsts.back() < edge)
          firsts.push_back(std::min(edge, firsts.back() + most_documents));
      }
      const auto count = [this] {
        ProgressMeter meter{"finding the lengths of the documents for Pack", length(firsts) - 1};
        for (std::size_t pool = 0; pool + 1 < firsts.size(); ++pool, meter.advance())
          edges.push_back(edges.back() + (has_cache ? make(pool).rows() : plan(pool)->rows()));
      };
      if constexpr (has_cache) {
        upstream.cache_pass(shape.name(), count, edges);
      } else {
        count();
      }
      rows = Locator{edges};
    }

    [[nodiscard]] Packing make(std::size_t pool) const {
      std::vector<Index> lengths =
          read_lengths(upstream, firsts[pool], firsts[pool + 1], OwnLength{});
      for (Index index = firsts[pool]; Index& tokens : lengths) {
        if (tokens > shape.length && is_refused(index)) {
          fail({origins_of(upstream, index).at(0).to_string(), " has ", tokens,
                " tokens, and a row ", shape.length,
                "; give Pack longer rows, or as too_long one of split, truncate and drop"});
        }
        tokens = shape.kept_of(tokens);
        ++index;
      }
      return {std::move(lengths), shape.length, shape.cuts};
    }

    [[nodiscard]] bool is_refused(Index index) const {
      if (shape.too_long || std::same_as<Sample<S>, Document>)
        return shape.too_long == TooLong::error;
      auto read = upstream.reader();
      return has_labels(read(index));
    }

    [[nodiscard]] Shared<const Packing> plan(std::size_t pool) const {
      return plans.get(static_cast<Index>(pool), [&] { return make(pool); });
    }

    PackedRow fill(Index i, ReaderOf<S>& read) const {
      const Locator::Place place = rows.find(i);
      const Shared<const Packing> packing = plan(place.interval);
      PackedRow row{.tokens = std::vector(to_size(shape.length), shape.pad), .lengths = {}};
      Index at = 0;
      packing->for_each_piece(place.offset, [&](std::size_t number, Index first, Index count) {
        const Index index = firsts[place.interval] + static_cast<Index>(number);
        const Index tokens = packing->length_of(number);
        const auto append = [&](const auto& document) {
          if (shape.kept_of(OwnLength{}(document)) != tokens) {
            fail({"document ", index, " had ", tokens, " tokens, and now has ",
                  OwnLength{}(document),
                  "; ahead of Pack, draw random numbers with RandomMap only"});
          }
          if (shape.cuts && shape.too_long != TooLong::split && has_labels(document))
            fail(
                {"cutting would part answers from their prompts; pack by best fit, or give split "
                 "as too_long"});
          append_piece(row, std::exchange(at, at + count), document, first, count);
        };
        if constexpr (is_made_for_each_read) {
          if (tokens > 2 * shape.length)
            return append(*long_documents.get(index, tokens, [&] { return read(index); }));
        }
        append(read(index));
      });
      return row;
    }

    S upstream;
    PackShape shape;
    RecentCache<Packing> plans;
    LongDocuments<Sample<S>> long_documents;
    std::vector<Index> firsts{0};  // Each pool's first document, and then their number.
    std::vector<Index> edges{0};   // The same for rows.
    Locator rows;
  };

  Shared<const Pools> pools_;
};

}  // namespace detail

}  // namespace ddpstream
