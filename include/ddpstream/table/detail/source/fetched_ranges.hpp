#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>
#include <arrow/util/future.h>

#include "ddpstream/table/detail/source/footer.hpp"

namespace ddpstream::detail {

/// Ranges of a remote file, all requested at once. Nearby ranges are coalesced into one request.
class FetchedRanges {
  using Range = arrow::io::ReadRange;

 public:
  FetchedRanges(arrow::io::RandomAccessFile& file, std::vector<Range> ranges) {
    constexpr Index max_gap = 256 << 10;  // Reading this gap is cheaper than a new request.
    std::ranges::sort(ranges, {}, &Range::offset);
    for (const Range& range : ranges) {
      if (requests_.empty() || range.offset - end_of(requests_.back()) > max_gap)
        requests_.push_back(range);
      Range& last = requests_.back();
      last.length = std::max(last.length, end_of(range) - last.offset);
    }
    responses_ = file.ReadManyAsync(requests_);
  }

  /// Waits for one of the ranges that were given to the constructor.
  [[nodiscard]] std::shared_ptr<arrow::Buffer> read(const Range& range) const {
    const auto request = std::ranges::upper_bound(requests_, range.offset, {}, &Range::offset) - 1;
    const auto bytes = or_throw(responses_[to_size(request - requests_.begin())].result());
    return or_throw(arrow::SliceBufferSafe(bytes, range.offset - request->offset, range.length));
  }

 private:
  static Index end_of(const Range& range) { return range.offset + range.length; }

  std::vector<Range> requests_;
  std::vector<arrow::Future<std::shared_ptr<arrow::Buffer>>> responses_;
};

}  // namespace ddpstream::detail
