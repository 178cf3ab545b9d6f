#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "ddpstream/core/detail/base/shared.hpp"
#include "ddpstream/corpus/detail/text.hpp"
#include "ddpstream/io/mapping.hpp"
#include "ddpstream/io/shard_options.hpp"

namespace ddpstream::detail {

/// A mapped text file whose samples are its non-blank lines.
class TextFile {
 public:
  using Options = ShardOptions;

  TextFile(std::string path, const Options& /*options*/)
      : path_{std::move(path)}, data_{path_}, text_{Text::of_file(data_.bytes(), path_)} {}

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::string_view bytes() const { return text_.bytes; }
  [[nodiscard]] std::uint64_t settings() const { return 0; }
  [[nodiscard]] std::uint64_t version() const { return data_.version(); }

  void for_each_start(const auto& add) const {
    text_.for_each_line([&](std::string_view line) { add(line.begin() - bytes().begin()); });
    text_.require_whole(path_);
  }

  [[nodiscard]] std::string sample(std::string_view bytes, const Owner& /*owner*/) const {
    return std::string{Text::without_returns(text_.first_line(bytes))};
  }

 private:
  std::string path_;
  Mapping data_;
  Text text_;
};

}  // namespace ddpstream::detail
