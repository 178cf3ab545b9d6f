#pragma once

#include "ddpstream/core/detail/base/shared.hpp"
#include "ddpstream/table/detail/index/stored_block.hpp"

namespace ddpstream::detail {

/// A strategy for holding a table's rows. All members are thread-safe.
class BlockSource {
 public:
  BlockSource() = default;
  BlockSource(const BlockSource&) = delete;
  BlockSource(BlockSource&&) = delete;
  BlockSource& operator=(const BlockSource&) = delete;
  BlockSource& operator=(BlockSource&&) = delete;
  virtual ~BlockSource() = default;

  virtual Shared<const StoredBlock> load(std::size_t block) = 0;

  /// Like `load`, but only the times and labels are valid. It is for scans over all blocks.
  virtual Shared<const StoredBlock> metadata(std::size_t block) = 0;

  /// Begins a pass that holds up to `held` blocks at a time, and ends when the result is destroyed.
  virtual Owner begin_pass(Index /*held*/) { return {}; }

  /// Hints that the block will be loaded soon.
  virtual void prefetch(std::size_t /*block*/) {}
};

}  // namespace ddpstream::detail
