#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "ddpstream/core/error.hpp"

namespace ddpstream::detail {

/// The non-blank lines of some bytes.
struct Text {
  std::string_view bytes;
  char line_end = '\n';

  /// The text of a whole file, without its byte-order mark.
  static Text of_file(std::string_view bytes, std::string_view name) {
    if (bytes.starts_with("\xef\xbb\xbf")) bytes.remove_prefix(3);
    const std::string_view start = bytes.substr(0, 65'536);
    if (start.contains('\0')) fail({name, ": the file is binary or in UTF-16; save it as UTF-8"});
    const bool only_returns = !start.contains('\n') && start.find('\r') < start.size() - 1;
    return {bytes, only_returns ? '\r' : '\n'};
  }

  /// Calls `visit(line)` for each, with any carriage returns at its end.
  void for_each_line(const auto& visit) const {
    std::string_view line;
    for (std::size_t at = 0; at < bytes.size(); at += line.size() + 1) {
      line = first_line(bytes.substr(at));
      if (line.find_first_not_of(" \t\r") != npos) visit(line);
    }
  }

  /// Refuses a file that has been cut off, as far as its end shows that.
  void require_whole(std::string_view name) const {
    name = name.substr(0, name.find('?'));
    const bool is_json = name.ends_with("json") || name.ends_with(".jsonl");
    const std::string_view end =
        bytes.substr(bytes.size() - std::min<std::size_t>(bytes.size(), 4096));
    if (!end.contains('\0') &&
        !(is_json && is_unterminated(bytes.substr(bytes.rfind(line_end) + 1))))
      return;
    fail({name, ": its last line ends within a record; it is truncated, so copy or make it again"});
  }

  [[nodiscard]] std::string_view first_line(std::string_view text) const {
    return text.substr(0, text.find(line_end));
  }

  static std::string_view without_returns(std::string_view line) {
    return line.substr(0, line.find_last_not_of('\r') + 1);
  }

 private:
  static constexpr std::size_t npos = std::string_view::npos;

  /// Whether a line of JSON ends within a string, a list or an object.
  static bool is_unterminated(std::string_view line) {
    Index depth = 0;
    bool quoted = false;
    for (std::size_t i = 0; i < line.size(); i += line[i] == '\\' ? 2U : 1U) {
      if (line[i] == '"') quoted = !quoted;
      if (!quoted && (line[i] == '{' || line[i] == '[')) ++depth;
      if (!quoted && (line[i] == '}' || line[i] == ']')) --depth;
    }
    return quoted || depth > 0;
  }
};

}  // namespace ddpstream::detail
