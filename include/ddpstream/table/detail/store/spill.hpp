#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

#include "ddpstream/table/detail/base/big_array.hpp"
#include "ddpstream/table/detail/decode/tile.hpp"

namespace ddpstream::detail {

/// The header of a spilled row. The row's features and label follow it.
struct RecordHeader {
  std::int64_t time;
  std::uint64_t origin;  ///< The row's number in the files, above its group's index in the block.

  static constexpr Index record_bytes(Index width) {
    return Index{sizeof(RecordHeader)} + (4 * (width + 1));
  }
};

/// One thread's write buffers, one per block. `deliver(block, records)` flushes a full buffer.
template <class Deliver>
class SpillBuffers {
 public:
  SpillBuffers(std::size_t blocks, Index width, Index bytes, const Deliver& deliver)
      : deliver_{&deliver},
        record_{RecordHeader::record_bytes(width)},
        capacity_{std::max<Index>(1, bytes / static_cast<Index>(blocks) / record_) * record_},
        memory_{capacity_ * static_cast<Index>(blocks)},
        used_(blocks) {}

  /// `values` are the features and then the label.
  void add(std::size_t block, const RecordHeader& head, const float* values) {
    std::byte* record = memory_.data() + (static_cast<Index>(block) * capacity_) + used_[block];
    std::memcpy(record, &head, sizeof head);
    std::memcpy(record + sizeof head, values, to_size(record_) - sizeof head);
    used_[block] += record_;
    if (used_[block] == capacity_) flush(block);
  }

  void flush_all() {
    for (std::size_t block = 0; block < used_.size(); ++block) flush(block);
  }

 private:
  void flush(std::size_t block) {
    (*deliver_)(
        block, memory_.span(static_cast<Index>(block) * capacity_, std::exchange(used_[block], 0)));
  }

  const Deliver* deliver_;
  Index record_;
  Index capacity_;
  BigArray memory_;
  std::vector<Index> used_;
};

}  // namespace ddpstream::detail
