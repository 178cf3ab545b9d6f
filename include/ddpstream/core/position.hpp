#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <string_view>
#include <utility>

#include "ddpstream/core/detail/base/identity.hpp"
#include "ddpstream/core/detail/base/parse.hpp"
#include "ddpstream/core/detail/base/percent.hpp"
#include "ddpstream/core/error.hpp"

namespace ddpstream {

/// How far an epoch has got. `Epoch::position` gives one, and `Pipeline::resume` goes on from it.
///
/// On an indexed pipeline all ranks have the same position after the same step, and it holds at
/// any world size, batch size and worker count. On a stream each rank has its own.
struct Position {
  Index epoch = 0;
  Index consumed = 0;  ///< Indexed: samples taken by all ranks. Stream: steps taken by this rank.

  // What the order depended on. Resuming checks or restores each of these that is not `any`.
  static constexpr Index any = -1;
  Index lanes = any;
  Index samples = any;
  Index world_size = any;
  Index rank = any;
  Index workers = any;
  Index batch = any;

  /// That of the pipeline which gave it: its sources, stages and seeds. Another refuses it.
  detail::Identity identity{};

  bool operator==(const Position&) const = default;

  /// The same place, for a pipeline whose data or stages have changed on purpose. The rest of the
  /// epoch may then have samples that have been seen, and lack others.
  [[nodiscard]] Position unchecked() const {
    Position copy = *this;
    detail::IdentityParts kept = identity.parts();
    std::erase_if(kept, [](const auto& part) { return part.first != detail::progress_part; });
    copy.identity = detail::Identity{std::move(kept)};
    copy.samples = any;
    return copy;
  }

  /// The start of the next epoch. Unlike `Position{epoch + 1}`, it knows how far the sources of a
  /// named Mix have got, so save this between epochs.
  [[nodiscard]] Position next_epoch() const { return {.epoch = epoch + 1, .identity = identity}; }

  /// One line of text: `ddpstream-position-2`, the numbers in order, `; name=text` for each part of
  /// the identity, and `; end`.
  [[nodiscard]] std::string to_string() const {
    std::string text{tag};
    for (const auto field : fields()) text += detail::join({" ", this->*field});
    for (const auto& [name, part] : identity.parts()) {
      text += "; " + detail::percent_encoded(name, ";=") + "=" + detail::percent_encoded(part, ";");
    }
    return text + "; end";
  }

  /// Reads what `to_string` wrote. Version 1 has only the numbers, so its identity is only that.
  static Position parse(std::string_view text) {
    const auto take_until = [](std::string_view& rest, std::string_view mark) {
      const std::string_view piece = rest.substr(0, rest.find(mark));
      rest.remove_prefix(std::min(rest.size(), piece.size() + mark.size()));
      return piece;
    };
    std::string_view rest = text.substr(0, text.find_last_not_of(" \r\n") + 1);
    std::string_view words = take_until(rest, "; ");
    const std::string_view version = take_until(words, " ");
    Position position;
    bool valid = true;
    for (const auto field : fields()) {
      position.*field = detail::parse_number<Index>(take_until(words, " ")).value_or(any - 1);
      valid = valid && position.*field >= any;
    }
    detail::IdentityParts parts;
    while (version == tag && rest.find('=') < rest.find("; ")) {
      std::string& part = parts[detail::percent_decoded(take_until(rest, "="))];
      part = detail::percent_decoded(take_until(rest, "; "));
    }
    const bool ends = version == tag ? rest == "end" : version == first_tag && rest.empty();
    if (!valid || !words.empty() || !ends) {
      detail::fail({"\"", text,
                    "\" is not a position; expected the whole text of to_string, which ",
                    "begins with ", tag, " and 8 integers"});
    }
    if (version == first_tag) parts["version"] = "1";
    position.identity = detail::Identity{std::move(parts)};
    return position;
  }

 private:
  static constexpr std::string_view first_tag = "ddpstream-position-1";
  static constexpr std::string_view tag = "ddpstream-position-2";

  static constexpr std::array<Index Position::*, 8> fields() {
    return {&Position::epoch,      &Position::consumed, &Position::lanes,   &Position::samples,
            &Position::world_size, &Position::rank,     &Position::workers, &Position::batch};
  }
};

}  // namespace ddpstream
