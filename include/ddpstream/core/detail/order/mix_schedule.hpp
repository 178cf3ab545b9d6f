#pragma once

#include <algorithm>
#include <map>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "ddpstream/core/detail/base/percent.hpp"
#include "ddpstream/core/detail/order/mixing.hpp"

namespace ddpstream::detail {

/// What a Mix draws in each epoch, from the latest change of its weights or sources on.
///
/// It has all that is needed to tell how far each source has got at any later position, without the
/// sources themselves. So the positions of a Mix with named sources carry it, as text.
struct MixSchedule {
  struct Source {
    std::string name;
    SourceProgress progress;  ///< At the change.
    Index quota = 0;          ///< In a whole epoch. It is 0 for a source that has been left out.
    Index first_quota = 0;    ///< In the rest of the epoch of the change.
    Index lanes = 1;
  };

  Index epoch = 0;  ///< With `consumed`, the position of the change.
  Index consumed = 0;
  std::uint64_t seed = 0;
  Index stripe = 1;
  std::vector<Source> sources{};

  /// The first position of an epoch that this schedule decides.
  [[nodiscard]] Index start_of(Index number) const { return number == epoch ? consumed : 0; }

  [[nodiscard]] Index quota_in(Index number, const Source& source) const {
    return number == epoch ? source.first_quota : source.quota;
  }

  /// What the epochs from the change up to this one have drawn.
  [[nodiscard]] Wide drawn_before(Index number, const Source& source) const {
    return number == epoch ? 0 : source.first_quota + (Wide{number - epoch - 1} * source.quota);
  }

  [[nodiscard]] MixedOrder order_in(Index number) const {
    std::vector<Index> quotas(sources.size());
    std::ranges::transform(sources, quotas.begin(),
                           [&](const Source& source) { return quota_in(number, source); });
    return {quotas, stripe, hash_words(seed, number)};
  }

  /// Whether both draw as many samples from the same sources.
  [[nodiscard]] bool draws_as(const MixSchedule& other) const {
    return drawn_sources() == other.drawn_sources();
  }

  [[nodiscard]] Index length_of(Index number) const {
    return start_of(number) + order_in(number).size();
  }

  /// Takes the history of a schedule that draws as this one does.
  void go_on_as(const MixSchedule& earlier) {
    epoch = earlier.epoch;
    consumed = earlier.consumed;
    for (const Source& old : earlier.sources) {
      const auto own = std::ranges::find(sources, old.name, &Source::name);
      if (own == sources.end()) {
        sources.push_back(old);
      } else if (own->progress.size == old.progress.size) {
        own->progress = old.progress;
        own->first_quota = old.first_quota;
      }
    }
  }

  /// Goes on from where `earlier` is after `taken` samples of epoch `number`. Its own sources keep
  /// their places, and are followed by those that only `earlier` has.
  void follow(const MixSchedule& earlier, Index number, Index taken, bool has_ended) {
    epoch = number;
    consumed = taken;
    const MixedOrder order = earlier.order_in(number);
    const Index position = std::min(taken - earlier.start_of(number), order.size());
    for (std::size_t i = 0; i < earlier.sources.size(); ++i) {
      const Source& old = earlier.sources[i];
      const SourceProgress reached =
          old.progress.after(earlier.drawn_before(number, old), order.count_before(position, i),
                             earlier.quota_in(number, old), old.lanes);
      const auto own = std::ranges::find(sources, old.name, &Source::name);
      if (own == sources.end()) {
        sources.push_back({old.name, reached});
      } else if (own->progress.size == reached.size) {
        own->progress = reached;
      }
    }
    Index total = 0;
    for (const Source& source : sources) total += source.quota;
    const Index rest = has_ended ? 0 : std::max<Index>(total - taken, 0);
    for (Index ahead = 0, given = 0; Source& source : sources) {
      ahead += source.quota;
      source.first_quota =
          static_cast<Index>(Wide{ahead} * rest / std::max<Index>(total, 1)) - given;
      given += source.first_quota;
    }
  }

  [[nodiscard]] std::string to_string() const {
    std::string text = join({epoch, " ", consumed, " ", std::to_string(seed), " ", stripe});
    for (const auto& [name, progress, quota, first_quota, lanes] : sources) {
      text += join({" :", percent_encoded(name, " "), " ", quota, " ", first_quota, " ", lanes, " ",
                    progress.size, " ", progress.pass, " ", progress.left.size()});
      for (const auto& [begin, end] : progress.left) text += join({" ", begin, " ", end});
    }
    return text;
  }

  static MixSchedule parse(const std::string& text) {
    std::istringstream in{text};
    in.imbue(std::locale::classic());
    const auto next = [&](Index least, Index most = max_size) {
      Index number = 0;
      if (in >> number && number >= least && number <= most) return number;
      fail({"the progress of the Mix in this position is damaged: ", quote(text)});
    };
    MixSchedule all{next(0), next(0)};
    in >> all.seed;
    all.stripe = next(1);
    for (std::string name; in >> name;) {
      Source& source = all.sources.emplace_back();
      source.name = percent_decoded(name.substr(1));
      source.quota = next(0);
      source.first_quota = next(0);
      source.lanes = next(1, 1 << 24);
      SourceProgress& progress = source.progress;
      progress.size = next(0);
      progress.pass = next(0);
      progress.left.clear();
      for (Index count = next(0), end = 0; count > 0; --count) {
        const Index begin = next(end, progress.size);
        progress.left.emplace_back(begin, end = next(begin, progress.size));
      }
    }
    if (all.sources.empty()) next(0);
    return all;
  }

 private:
  [[nodiscard]] std::map<std::string, std::pair<Index, Index>> drawn_sources() const {
    std::map<std::string, std::pair<Index, Index>> all;
    for (const Source& source : sources) {
      if (source.quota > 0) all[source.name] = {source.quota, source.progress.size};
    }
    return all;
  }
};

}  // namespace ddpstream::detail
