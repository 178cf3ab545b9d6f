#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "ddpstream/core/detail/base/shared.hpp"
#include "ddpstream/core/error.hpp"

// What ranks, and a resumed run, must have in common. Its parts have names, so that an error can
// say which one differs.
namespace ddpstream::detail {

using IdentityParts = std::map<std::string, std::string>;

// The parts for a Mix with named sources, which may change at a resume.
inline constexpr const char* source_part = "source ";     ///< A name follows.
inline constexpr const char* weights_part = "weights";    ///< Only ranks compare it.
inline constexpr const char* progress_part = "progress";  ///< Only positions have it.

/// The part of a long text, such as a Mix of many sources, where it first differs from `other`.
inline std::string excerpt(const std::string& text, const std::string& other) {
  constexpr std::size_t most = 240;
  if (text.size() <= most) return text.empty() ? "none" : text;
  const auto same = to_size(std::ranges::mismatch(text, other).in1 - text.begin());
  const std::size_t from = same - std::min(same, most / 2);
  return join(
      {from > 0 ? "..." : "", text.substr(from, most), from + most < text.size() ? "..." : ""});
}

/// The first few parts that differ, each as "name: one, but other". Empty if none does.
inline std::string differences(const IdentityParts& one, std::string_view one_place,
                               const IdentityParts& other, std::string_view other_place) {
  IdentityParts both = one;
  both.insert(other.begin(), other.end());
  std::string found;
  for (int count = 0; const auto& [name, either] : both) {
    const std::string first = one.contains(name) ? one.at(name) : "";
    const std::string second = other.contains(name) ? other.at(name) : "";
    if (first == second) continue;
    found += join({found.empty() ? "" : "; and in ", name, ": ", excerpt(first, second), " ",
                   one_place, ", but ", excerpt(second, first), " ", other_place});
    if (++count == 3) break;
  }
  return found;
}

/// Immutable, and cheap to copy, since every position of an epoch has it.
class Identity {
 public:
  Identity() = default;
  explicit Identity(IdentityParts parts) : parts_{share<const IdentityParts>(std::move(parts))} {}

  [[nodiscard]] const IdentityParts& parts() const {
    static const IdentityParts none;
    return parts_ ? *parts_ : none;
  }

  [[nodiscard]] bool empty() const { return parts().empty(); }
  bool operator==(const Identity& other) const { return parts() == other.parts(); }

  /// Throws unless a pipeline has this saved identity, in all the parts that both have.
  void require_of(const Identity& pipeline) const {
    IdentityParts saved = parts();
    IdentityParts now = pipeline.parts();
    now.erase(weights_part);
    std::erase_if(saved, [&](const auto& part) { return !now.contains(part.first); });
    std::erase_if(now, [&](const auto& part) { return !saved.contains(part.first); });
    const std::string found = differences(saved, "when it was saved", now, "now");
    if (found.empty()) return;
    fail({"this position or state is of another pipeline, which differs in ", found,
          ". Samples would be repeated and lost. Restore that, or accept the change: ",
          "a Loader takes ",
          "load_state_dict(state, strict=False), and a pipeline resume(position.unchecked())",
          !saved["stages"].contains("Mix weights")
              ? ""
              : ". A Mix can change at a resume if you name its sources from the start",
          found.starts_with(source_part)
              ? ". To go on with a source whose data has changed, give it a new name"
              : ""});
  }

 private:
  Shared<const IdentityParts> parts_;
};

}  // namespace ddpstream::detail
