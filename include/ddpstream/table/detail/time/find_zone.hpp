#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <arrow/array.h>
#include <arrow/buffer.h>
#include <arrow/compute/cast.h>

#include "ddpstream/table/detail/base/unwrap.hpp"
#include "ddpstream/table/detail/time/zone.hpp"

// Time zones by name, from Arrow, because a statically linked libstdc++ ignores the system's tzdb.
// Arrow's public API exposes its database only in timestamp casts, so casting finds the
// transitions.
namespace ddpstream::detail {

/// The seconds that a zone is ahead of UTC at each of some instants.
inline std::vector<std::int64_t> utc_offsets(const std::string& zone,
                                             const std::vector<std::int64_t>& instants) {
  const arrow::TimestampArray stamps{arrow::timestamp(arrow::TimeUnit::SECOND, zone),
                                     length(instants), arrow::Buffer::Wrap(instants)};
  const auto days = unwrap(arrow::compute::Cast(stamps, arrow::date32()), zone);
  const auto seconds =
      unwrap(arrow::compute::Cast(stamps, arrow::time32(arrow::TimeUnit::SECOND)), zone);
  const auto* day = days->data()->GetValues<std::int32_t>(1);
  const auto* second = seconds->data()->GetValues<std::int32_t>(1);
  std::vector<std::int64_t> offsets(instants.size());
  for (std::size_t i = 0; i < offsets.size(); ++i)
    offsets[i] = (std::int64_t{day[i]} * 86'400) + second[i] - instants[i];
  return offsets;
}

/// The offsets of a named zone, as a table of its transitions.
class ZoneTransitions {
  static constexpr std::int64_t day = 86'400;
  static constexpr std::int64_t first = -47'482 * day;  // 1840, before any zone's first transition.
  static constexpr std::int64_t end = 24'837 * day;     // 2038, where the database's tables end.
  static constexpr std::int64_t stride = 1 << 19;       // Six days. No two transitions are closer.

 public:
  explicit ZoneTransitions(const std::string& zone) {
    std::vector<std::int64_t> probes;
    for (std::int64_t at = first; at < end + stride; at += stride) probes.push_back(at);
    const auto offsets = utc_offsets(zone, probes);
    for (std::size_t i = 0; i < probes.size(); ++i) {
      if (i > 0 && offsets[i] == offsets[i - 1]) continue;
      starts_.push_back(probes[i]);
      offsets_.push_back(offsets[i]);
    }
    // A binary search, for all transitions at once, moves each start back to its exact second.
    for (std::int64_t step = stride / 2; step > 0; step /= 2) {
      probes = starts_;
      for (std::int64_t& probe : probes) probe -= step;
      const auto earlier = utc_offsets(zone, probes);
      for (std::size_t i = 0; i < probes.size(); ++i) {
        if (earlier[i] == offsets_[i]) starts_[i] = probes[i];
      }
    }
  }

  std::int64_t operator()(std::int64_t seconds) const {
    constexpr std::int64_t cycle = 10'227 * day;  // The calendar repeats every 28 years, to 2099.
    if (seconds >= end) seconds = end - cycle + ((seconds - end) % cycle);
    const auto next = std::ranges::upper_bound(starts_, std::max(seconds, first));
    return offsets_[to_size(next - starts_.begin() - 1)];
  }

 private:
  std::vector<std::int64_t> starts_;
  std::vector<std::int64_t> offsets_;
};

/// For a name such as Europe/Paris or +05:30. Returns nullopt if this machine does not know it.
inline std::optional<Zone> find_zone(const std::string& name) {
  if (const auto fixed = parse_instant("1970-01-01T00:00" + name, DateOrder::unknown)) {
    return Zone{[offset = 60 * fixed->offset](std::int64_t /*seconds*/) { return offset; }};
  }
  try {
    return Zone{ZoneTransitions{name}};
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace ddpstream::detail
