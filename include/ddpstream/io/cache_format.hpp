#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <vector>

#include "ddpstream/core/detail/base/hash.hpp"
#include "ddpstream/core/index.hpp"
#include "ddpstream/io/posix.hpp"

// A cache file holds sections of bytes, then a `Section` for each, then a `Trailer`. Numbers are in
// native byte order. A file that is corrupt or of another version is rebuilt.
namespace ddpstream::detail {

/// Part of every entry's version. Raise it when what is cached, or how it is computed, changes.
inline constexpr std::uint64_t cache_format = 7;

/// A checksum as fast as reading from the page cache, thanks to four independent lanes.
inline std::uint64_t checksum(std::span<const std::byte> bytes) {
  std::array<std::uint64_t, 4> lanes{1, 2, 3, bytes.size()};
  std::array<std::uint64_t, 4> words{};
  const auto absorb = [&] {
    for (std::size_t i = 0; i < lanes.size(); ++i)
      lanes[i] = std::rotl((lanes[i] ^ words[i]) * golden_gamma, 29);
  };
  for (; bytes.size() >= sizeof words; bytes = bytes.subspan(sizeof words)) {
    std::memcpy(words.data(), bytes.data(), sizeof words);
    absorb();
  }
  if (!bytes.empty()) std::memcpy(words.data(), bytes.data(), bytes.size());
  absorb();
  return hash_words(lanes[0], lanes[1], lanes[2], lanes[3]);
}

struct Section {
  Index offset = 0;
  Index size = 0;
  std::uint64_t checksum = 0;

  bool operator==(const Section&) const = default;
};

struct Trailer {
  std::uint64_t sections = 0;
  std::uint64_t checksum = 0;  ///< Of the `Section`s.
  std::uint64_t version = 0;   ///< Of the data and the options that the file was made from.
  std::array<char, 8> tag{'d', 'd', 'p', 'c', 'a', 'c', 'h', 'e'};

  static Trailer of(const std::vector<Section>& sections, std::uint64_t version) {
    return {.sections = sections.size(),
            .checksum = detail::checksum(view_bytes(sections)),
            .version = version};
  }

  bool operator==(const Trailer&) const = default;
};

/// Reads the sections of a file of `size` bytes, or returns nullopt if the file is corrupt or of
/// another version. `read(offset, bytes)` is never called beyond the end of the file.
template <class Read>
std::optional<std::vector<Section>> read_directory(Index size, std::uint64_t version,
                                                   const Read& read) {
  Trailer trailer;
  Index end = size - Index{sizeof trailer};
  if (end < 0) return std::nullopt;
  read(end, view_bytes(trailer));
  constexpr std::size_t max_sections = std::size_t{1} << 26U;
  if (trailer.sections > std::min(max_sections, to_size(end) / sizeof(Section)))
    return std::nullopt;

  std::vector<Section> sections(trailer.sections);
  end -= static_cast<Index>(sections.size() * sizeof(Section));
  read(end, view_bytes(sections));
  if (trailer != Trailer::of(sections, version)) return std::nullopt;
  for (const Section& section : sections) {
    if (section.offset < 0 || section.size < 0 || section.size > end - section.offset)
      return std::nullopt;
  }
  return sections;
}

}  // namespace ddpstream::detail
