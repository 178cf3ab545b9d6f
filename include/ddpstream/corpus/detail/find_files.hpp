#pragma once

#include <algorithm>
#include <array>
#include <filesystem>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include "ddpstream/core/detail/base/linkage.hpp"
#include "ddpstream/core/detail/base/parallel.hpp"
#include "ddpstream/io/paths.hpp"
#include "ddpstream/io/storage.hpp"

namespace ddpstream::detail {

/// Chooses among the files below `root` by a pattern, which is empty for a whole folder. The result
/// is sorted bytewise. `list(wanted)` gives the `ListedFile`s whose relative paths are wanted.
///
/// The rules differ from a table's, as a corpus may consist of files such as `__init__.py` or
/// `notes.md`. A name that the pattern matches with more than a bare `*` is never hidden, and
/// documentation mixed with data in a folder is an error where a table would skip it.
std::vector<ListedFile> choose_files(const std::string& root, std::string_view wildcards,
                                     const auto& list) {
  const PathPattern pattern{wildcards};
  const std::string last{name_of(wildcards)};
  auto files = list([&](std::string_view path) {
    const bool is_named =
        last != "*" && last != "**" &&
        fnmatch(last.c_str(), std::string{name_of(path)}.c_str(), FNM_PERIOD) == 0;
    return pattern.matches(path) && !is_hidden(is_named ? folder_of(path) : path);
  });
  std::ranges::sort(files, {}, &ListedFile::path);
  const auto sidecar = std::ranges::find_if(files, [&](const ListedFile& file) {
    const std::string_view above = folder_of(file.path).substr(0, folder_of(file.path).size() - 1);
    return is_sidecar(file.path) &&
           (wildcards.empty() || (!above.empty() && pattern.matches(above)));
  });
  if (sidecar != files.end() && !std::ranges::all_of(files, is_sidecar<>, &ListedFile::path)) {
    const auto data = std::ranges::find_if_not(files, is_sidecar<>, &ListedFile::path);
    fail({root, sidecar->path,
          ": this may be a note beside the data; choose the files with a pattern, ", "such as ",
          root, "**/*", std::filesystem::path{data->path}.extension().native()});
  }
  if (files.empty())
    fail({root, wildcards, ": there is no such file; check the path and the working directory"});
  return files;
}

/// The files that a local path, folder or pattern names.
DDPSTREAM_LAZY
std::vector<ListedFile> local_matches(const std::string& place) {
  namespace fs = std::filesystem;
  const bool is_folder = fs::is_directory(place);
  if (!is_folder && fs::exists(place)) return {listed_file(place)};
  const std::size_t fixed = is_folder ? place.size() : literal_prefix_size(place);
  const std::string root = fs::path{place.substr(0, fixed)} / "";
  const std::string folder = root.empty() ? "./" : root;
  if (fixed == std::string::npos || !fs::is_directory(folder))
    fail({place, ": there is no such file; check the path and the working directory"});
  std::vector<ListedFile> files = choose_files(root, place.substr(fixed), [&](const auto& wanted) {
    std::vector<ListedFile> found;
    for (std::string& path : files_below(folder, folder, wanted))
      found.push_back({std::move(path)});
    return found;
  });
  for (ListedFile& file : files) file = listed_file(root + file.path);
  return files;
}

/// The same for a URI, whose query stays at the end of each file's.
DDPSTREAM_LAZY
std::vector<ListedFile> remote_matches(const std::string& uri) {
  const RemoteStorage& storage = storage_of(uri);
  const std::string place = uri.substr(0, uri.find('?'));
  const std::size_t fixed = std::min(literal_prefix_size(place), place.size());
  if (fixed == place.size() && !place.ends_with('/')) {
    if (auto file = storage.status(uri)) return {std::move(*file)};
  }
  const std::string root = place.substr(0, fixed) + uri.substr(place.size());
  std::vector<ListedFile> found = storage.list(root);
  if (found.empty())
    fail({place, ": there is no such file; check the path and the working directory"});
  std::vector<ListedFile> files = choose_files(
      std::filesystem::path{place.substr(0, fixed)} / "", place.substr(fixed),
      [&](const auto& wanted) {
        std::erase_if(found, [&](const ListedFile& file) { return !wanted(file.path); });
        return std::move(found);
      });
  for (ListedFile& file : files) file.path = path_in(root, file.path);
  return files;
}

/// Each file once, in the order of `places`. `data_of` maps a local path to its data file.
template <class DataOf = std::identity>
std::vector<ListedFile> find_files(const std::vector<std::string>& given,
                                   const DataOf& data_of = {}) {
  if (given.empty()) fail({"the list of files is empty; check the pattern that made it"});
  const std::vector<std::string> places = expand_places(given, data_of);
  std::vector<std::vector<ListedFile>> matches(places.size());
  parallel_for(places.size(), is_uri(places[0]) ? max_requests : 1, [&](std::size_t i) {
    matches[i] = is_uri(places[i]) ? remote_matches(places[i]) : local_matches(data_of(places[i]));
  });
  std::vector<ListedFile> files;
  std::set<std::string> seen;
  const auto add_file = [&](ListedFile& file) {
    if (data_of(file.path) != file.path) file = listed_file(data_of(file.path));
    const auto has_ending = [&](std::string_view ending) { return file.path.ends_with(ending); };
    if (file.size == 0 &&
        std::ranges::any_of(std::array{".gz", ".zst", ".bz2", ".lz4"}, has_ending))
      fail({file.path, ": the compressed file has no bytes; it is truncated, so copy it again"});
    if (seen.insert(is_uri(file.path) ? file.path
                                      : std::filesystem::weakly_canonical(file.path).native())
            .second)
      files.push_back(std::move(file));
  };
  for (std::vector<ListedFile>& matched : matches) std::ranges::for_each(matched, add_file);
  return files;
}

}  // namespace ddpstream::detail
