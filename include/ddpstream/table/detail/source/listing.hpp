#pragma once

#include <algorithm>
#include <filesystem>
#include <ranges>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ddpstream/table/detail/source/lakehouse.hpp"

// Finding the files of a table, on a disk or in a store.
namespace ddpstream::detail {

/// The files at one location.
struct Listing {
  std::string folder;  ///< The common prefix of the files' names.
  Files files;
  bool is_file = false;

  static Listing at(const std::string& location, Findings& findings) {
    if (location.empty()) fail({"the path of the data is empty; give a file, a folder or a URI"});
    return is_uri(location) ? in_store(location, findings) : on_disk(location, findings);
  }

 private:
  static std::string with_slash(std::string_view folder) {
    return join({folder, folder.empty() || folder.ends_with('/') ? "" : "/"});
  }

  static Listing of_file(SourceFile file) {
    Listing listing{.folder = std::string{folder_of(file.name)}, .files = {}, .is_file = true};
    listing.files.emplace(name_of(file.name), file);
    return listing;
  }

  /// Drops documentation, which is a finding if it has the data's extension, as notice.txt among
  /// .txt does.
  static void drop_sidecars(Files& files, Findings& findings) {
    const auto extension = [](const std::string& path) {
      return std::filesystem::path{path}.extension();
    };
    std::set<std::filesystem::path> extensions;
    for (const std::string& path : files | std::views::keys) {
      if (!is_sidecar(path) && Lakehouse::find_marker(path) == std::string::npos)
        extensions.insert(extension(path));
    }
    std::vector<std::string> doubtful;
    std::erase_if(files, [&](const auto& entry) {
      const auto& [path, file] = entry;
      if (!is_sidecar(path) || Lakehouse::is_marker(path)) return false;
      const bool is_readme = lowered(name_of(path)).starts_with("readme");
      if (!extension(path).empty() && extensions.contains(extension(path)) && !is_readme)
        doubtful.push_back(file.name);
      return true;
    });
    if (doubtful.empty()) return;
    findings.push_back({"notes", join({counted(doubtful.size(), "file is taken for a note",
                                               "files are taken for notes"),
                                       " and not read, such as ", doubtful.front(),
                                       "; if that is data, list it as well as its folder"})});
  }

  static Listing of_folder(const Folder& folder, std::string_view wildcards, Findings& findings) {
    const PathPattern pattern{wildcards};
    const auto wanted = [&](std::string_view path) {
      return !is_hidden(path) && pattern.matches(path);
    };
    Files files = folder.files([&](std::string_view path) {
      return wanted(path.substr(0, Lakehouse::find_marker(path)));
    });
    drop_sidecars(files, findings);
    Lakehouse::keep_live_data(folder, wanted, files, findings);
    if (files.empty() && !wildcards.empty())
      fail({folder.name, wildcards,
            ": no data file matches; check the pattern, in which ** is any number of folders"});
    return {.folder = folder.name, .files = std::move(files)};
  }

  /// A path that exists is taken literally, even if it has wildcard characters.
  static Listing on_disk(const std::string& location, Findings& findings) {
    namespace fs = std::filesystem;
    std::error_code error;
    const std::size_t fixed =
        fs::exists(location, error) ? std::string::npos : literal_prefix_size(location);
    const std::string root = location.substr(0, fixed);
    const fs::path path = fs::canonical(root.empty() ? "." : root, error);
    if (error == std::errc::no_such_file_or_directory)
      fail({root, ": no such file or folder; check the path and the working directory"});
    if (error) fail({root, ": ", error.message()});
    if (!fs::is_directory(path)) return of_file(SourceFile::local(location, path));
    return of_folder({.name = with_slash(root), .path = with_slash(path.native())},
                     std::string_view{location}.substr(root.size()), findings);
  }

  static Listing in_store(const std::string& uri, Findings& findings) {
    const auto [remote, path] = open_remote(uri);
    const std::string location = uri.substr(0, uri.find('?'));
    // A policy that allows `prefix/*` refuses to say whether `prefix` is an object.
    const auto asked = remote->GetFileInfo(path);
    const bool denied = asked.status().message().contains("ACCESS_DENIED");
    const arrow::fs::FileInfo root = denied ? arrow::fs::FileInfo{} : unwrap(asked, location);
    if (root.IsFile() && root.size() > 0)
      return of_file({.name = location,
                      .path = path,
                      .remote = remote,
                      .size = root.size(),
                      .stamp = stamp_of(root)});
    const std::size_t fixed = root.IsDirectory() ? std::string::npos : literal_prefix_size(path);
    if (fixed == std::string::npos && root.type() == arrow::fs::FileType::NotFound) {
      fail({location, ": no such object or prefix; check the URI and the endpoint"});
    }
    const std::string prefix = path.substr(0, fixed);
    std::string folder = location.substr(0, location.find_last_not_of('/') + 1);
    folder.resize(folder.size() - (path.size() - prefix.size()));
    try {
      return of_folder({.name = with_slash(folder), .path = with_slash(prefix), .remote = remote},
                       std::string_view{path}.substr(prefix.size()), findings);
    } catch (const Error& error) {
      if (!denied) throw;
      fail({error.what(), "; and as an object: ", with_http_status(asked.status().message())});
    }
  }
};

/// The files at all locations, deduplicated and sorted by name. Their partitions and the `_file`
/// column come from their paths relative to the deepest common folder.
inline std::vector<SourceFile> list_files(const std::vector<std::string>& locations,
                                          Findings& findings) {
  if (locations.empty())
    fail({"the list of the table's files is empty; check the pattern that made it"});
  std::vector<Listing> listings;
  for (const std::string& location : expand_places(locations))
    listings.push_back(Listing::at(location, findings));
  std::string_view common = listings.front().folder;
  std::vector<SourceFile> files;
  std::vector<SourceFile*> named;
  for (Listing& listing : listings) {
    if (listing.files.empty())
      fail({listing.folder,
            ": the folder has no data files; give the one that holds the Parquet or CSV files"});
    common = folder_of({common.begin(), std::ranges::mismatch(common, listing.folder).in1});
    if (listing.is_file) named.push_back(&listing.files.begin()->second);
  }
  Lakehouse::check_named(named, findings);
  for (Listing& listing : listings) {
    for (auto& [path, file] : listing.files) files.push_back(std::move(file));
  }
  std::ranges::sort(files, {}, &SourceFile::name);
  std::set<std::string> seen;
  std::erase_if(files, [&](const SourceFile& file) { return !seen.insert(file.path).second; });

  for (SourceFile& file : files) {
    const std::string& path = file.relative = file.name.substr(common.size());
    file.partitions = parse_partitions(path);
    std::erase_if(file.stated, [&](const Partition& one) {
      return std::ranges::contains(file.partitions, one);
    });
    if (file.partition(file_column) == nullptr)
      file.stated.push_back({std::string{file_column}, path});
  }
  return files;
}

}  // namespace ddpstream::detail
