#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "ddpstream/core/detail/base/interrupt.hpp"
#include "ddpstream/core/detail/base/linkage.hpp"
#include "ddpstream/corpus/detail/codecs.hpp"
#include "ddpstream/corpus/detail/find_files.hpp"
#include "ddpstream/corpus/detail/token_bytes.hpp"
#include "ddpstream/corpus/options.hpp"
#include "ddpstream/io/mapping.hpp"

namespace ddpstream::detail {

/// A file of tokens: Megatron's with its index, llm.c's with a header, or raw integers.
class TokenFile {
 public:
  using Options = TokenOptions;

  /// A Megatron data set may be named by its `.bin`, its `.idx`, or their common prefix.
  static std::string data_of(const std::string& path) {
    if (path.ends_with(".idx")) return path.substr(0, path.size() - 3) + "bin";
    const bool is_prefix =
        !std::filesystem::is_regular_file(path) &&
        (std::filesystem::exists(path + ".idx") || std::filesystem::exists(path + ".bin"));
    return is_prefix ? path + ".bin" : path;
  }

  DDPSTREAM_LAZY
  static std::vector<ListedFile> find(const std::vector<std::string>& places) {
    for (const std::string& path : places) {
      if (is_uri(path))
        fail({path, ": token files are mapped, so they must be on a disk; copy them there"});
    }
    return find_files(places, &data_of);
  }

  DDPSTREAM_LAZY
  TokenFile(std::string path, const Options& options)
      : path_{std::move(path)},
        data_{path_},
        tokens_{data_.bytes()},
        eos_{options.eos.value_or(-1)} {
    const std::string index_path = std::filesystem::path{path_}.replace_extension(".idx");
    if (std::filesystem::exists(index_path)) {
      index_file_ = Mapping{index_path};
      type_ = index_.emplace(index_file_.bytes(), index_path).type();
      return;
    }
    if (const auto type = llmc_type(tokens_, path_)) {
      type_ = *type;
      tokens_.remove_prefix(llmc_header);
    } else {
      type_ = raw_type(options.token_bytes);
    }
    if (options.eos) return;
    fail({path_, ": there is no ", index_path,
          " to say where its documents end; give eos, the token ",
          "that ends each, such as 50256, or -1 if the file is one document"});
  }

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::string_view bytes() const { return tokens_; }
  [[nodiscard]] std::uint64_t settings() const {
    return hash_words(type_.bytes, index_ ? -1 : eos_);
  }
  [[nodiscard]] std::uint64_t version() const {
    return hash_words(data_.version(), index_file_.version());
  }

  void for_each_start(const auto& add) const {
    if (index_) {
      const Index size = index_->for_each_start(add);
      if (size == length(tokens_)) return;
      fail({path_, ": it has ", tokens_.size(), " bytes, and its index implies ", size,
            "; it is truncated, or the two do not belong together"});
    }
    if (tokens_.empty()) return;
    add(0);
    const Index count = eos_ < 0 ? 0 : (length(tokens_) / type_.bytes) - 1;
    std::array<Index, 2048> buffer{};
    for (Index first = 0; first < count; first += length(buffer)) {
      check_interrupt();
      const std::span some{buffer.data(), to_size(std::min(length(buffer), count - first))};
      type_.widen(tokens_.data() + (first * type_.bytes), length(some), some.data());
      for (auto at = some.begin(); (at = std::find(at, some.end(), eos_)) != some.end();)
        add((first + (++at - some.begin())) * type_.bytes);
    }
  }

  /// Whether `eos` never occurs in the file, given the number of documents that were found.
  [[nodiscard]] bool lacks_eos(Index documents) const {
    if (index_ || eos_ < 0 || documents > 1) return false;
    const Document all = sample(tokens_, {});
    return all.size() == 0 || all[length(all) - 1] != eos_;
  }

  [[nodiscard]] Document sample(std::string_view bytes, const Owner& owner) const {
    return {bytes, type_, owner};
  }

 private:
  [[nodiscard]] TokenType raw_type(std::optional<Index> given) const {
    if (const char* format = format_by_content(tokens_))
      fail({path_, ": the file holds ", format,
            ", and not raw tokens; write them with NumPy's tofile"});
    if (tokens_.empty()) fail({path_, ": the file is empty; copy it again, or leave it out"});
    if (tokens_.starts_with("\x93NUMPY"))
      fail({path_, ": NumPy's save has written a header into it; write it with tofile"});
    const Index size = given.value_or(2);
    if (size != 1 && size != 2 && size != 4 && size != 8)
      fail({"token_bytes must be 1, 2, 4 or 8, not ", size});
    if (size > 1 && looks_like_text())
      fail(
          {path_,
           ": the file holds text, and not raw tokens; read it with lines, or give token_bytes 1"});
    if (length(tokens_) % size != 0) {
      fail({path_, ": its ", tokens_.size(), " bytes are not a multiple of the token size, ", size,
            "; it is truncated, or token_bytes is wrong"});
    }
    if (size < 8 && looks_like<std::uint64_t>())
      fail({path_, ": its tokens seem to have 8 bytes each; give that as token_bytes"});
    if (!given && looks_like<std::uint32_t>())
      fail({path_, ": its tokens seem to have 4 bytes each; give that as token_bytes"});
    if (size == 1) return TokenType::of<std::uint8_t>();
    if (size == 2) return TokenType::of<std::uint16_t>();
    return size == 4 ? TokenType::of<std::uint32_t>() : TokenType::of<std::int64_t>();
  }

  /// What a file is, if it is clearly no tokens. Its name does not count: OLMo's are named `.npy`.
  static const char* format_by_content(std::string_view bytes) {
    if (codec_of(bytes) != nullptr) return "compressed data";
    if (bytes.starts_with("PAR1") && bytes.ends_with("PAR1")) return "Parquet";
    if (bytes.starts_with("PK\3\4")) return "a zip archive, as torch.save and savez write";
    if (bytes.size() > 262 && bytes.substr(257, 5) == "ustar") return "a tar archive";
    if (bytes.ends_with('.') &&
        (bytes.starts_with("\x80\4\x95") || bytes.starts_with("\x80\5\x95")))
      return "a pickle";
    return nullptr;
  }

  /// Text passes for tokens of one byte only.
  [[nodiscard]] bool looks_like_text() const {
    const std::string_view start = tokens_.substr(0, 4096);
    const auto is_control = [](unsigned char c) {
      return c < ' ' && c != '\n' && c != '\r' && c != '\t';
    };
    return start.find_first_of(" \n") != std::string_view::npos &&
           std::ranges::none_of(start, is_control) &&
           (start.size() >= 256 || start.ends_with('\n') || start.starts_with('{'));
  }

  /// Whether the first values, read as `T`, are all small enough to be token ids.
  template <class T>
  [[nodiscard]] bool looks_like() const {
    const Index count = std::min<Index>(length(tokens_) / Index{sizeof(T)}, 1024);
    T all = 0;
    for (Index i = 0; i < count; ++i) all |= number_in<T>(tokens_, i);
    return count >= 16 && all < (1U << 19U) && (all & 0xfff8U) != 0;
  }

  std::string path_;
  Mapping data_;
  Mapping index_file_;
  std::optional<MegatronIndex> index_;
  std::string_view tokens_;
  TokenType type_{};
  Index eos_;
};

}  // namespace ddpstream::detail
