#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <numeric>
#include <ranges>
#include <span>
#include <tuple>
#include <vector>

namespace ddpstream::detail {

/// Represents a row while its group is sorted.
struct SortKey {
  std::int64_t time;
  /// The row's number in the files, which breaks ties. The low bits may hold a caller's payload.
  std::uint64_t order;

  bool operator<(const SortKey& other) const {
    return std::tie(time, order) < std::tie(other.time, other.order);
  }
};

/// A bucket sort. A group's times are spread fairly evenly, so one pass nearly sorts them, without
/// the branch mispredictions of a comparison sort.
class KeySorter {
 public:
  void sort(std::span<SortKey> sort_keys) {
    if (std::is_sorted(sort_keys.begin(), sort_keys.end())) return;
    if (sort_keys.size() > max_bucketed) return std::sort(sort_keys.begin(), sort_keys.end());

    const auto [least, most] =
        std::ranges::minmax(sort_keys | std::views::transform(&SortKey::time));
    const auto above_least = [base = static_cast<std::uint64_t>(least)](std::int64_t time) {
      return static_cast<std::uint64_t>(time) - base;
    };
    const auto shift = std::bit_width(above_least(most) / (2 * sort_keys.size()));
    ends_.assign((above_least(most) >> shift) + 2, 0);
    for (const SortKey& sort_key : sort_keys) ++ends_[(above_least(sort_key.time) >> shift) + 1];
    std::partial_sum(ends_.begin(), ends_.end(), ends_.begin());
    copy_.assign(sort_keys.begin(), sort_keys.end());
    for (const SortKey& sort_key : copy_)
      sort_keys[ends_[above_least(sort_key.time) >> shift]++] = sort_key;

    for (std::uint32_t begin = 0; const std::uint32_t end : ends_) {
      if (end - begin > 1) std::sort(sort_keys.begin() + begin, sort_keys.begin() + end);
      begin = end;
    }
  }

 private:
  static constexpr std::size_t max_bucketed = 1 << 14;  // It bounds the scratch memory.

  std::vector<std::uint32_t> ends_;
  std::vector<SortKey> copy_;
};

}  // namespace ddpstream::detail
