#pragma once

#include <algorithm>
#include <array>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <fnmatch.h>

#include "ddpstream/core/detail/base/ascii.hpp"
#include "ddpstream/core/detail/base/interrupt.hpp"
#include "ddpstream/core/detail/base/linkage.hpp"
#include "ddpstream/core/detail/base/parse.hpp"
#include "ddpstream/core/error.hpp"

// Path helpers, glob patterns and directory listing. Paths are relative, and folders end in `/`.
namespace ddpstream::detail {

/// Keeps empty parts.
inline std::vector<std::string> split_string(std::string_view text, char separator) {
  std::vector<std::string> parts;
  for (std::size_t start = 0; start <= text.size(); start += parts.back().size() + 1)
    parts.emplace_back(text.substr(start, text.find(separator, start) - start));
  return parts;
}

DDPSTREAM_LAZY
std::vector<std::string> parts_of(std::string_view path) {
  std::vector<std::string> parts = split_string(path, '/');
  std::erase(parts, "");
  return parts;
}

/// The path up to and including its last slash.
inline std::string_view folder_of(std::string_view path) {
  return path.substr(0, path.rfind('/') + 1);
}

inline std::string_view name_of(std::string_view path) { return path.substr(path.rfind('/') + 1); }

/// The length of the folder prefix before the first wildcard, or `npos` if there is no wildcard.
inline std::size_t literal_prefix_size(std::string_view location) {
  const std::size_t wildcard = location.find_first_of("*?[");
  return wildcard == std::string_view::npos ? wildcard
                                            : folder_of(location.substr(0, wildcard)).size();
}

/// Expands rising ranges such as `{0000..1023}`, and `{a,b}`. Other braces stay as they are.
DDPSTREAM_LAZY
std::vector<std::string> expand_braces(std::string_view pattern) {
  constexpr Index most = 1 << 22;
  std::vector<std::string> paths{""};
  const auto require_few = [&, whole = pattern](Index count) {
    if (count > most / length(paths))
      fail({whole, ": the pattern names more than ", most,
            " files; give a folder or a wildcard instead"});
  };
  for (std::size_t close = 0; (close = pattern.find('}')) != std::string_view::npos;
       pattern.remove_prefix(close + 1)) {
    std::size_t open = pattern.rfind('{', close);
    const std::string_view inner = open < close ? pattern.substr(open + 1, close - open - 1) : "";
    const std::size_t dots = std::min(inner.find(".."), inner.size());
    const auto first = parse_number<std::uint32_t>(inner.substr(0, dots));
    const auto last = parse_number<std::uint32_t>(inner.substr(std::min(dots + 2, inner.size())));
    std::vector<std::string> choices;
    if (first && last && *first <= *last) {
      require_few(Index{*last} - *first + 1);
      const bool is_padded = dots > 1 && inner.starts_with('0');
      const std::size_t width = is_padded ? std::max(dots, inner.size() - dots - 2) : 0;
      for (Index i = *first; i <= Index{*last}; ++i) {
        std::string& digits = choices.emplace_back(std::to_string(i));
        digits.insert(0, width - std::min(width, digits.size()), '0');
      }
    } else if (inner.contains(',')) {
      choices = split_string(inner, ',');
      require_few(length(choices));
    } else {
      open = close + 1;
      choices = {""};
    }
    for (const std::string& start : std::exchange(paths, {})) {
      for (const std::string& choice : choices)
        paths.push_back(join({start, pattern.substr(0, open), choice}));
    }
  }
  for (std::string& path : paths) path += pattern;
  return paths;
}

/// Expands the braces in each place, unless `file_of(place)` exists as it is written.
template <class FileOf = std::identity>
std::vector<std::string> expand_places(const std::vector<std::string>& given,
                                       const FileOf& file_of = {}) {
  std::vector<std::string> places;
  for (const std::string& place : given) {
    std::error_code missing;
    const bool is_literal = std::filesystem::exists(file_of(place), missing);
    for (std::string& path : is_literal ? std::vector{place} : expand_braces(place))
      places.push_back(std::move(path));
  }
  return places;
}

/// Whether a path is a writer's marker or temporary file, such as `_SUCCESS`. `_day=1/` is not.
DDPSTREAM_LAZY
bool is_hidden(std::string_view path) {
  const std::string_view name = name_of(path);
  if (name.starts_with('.') || name.starts_with('_') || name.ends_with("_$folder$")) return true;
  return std::ranges::any_of(parts_of(folder_of(path)), [](const std::string& folder) {
    return folder.starts_with('.') || (folder.starts_with('_') && !folder.contains('='));
  });
}

/// Whether a file looks like documentation, code or a checksum that is kept beside the data.
DDPSTREAM_LAZY
bool is_sidecar(std::string_view path) {
  constexpr std::array<std::string_view, 11> stems{"readme",   "license",   "licence",   "copying",
                                                   "notice",   "changelog", "citation",  "manifest",
                                                   "makefile", "md5sums",   "sha256sums"};
  constexpr std::array<std::string_view, 24> extensions{
      ".md",    ".rst",  ".pdf", ".html", ".docx", ".png", ".jpg",    ".svg",
      ".json",  ".yaml", ".yml", ".toml", ".xml",  ".ini", ".cff",    ".py",
      ".ipynb", ".r",    ".sh",  ".sql",  ".crc",  ".md5", ".sha256", "thumbs.db"};
  const std::string name = lowered(name_of(path));
  const std::string_view stem =
      std::string_view{name}.substr(0, name.size() - (name.ends_with(".txt") ? 4 : 0));
  return std::ranges::any_of(stems, [&](auto known) { return stem == known; }) ||
         std::ranges::any_of(extensions, [&](auto extension) { return name.ends_with(extension); });
}

/// A shell glob in which `**` matches any number of folders. A pattern that matches a folder
/// matches everything below it, so the empty pattern matches every path.
class PathPattern {
 public:
  DDPSTREAM_LAZY
  explicit PathPattern(std::string_view pattern) : parts_{parts_of(pattern)} {}

