#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <utility>
#include <variant>
#include <vector>

#include "ddpstream/array/detail/dense_blocks.hpp"
#include "ddpstream/core/detail/base/hash.hpp"

namespace ddpstream::detail {

/// What a device has to do for one batch, in this order.
struct GatherPlan {
  std::vector<std::pair<Index, AnyParts>> uploads;  ///< Dense blocks to write, from that row on.
  AnyParts parts;     ///< The parts of the batch that are not gathered, to copy as they are.
  Array<Index> rows;  ///< Each window's first row. If this is empty, nothing is gathered.
};

/// Tracks the dense blocks that a device holds in one buffer of rows. It serves one thread at a
/// time, and its plans must be carried out in their order.
///
/// A block stays until its room is needed, and is never evicted while batches still use it. A batch
/// for which there is no room is made on the host, so a tight budget costs no more than none.
class DeviceBlockCache {
 public:
  DeviceBlockCache(Index bytes, Normalization normalization)
      : bytes_{bytes}, normalization_{std::move(normalization)} {}

  template <class Block>
  GatherPlan plan_for(std::span<const Window<Block>> windows) {
    GatherPlan plan;
    ++clock_;
    const std::vector<Entry*> entries = find(windows);
    const bool all_here = !windows.empty() && std::ranges::all_of(entries, [this](Entry* one) {
      return one->at || place(*one);
    });
    for (std::size_t i = 0; i < windows.size() && all_here; ++i) {
      if (std::exchange(entries[i]->sent, true)) continue;
      plan.uploads.emplace_back(
          entries[i]->at.value_or(0),
          Block::dense_block(Block::Refs::of(windows.subspan(i, 1)), normalization_));
    }
    plan.parts = Block::host_parts(Block::Refs::of(windows), normalization_, all_here);
    if (all_here) {
      plan.rows = Array<Index>{{length(windows)}};
      for (std::size_t i = 0; i < windows.size(); ++i) {
        plan.rows.data()[i] =
            entries[i]->at.value_or(0) + entries[i]->layout.row_of(windows[i].first());
      }
    }
    count_bytes(plan);
    return plan;
  }

  /// Call this after a plan that was not carried out to its end.
  void clear() { entries_.clear(); }

  // These are known once there has been a window.
  [[nodiscard]] const DenseFormat& format() const { return format_; }
  [[nodiscard]] Index capacity() const { return bytes_ / std::max<Index>(format_.row_bytes, 1); }

  [[nodiscard]] Index bytes_sent() const { return sent_; }

 private:
  /// The batches after which a entry that none of them used counts as finished.
  static constexpr Index patience = 16;

  struct Entry {
    DenseLayout layout;
    std::optional<Index> at{};
    bool sent = false;
    Index used = 0;
  };

  /// Each window's entry. A shuffle visits its blocks in turn, so the next is nearly always right.
  template <class Block>
  std::vector<Entry*> find(std::span<const Window<Block>> windows) {
    std::vector<Entry*> found;
    found.reserve(windows.size());
    std::vector<std::pair<const Block*, Entry*>> seen;
    for (std::size_t last = 0; const Window<Block>& window : windows) {
      const Block* block = window.block().pointer;
      if (++last >= seen.size()) last = 0;
      if (seen.empty() || seen[last].first != block)
        last = to_size(std::ranges::find(seen, block, [](const auto& one) { return one.first; }) -
                       seen.begin());
      if (last == seen.size()) {
        const Index to_target = window.first_target() - window.first();
        const std::uint64_t name =
            hash_words(block->serial(), window.size(), to_target, length(window.targets()));
        auto entry = entries_.find(name);
        if (entry == entries_.end())
          entry =
              entries_
                  .emplace(name, Entry{Block::dense_layout(Block::Refs::of(std::span{&window, 1}))})
                  .first;
        require_format(entry->second.layout.format);
        entry->second.used = clock_;
        seen.emplace_back(block, &entry->second);
      }
      found.push_back(seen[last].second);
    }
    return found;
  }

  void require_format(const DenseFormat& format) {
    if (format_.cuts.empty()) format_ = format;
    if (format != format_)
      fail(
          {"CutOnDevice has been given windows of two kinds; give all the same columns, shape and "
           "Scale"});
  }

  /// Takes the first gap that is wide enough, and makes one if finished blocks can go.
  bool place(Entry& entry) {
    for (const Index rows = entry.layout.rows; rows <= capacity();) {
      std::map<Index, Index> taken{{capacity(), 0}};
      auto oldest = entries_.end();
      for (auto other = entries_.begin(); other != entries_.end(); ++other) {
        if (const std::optional<Index> at = other->second.at) {
          taken[*at] = other->second.layout.rows;
          if (oldest == entries_.end() || other->second.used < oldest->second.used) oldest = other;
        }
      }
      for (Index free = 0; const auto [at, size] : taken) {
        if (at - free >= rows) return (entry.at = free).has_value();
        free = at + size;
      }
      if (clock_ - oldest->second.used <= patience) break;
      entries_.erase(oldest);
    }
    return false;
  }

  void count_bytes(const GatherPlan& plan) {
    const auto add = [this](const auto& array) {
      sent_ += length(array) * Index{sizeof *array.data()};
    };
    add(plan.rows);
    for (const AnyArray& part : plan.parts) std::visit(add, part);
    for (const auto& entry : plan.uploads) {
      for (const DenseFormat::Cut& cut : format_.cuts) std::visit(add, entry.second[cut.part]);
    }
  }

  Index bytes_;
  Normalization normalization_;
  DenseFormat format_;
  std::map<std::uint64_t, Entry> entries_;  // By their block and the shape of its windows.
  Index clock_ = 0;
  Index sent_ = 0;
};

}  // namespace ddpstream::detail
