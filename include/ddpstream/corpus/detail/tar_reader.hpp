#pragma once

#include <algorithm>
#include <bit>
#include <numeric>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "ddpstream/core/detail/base/parse.hpp"
#include "ddpstream/core/error.hpp"

namespace ddpstream::detail {

/// Reads the files of a tar archive in the v7, ustar, GNU or pax form. The bytes may begin at any
/// member. Archives that were joined with `cat` are read to the end.
class TarReader {
 public:
  struct Member {
    std::string_view name;  ///< Valid until the next call.
    std::string_view data;
    Index start;  ///< Of its first header.
  };

  /// `archive` is a name for messages. Only in a whole file can the padding be checked.
  TarReader(std::string_view bytes, std::string_view archive, bool is_whole_file)
      : bytes_{bytes}, archive_{archive}, is_whole_file_{is_whole_file} {}

  /// Whether the latest header was the marker that ends an archive.
  [[nodiscard]] bool has_ended() const { return has_ended_; }

  std::optional<Member> next() {
    for (Overrides given{.start = at_}; at_ < bytes_.size();) {
      has_ended_ = skip_end_marker();
      if (has_ended_) {
        given = {.start = at_};
        continue;
      }
      if (at_ == 0 && bytes_.size() < record && !bytes_.contains('\0')) fail_damaged();
      const std::string_view header = take(record);
      require_checksum(header);
      const char type = header[156];
      const bool is_extension = std::string_view{"xXgLK"}.contains(type);
      const std::size_t size =
          given.size && !is_extension ? *given.size : number(header.substr(124, 12));
      const std::string_view data = take(type == '5' ? 0 : size);
      take((record - (data.size() % record)) % record);
      if (type == 'L') given.name = text(data);
      if (type == 'x' || type == 'X') read_pax(data, given);
      if (is_extension) continue;

      const std::string_view name = given.name.empty() ? name_in(header) : given.name;
      if (type == '1' || type == '2' || type == 'S' || type == 'M' || given.is_sparse) {
        fail({archive_, ": the member ", name, " is a link, a sparse file or part of a volume; ",
              "write the archive with tar --dereference --hard-dereference, and without --sparse"});
      }
      if ((type == '0' || type == '\0' || type == '7') && !name.ends_with('/'))
        return Member{name, data, static_cast<Index>(given.start)};
      given = {.start = at_};
    }
    return std::nullopt;
  }

 private:
  static constexpr std::size_t record = 512;

  /// What the extension headers say about the next member.
  struct Overrides {
    std::size_t start = 0;
    std::string_view name{};
    std::optional<std::size_t> size{};
    bool is_sparse = false;
  };

  static std::string_view text(std::string_view field) { return field.substr(0, field.find('\0')); }

  std::string_view take(std::size_t size) {
    if (size > bytes_.size() - at_)
      fail({archive_, ": the file ends within a tar member; it is truncated, so copy it again"});
    at_ += size;
    return bytes_.substr(at_ - size, size);
  }

  /// An archive ends with two records of zeros, and is padded to 10 KiB or a power of two. Any
  /// other run of zeros is a hole, as an unfinished download leaves.
  bool skip_end_marker() {
    const std::size_t other = std::min(bytes_.find_first_not_of('\0', at_), bytes_.size());
    const std::size_t zeros = (other - at_) / record * record;
    if (zeros == 0) return false;
    at_ += zeros;
    if (!is_whole_file_) return true;
    const std::size_t size = at_ - std::exchange(archive_start_, at_);
    const auto is_padded_to = [&](std::size_t unit) {
      return zeros < unit + (2 * record) && size % unit == 0;
    };
    if (zeros <= 2 * record || is_padded_to(20 * record)) return true;
    if (at_ == bytes_.size() && is_padded_to(std::bit_ceil(zeros - (2 * record) + 1))) return true;
    fail({archive_, ": ", zeros, " bytes of zeros end at byte ", at_,
          "; it is truncated or damaged, so copy it again"});
  }

  [[noreturn]] void fail_damaged() const {
    if (at_ <= record)
      fail({archive_, ": not a tar archive; choose the files with a pattern such as *.tar"});
    fail({archive_, ": the tar header before byte ", at_,
          " is damaged; copy or make the file again"});
  }

  /// Octal digits, or for a large number big-endian bytes after 0x80.
  [[nodiscard]] std::size_t number(std::string_view field) const {
    std::size_t value = 0;
    if (field.starts_with('\x80')) {
      for (const char byte : field.substr(1)) {
        if (value >> 54U != 0) fail_damaged();
        value = (value << 8U) | static_cast<unsigned char>(byte);
      }
      return value;
    }
    field.remove_prefix(std::min(field.find_first_not_of(' '), field.size()));
    for (const char digit : field) {
      if (digit == '\0' || digit == ' ') break;
      if (digit < '0' || digit > '7') fail_damaged();
      value = (value * 8) + static_cast<std::size_t>(digit - '0');
    }
    return value;
  }

  /// The sum of the header's bytes, in which those of the checksum count as spaces.
  void require_checksum(std::string_view header) const {
    const auto sum = [](std::string_view bytes) {
      return std::accumulate(bytes.begin(), bytes.end(), 0U,
                             [](unsigned total, unsigned char byte) { return total + byte; });
    };
    const std::string_view stored = header.substr(148, 8);
    if (number(stored) != sum(header) - sum(stored) + (8 * ' ')) fail_damaged();
  }

  std::string_view name_in(std::string_view header) {
    const bool is_ustar = text(header.substr(257, 6)) == "ustar";  // GNU's has a space after it.
    const std::string_view prefix = is_ustar ? text(header.substr(345, 155)) : "";
    if (prefix.empty()) return text(header.substr(0, 100));
    return joined_name_ = join({prefix, "/", text(header.substr(0, 100))});
  }

  /// Each entry is "LENGTH KEY=VALUE\n", where the length counts all of that.
  void read_pax(std::string_view data, Overrides& given) const {
    while (!data.empty() && data[0] != '\0') {
      const std::size_t space = data.find(' ');
      const std::size_t size = parse_number<std::size_t>(data.substr(0, space)).value_or(0);
      if (size > data.size() || space >= size || size - space < 2) fail_damaged();
      const std::string_view entry = data.substr(space + 1, size - space - 2);
      if (entry.starts_with("path=")) given.name = entry.substr(5);
      if (entry.starts_with("size=")) {
        given.size = parse_number<std::size_t>(entry.substr(5));
        if (!given.size) fail_damaged();
      }
      given.is_sparse |= entry.starts_with("GNU.sparse.");
      data.remove_prefix(size);
    }
  }

  std::string_view bytes_;
  std::string_view archive_;
  bool is_whole_file_;
  std::size_t at_ = 0;
  std::size_t archive_start_ = 0;
  bool has_ended_ = false;
  std::string joined_name_;
};

}  // namespace ddpstream::detail
