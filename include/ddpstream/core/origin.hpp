#pragma once

#include <string>
#include <vector>

#include "ddpstream/core/error.hpp"

namespace ddpstream {

/// Where a sample came from.
struct Origin {
  std::string source;  ///< Its source's name or number in a Mix, and otherwise empty.
  std::string file;    ///< Empty if it has none, or like a table's window may have several.
  Index index = 0;     ///< Among the samples of that file, or else of its source, from 0.

  bool operator==(const Origin&) const = default;

  [[nodiscard]] std::string to_string() const {
    return detail::join({"sample ", index, file.empty() ? "" : " of ", file,
                         source.empty() ? "" : " in source ", source});
  }
};

namespace detail {

/// For a message.
inline std::string origin_text(const std::vector<Origin>& origins) {
  if (origins.empty()) return "an empty row";
  const std::string first = origins[0].to_string();
  return origins.size() == 1 ? first : join({first, " and ", origins.size() - 1, " more"});
}

/// Those of sample `i` of an indexed sequence. A row of Pack has several.
template <class S>
std::vector<Origin> origins_of([[maybe_unused]] const S& sequence, Index i) {
  if constexpr (requires { sequence.origins(i); }) return sequence.origins(i);
  return {Origin{"", "", i}};
}

}  // namespace detail
}  // namespace ddpstream
