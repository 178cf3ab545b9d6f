#pragma once

#include <algorithm>
#include <exception>
#include <functional>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "ddpstream/core/detail/base/linkage.hpp"
#include "ddpstream/core/detail/base/parallel.hpp"
#include "ddpstream/core/detail/order/selection.hpp"
#include "ddpstream/core/detail/run/shard_store.hpp"
#include "ddpstream/core/random.hpp"
#include "ddpstream/io/cache.hpp"
#include "ddpstream/io/shard_options.hpp"
#include "ddpstream/io/spool.hpp"

namespace ddpstream::detail {

/// One block of a shard, as the index stores it.
struct BlockRecord {
  Index shard = 0;
  Index samples = 0;
  Index bytes = 0;  ///< Once decoded.
  Index offset = 0;
  std::uint64_t hash =
      0;  ///< Goes into the source's identity, so it is equal for a copy of the file.
  std::uint64_t checksum = 0;  ///< Shows whether a remote file has changed.
  Index detail = 0;            ///< Its meaning is up to the format.
};

/// Whether a format's blocks are small enough to be read in many lanes.
template <class Block>
concept has_small_blocks = Block::is_small;

/// The blocks of one or more shards. Either each has an attachment, or none has.
struct CountedBlocks {
  std::vector<BlockRecord> records;
  std::vector<std::string> attachments{};  ///< They stay on disk until their block is loaded.
};

/// The blocks of a list of shards, counted once and kept in the cache or the prepared folder.
///
/// A large list is counted in parts. Each process takes them in an order of its own, and skips
/// those that are done, so the ranks share the work without talking to each other.
class ShardIndex {  // NOLINT(*-special-member-functions): its folders hold it in place
 public:
  using Count = std::function<CountedBlocks(const ShardIndex&, std::size_t shard)>;

  /// `settings` is a hash of whatever else decides what `count` finds.
  DDPSTREAM_LAZY
  ShardIndex(std::vector<ListedFile> files, std::uint64_t settings, ShardOptions options,
             const Count& count)
      : files_{std::move(files)},
        options_{std::move(options)},
        cache_{files_, settings, options_},
        file_{find_or_count(count)} {
    file_.load(file_.sections() - 1, records_);
    if (file_.sections() == 1) file_.close();
  }

  [[nodiscard]] const std::vector<ListedFile>& files() const { return files_; }
  [[nodiscard]] const std::vector<BlockRecord>& records() const { return records_; }

  DDPSTREAM_LAZY
  [[nodiscard]] std::string attachment(std::size_t block) const {
    std::string bytes;
    file_.load(block, bytes);
    return bytes;
  }

  /// A block beyond this size is decoded into a temporary file, so that any fits in the budget.
  [[nodiscard]] Index largest_in_memory() const {
    return std::max<Index>(options_.memory.count() / 32, 1 << 20);
  }
  [[nodiscard]] Spool spool(Index expected) const {
    return {cache_.local(), largest_in_memory(), expected};
  }

  /// It also drops the counts, in case the file's size and time have stayed the same.
  DDPSTREAM_LAZY
  [[noreturn]] void fail_changed(Index shard) const {
    cache_->remove("index");
    fail({files_[to_size(shard)].path,
          ": the shard has changed or gone since it was counted; restore it, or start again"});
  }

  /// `load(number of a record)` must keep this index alive. With `kept`, the source has only those
  /// of all the samples, and `load` leaves the others out.
  template <class Block>
  Shared<const ShardStore<Block>> store(std::function<Block(std::size_t)> load,
                                        const Shared<const Selection>& kept = {}) const {
    typename ShardStore<Block>::Settings settings{
        {}, options_.memory, threads(), kept ? kept->hash() : 0, {}};
    std::vector<ShardLayout::Block> blocks;
    std::vector<std::size_t> numbers;
    std::vector<Index> shard_starts;
    Index end = 0;
    for (std::size_t number = 0; number < records_.size(); ++number) {
      const BlockRecord& block = records_[number];
      const Index first = std::exchange(end, end + block.samples);
      const Index samples =
          kept ? kept->count_before(end) - kept->count_before(first) : block.samples;
      if (kept) shard_starts.resize(to_size(block.shard) + 1, first);
      if (samples == 0) continue;
      numbers.push_back(number);
      blocks.push_back({block.shard, samples, has_small_blocks<Block> ? block.bytes : 0});
      settings.footprints.push_back(std::clamp<Index>(block.bytes, 1, largest_in_memory()));
      settings.fingerprint = hash_words(settings.fingerprint, samples, block.bytes, block.hash);
    }
    settings.load = [load = std::move(load), numbers](std::size_t block) {
      return load(numbers[block]);
    };
    std::vector<std::string> names;
    names.reserve(files_.size());
    for (const ListedFile& file : files_) names.push_back(file.path);
    ShardLayout layout{std::move(blocks), std::move(names)};
    layout.kept = kept;
    layout.shard_starts = std::move(shard_starts);
    return share<const ShardStore<Block>>(std::move(layout), std::move(settings));
  }

