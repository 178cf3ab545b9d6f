#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>

#include "ddpstream/core/error.hpp"
#include "ddpstream/core/tokens.hpp"

// The headers of Megatron's and llm.c's token files. Both are little-endian.
namespace ddpstream::detail {

/// Reads element `place` of `bytes`, viewed as an array of `T`. It does not check the bounds.
template <class T>
T number_in(std::string_view bytes, Index place) {
  static_assert(std::endian::native == std::endian::little);
  T number{};
  std::memcpy(&number, bytes.data() + (place * Index{sizeof number}), sizeof number);
  return number;
}

/// A `.idx`: a header, each sequence's length and offset, and the sequence at which each document
/// begins. A multimodal one ends with a byte for each sequence.
class MegatronIndex {
 public:
  MegatronIndex(std::string_view bytes, std::string name) : name_{std::move(name)} {
    constexpr std::string_view tag{"MMIDIDX\0\0\1\0\0\0\0\0\0\0", 17};
    constexpr Index header = 34;
    require(bytes.starts_with(tag) && length(bytes) >= header,
            "it lacks the header of a Megatron index");
    type_ = type_of(bytes[tag.size()]);
    sequences_ = number_in<Index>(bytes.substr(tag.size() + 1), 0);
    boundaries_ = number_in<Index>(bytes.substr(tag.size() + 1), 1);
    body_ = bytes.substr(header);
    const Index size = length(body_);
    require(sequences_ >= 0 && sequences_ <= size && boundaries_ >= 1 && boundaries_ <= size &&
                (size == (12 * sequences_) + (8 * boundaries_) ||
                 size == (13 * sequences_) + (8 * boundaries_)),
            "its size is not what its header says");
  }

  [[nodiscard]] TokenType type() const { return type_; }

  /// Calls `add(offset)` for each document, and returns the total size of the tokens in bytes.
  Index for_each_start(const auto& add) const {
    const std::string_view offsets = body_.substr(to_size(4 * sequences_));
    const std::string_view boundaries = offsets.substr(to_size(8 * sequences_));
    const bool is_unmarked =
        boundaries_ == 1;  // As GPT-NeoX merges them: each sequence is a document.
    require(number_in<Index>(boundaries, 0) == 0 &&
                (is_unmarked || number_in<Index>(boundaries, boundaries_ - 1) == sequences_),
            "its documents do not cover its sequences");
    Index bytes = 0;
    for (Index sequence = 0, mark = 1; mark < (is_unmarked ? sequences_ + 1 : boundaries_);
         ++mark) {
      const Index end = is_unmarked ? mark : number_in<Index>(boundaries, mark);
      require(end >= sequence && end <= sequences_, "its documents are out of order");
      add(bytes);
      for (; sequence < end; ++sequence) {
        const Index tokens = number_in<std::int32_t>(body_, sequence);
        require(tokens >= 0 && number_in<Index>(offsets, sequence) == bytes,
                "its offsets do not follow from its lengths");
        bytes += tokens * type_.bytes;
      }
    }
    return bytes;
  }

 private:
  void require(bool holds, const char* otherwise) const {
    if (!holds)
      fail({name_, ": ", otherwise, "; it is truncated or damaged, so copy or make it again"});
  }

  [[nodiscard]] TokenType type_of(char code) const {
    switch (code) {
      case 1:
        return TokenType::of<std::uint8_t>();
      case 2:
        return TokenType::of<std::int8_t>();
      case 3:
        return TokenType::of<std::int16_t>();
      case 4:
        return TokenType::of<std::int32_t>();
      case 5:
        return TokenType::of<std::int64_t>();
      case 8:
        return TokenType::of<std::uint16_t>();
      default:
        fail({name_, ": its tokens have type ", code,
              ", which is not an integer type; write the tokens as integers"});
    }
  }

  std::string name_;
  std::string_view body_;
  TokenType type_{};
  Index sequences_ = 0;
  Index boundaries_ = 0;
};

/// llm.c's header is 256 int32s, beginning with a magic number, a version and the token count.
inline constexpr Index llmc_header = 1024;

/// The type of a file's tokens, or nullopt if the file has no llm.c header.
inline std::optional<TokenType> llmc_type(std::string_view bytes, const std::string& name) {
  const std::int32_t mark = bytes.size() >= 4 ? number_in<std::int32_t>(bytes, 0) : 0;
  if (mark != 20'240'520 && mark != 20'240'801) return std::nullopt;
  const TokenType type =
      mark == 20'240'520 ? TokenType::of<std::uint16_t>() : TokenType::of<std::uint32_t>();
  const Index count = length(bytes) >= llmc_header ? number_in<std::int32_t>(bytes, 2) : 0;
  if (length(bytes) == llmc_header + (count * type.bytes) && count >= 0) return type;
  fail({name, ": it has ", bytes.size(), " bytes, and its header implies ",
        llmc_header + (count * type.bytes),
        "; it is truncated or damaged, so copy or make it again"});
}

}  // namespace ddpstream::detail
