#pragma once

#include <string_view>

namespace ddpstream::detail {

/// Arrow's name for the codec that compressed these bytes, or null if none did.
inline const char* codec_of(std::string_view bytes) {
  if (bytes.starts_with("\x1f\x8b\x08")) return "gzip";
  const bool skippable_frame = bytes.starts_with("P*M\x18");  // pzstd begins with one.
  if (bytes.starts_with("\x28\xb5\x2f\xfd") || skippable_frame) return "zstd";
  if (bytes.starts_with("\x04\x22\x4d\x18")) return "lz4";
  if (bytes.starts_with("BZh") && bytes.size() >= 10 &&
      (bytes.substr(4, 6) == "1AY&SY" || bytes[4] == '\x17'))
    return "bz2";
  if (bytes.starts_with("\3757zXZ")) return "xz";
  return nullptr;
}

}  // namespace ddpstream::detail