 private:
  struct AlreadyCounted : std::exception {};

  [[nodiscard]] Index threads() const {
    const bool waits = options_.threads == 0 && is_uri(files_.at(0).path);
    return waits ? max_requests : threads_or_default(options_.threads);
  }

  DDPSTREAM_LAZY
  [[nodiscard]] CacheFile find_or_count(const Count& count) const {
    if (auto found = cache_->find("index")) return std::move(*found);
    const Index bytes = std::transform_reduce(files_.begin(), files_.end(), Index{0}, std::plus{},
                                              std::mem_fn(&ListedFile::size));
    const Index parts = std::clamp<Index>(std::min(bytes >> 26U, length(files_) / 8), 1, 64);
    ProgressMeter meter{join({"counting the samples of ", files_.size(), " shards"}),
                        length(files_)};
    const auto count_part = [&](Index number, CacheFile& out) {
      const Index first = part_begin(length(files_), parts, number);
      std::vector<CountedBlocks> found(
          to_size(part_begin(length(files_), parts, number + 1) - first));
      parallel_for(found.size(), threads(), [&](std::size_t i) {
        found[i] = count(*this, to_size(first) + i);
        for (BlockRecord& block : found[i].records) block.shard = first + static_cast<Index>(i);
        meter.advance();
      });
      write(length(found), out, [&](Index i) { return std::move(found[to_size(i)]); });
    };
    if (parts == 1) return cache_->file("index", std::bind_front(count_part, 0));

    // Whoever writes the index removes the parts, maybe while this process waits for one of them.
    const auto part = [&](Index number) {
      return cache_->file(join({"part-", number}), [&](CacheFile& out) {
        if (cache_->find("index")) throw AlreadyCounted{};
        count_part(number, out);
      });
    };
    std::vector<Index> order(to_size(parts));
    std::ranges::iota(order, 0);
    std::ranges::shuffle(order, Random{draw_entropy()});
    try {
      for (Index done = 0; const Index number : order) {
        static_cast<void>(part(number));
        meter.advance_to(part_begin(length(files_), parts, ++done));  // Others may have counted it.
      }
      CacheFile whole = cache_->file("index", [&](CacheFile& out) {
        write(parts, out, [&](Index i) { return read(part(i)); });
      });
      for (const Index number : order) cache_->remove(join({"part-", number}));
      return whole;
    } catch (const AlreadyCounted&) {
      if (auto found = cache_->find("index")) return std::move(*found);
      fail_changed(0);  // Only that removes an index.
    }
  }

  /// The file has a section for each attachment, and then one with all the records.
  static void write(Index count, CacheFile& out, const auto& blocks_of) {
    std::vector<BlockRecord> records;
    for (Index i = 0; i < count; ++i) {
      const CountedBlocks some = blocks_of(i);
      for (const std::string& attachment : some.attachments) out.append(attachment);
      records.append_range(some.records);
    }
    out.append(records);
  }

  DDPSTREAM_LAZY
  static CountedBlocks read(const CacheFile& file) {
    CountedBlocks all{{}, std::vector<std::string>(file.sections() - 1)};
    for (std::size_t i = 0; i < all.attachments.size(); ++i) file.load(i, all.attachments[i]);
    file.load(all.attachments.size(), all.records);
    return all;
  }

  std::vector<ListedFile> files_;
  ShardOptions options_;
  ShardCache cache_;
  CacheFile file_;
  std::vector<BlockRecord> records_;
};

}  // namespace ddpstream::detail
