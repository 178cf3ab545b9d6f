#pragma once

#include <functional>
#include <map>
#include <string>

namespace ddpstream {

/// The members of a tar archive whose names differ only after the first dot.
struct TarSample {
  std::string key;  ///< What their names share, such as `train/0007`.
  std::string url;  ///< The archive.

  /// Each member's bytes by the rest of its name, in lower case, such as `jpg` or `seg.png`.
  std::map<std::string, std::string, std::less<>> members;

  /// Throws `std::out_of_range` if the sample has no such member.
  const std::string& operator[](const std::string& extension) const {
    return members.at(extension);
  }

  bool operator==(const TarSample&) const = default;
};

}  // namespace ddpstream
