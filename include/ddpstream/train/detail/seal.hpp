#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "ddpstream/core/detail/base/hash.hpp"
#include "ddpstream/core/error.hpp"

namespace ddpstream::detail {

// A checkpoint is a torch.save archive whose zip comment is this tag, the format's version, a
// space, and 20 digits: the hash of all the bytes before the comment. It is checked before anything
// is parsed, since LibTorch verifies neither the zip's checksums nor the pickle.
inline constexpr std::string_view seal_tag = "ddpstream-checkpoint-";
inline constexpr Index checkpoint_format = 2;
inline constexpr std::size_t seal_size = seal_tag.size() + 22;

inline std::string seal_of(std::string_view archive, Index format = checkpoint_format) {
  const std::string digits = std::to_string(hash_bytes(archive));
  return join({seal_tag, format, " ", std::string(20 - digits.size(), '0'), digits});
}

inline std::string sealed(std::string archive) {
  archive[archive.size() - 2] = static_cast<char>(seal_size);  // A zip ends in its comment's size.
  return archive += seal_of(archive);
}

inline void check_seal(std::string_view bytes, const std::string& origin) {
  const std::size_t end = bytes.size() < seal_size ? 0 : bytes.size() - seal_size;
  const std::string_view seal = bytes.substr(end);
  const bool tagged = seal.size() == seal_size && seal.starts_with(seal_tag);
  const Index format = tagged ? seal[seal_tag.size()] - '0' : 0;
  if (format >= 1 && format <= checkpoint_format) {
    if (seal == seal_of(bytes.substr(0, end), format)) return;
  } else if (tagged) {
    fail(
        {origin, ": the checkpoint is damaged, or in a newer format that needs a newer ddpstream"});
  }
  fail({origin, ": the checkpoint is damaged, or not one of ddpstream's; replace it with another"});
}

}  // namespace ddpstream::detail