  /// For a folder, returns whether anything below it could match.
  DDPSTREAM_LAZY
  [[nodiscard]] bool matches(std::string_view path) const {
    std::vector<bool> reached(parts_.size() + 1);  // [i]: whether the first i parts can match.
    reached[0] = true;
    skip_stars(reached);
    for (const std::string& part : parts_of(path)) {
      if (reached.back()) return true;
      for (std::size_t i = parts_.size(); i-- > 0;) {
        if (!reached[i] || parts_[i] == "**") continue;
        reached[i] = false;
        if (fnmatch(parts_[i].c_str(), part.c_str(), 0) == 0) reached[i + 1] = true;
      }
      skip_stars(reached);
    }
    const bool is_folder = path.empty() || path.ends_with('/');
    return is_folder ? std::find(reached.begin(), reached.end(), true) != reached.end()
                     : reached.back();
  }

 private:
  void skip_stars(std::vector<bool>& reached) const {
    for (std::size_t i = 0; i < parts_.size(); ++i) {
      if (reached[i] && parts_[i] == "**") reached[i + 1] = true;
    }
  }

  std::vector<std::string> parts_;
};

/// Lists the `wanted` files below a local folder, as unsorted relative paths. `wanted` also filters
/// subfolders, which end in a slash, as `folder` must. `name` is used in messages.
DDPSTREAM_LAZY
std::vector<std::string> files_below(const std::string& folder, std::string_view name,
                                     const std::function<bool(std::string_view)>& wanted) {
  namespace fs = std::filesystem;
  std::vector<std::string> files;
  try {
    for (fs::recursive_directory_iterator
             entry{folder, fs::directory_options::follow_directory_symlink},
         end;
         entry != end; ++entry) {
      check_interrupt();
      std::error_code broken_link;
      const bool is_folder = entry->is_directory(broken_link);
      const std::string relative = entry->path().native().substr(folder.size());
      if (!wanted(is_folder ? relative + "/" : relative)) {
        entry.disable_recursion_pending();
      } else if (!is_folder) {
        files.push_back(relative);
      }
    }
  } catch (const fs::filesystem_error& error) {
    fail({name, ": the folder cannot be listed (", error.what(), ")"});
  }
  return files;
}

}  // namespace ddpstream::detail
