#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ddpstream/core/detail/base/linkage.hpp"
#include "ddpstream/corpus/detail/byte_shards.hpp"
#include "ddpstream/corpus/detail/text.hpp"

namespace ddpstream::detail {

/// Some lines of a compressed or remote text file. It is a `Block` of `open_byte_shards`.
class LineBlock {
 public:
  static constexpr std::string_view format = "lines";

  /// They are larger than a tar's, since `Pack` packs each by itself.
  static Index block_bytes(Index shard) {
    return std::clamp<Index>(shard >> 5U, 64 << 10, 4 << 20);
  }

  static Index for_each_start(std::string_view bytes, const std::string& name, const auto& add) {
    const Text text = Text::of_file(bytes, name);
    text.for_each_line([&](std::string_view line) { add(line.begin() - bytes.begin()); });
    text.require_whole(name);
    return text.line_end;
  }

  DDPSTREAM_LAZY
  LineBlock(Content content, const std::string& /*name*/, Index line_end)
      : content_{std::move(content)} {
    Text{content_.bytes, static_cast<char>(line_end)}.for_each_line(
        [this](std::string_view line) { lines_.push_back(Text::without_returns(line)); });
  }

  [[nodiscard]] std::size_t size() const { return lines_.size(); }
  [[nodiscard]] std::string_view line(std::size_t i) const { return lines_[i]; }
  std::string operator[](std::size_t i) const { return std::string{lines_[i]}; }

 private:
  Content content_;
  std::vector<std::string_view> lines_;
};

/// Whether all are plain local files, which are mapped and not read in blocks.
DDPSTREAM_LAZY
bool can_be_mapped(const std::vector<ListedFile>& files) {
  constexpr std::size_t most = 60'000;  // Linux allows a process 65,530 mappings.
  return files.size() <= most && std::ranges::all_of(files, [](const ListedFile& file) {
           return !is_uri(file.path) && codec_of(Mapping{file.path}.bytes()) == nullptr;
         });
}

}  // namespace ddpstream::detail
