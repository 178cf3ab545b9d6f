#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "ddpstream/core/detail/base/parallel.hpp"
#include "ddpstream/table/detail/base/key_list.hpp"
#include "ddpstream/table/detail/source/csv_files.hpp"
#include "ddpstream/table/detail/source/listing.hpp"

namespace ddpstream::detail {

/// The non-empty files of a table that may match its filter, and the table's cache.
///
/// A prepared table has a manifest of the footers, so that a rank only has to list the files.
class TableFiles {  // NOLINT(*-special-member-functions): its mutex holds it in place
 public:
  TableFiles(const TableSpec& spec, const std::function<bool(const SourceFile&)>& may_match,
             Findings& findings)
      : spec_{&spec},
        cache_{options().cache, options().cache_limit
                                    ? std::optional{options().cache_limit->count()}
                                    : std::nullopt},
        prepared_{options().prepared, CacheFolder::unlimited},
        schemas_{spec} {
    std::vector<SourceFile> listed =
        spec.files ? *spec.files : list_files(spec.locations, findings);
    refuse_own_files(listed);
    keep_snapshot(listed);
    if (spec.drops_repeats()) std::ranges::stable_sort(listed, {}, &SourceFile::added);
    for (SourceFile& file : listed) {
      const bool is_csv = spec.format == FileFormat::by_name ? has_csv_name(file.name)
                                                             : spec.format == FileFormat::csv;
      if (may_match(file)) files_.emplace_back(listing_.emplace_back(std::move(file)), is_csv);
    }
    passed_over_ = length(listed) - length(files_);
    if (files_.empty())
      fail({spec.location(), ": no folder matches the filter ", quote(options().where),
            "; compare it with the folders' names"});

    if (is_prepared()) {
      load_manifest();
    } else {
      read_footers();
    }
    require_as_in_snapshot();
    for (std::size_t i = 0; i < files_.size(); ++i) {
      const std::uint64_t expected = std::exchange(listing_[i].expected, files_[i].edition());
      if (expected != 0 && expected != files_[i].edition()) listing_[i].fail_changed();
    }
    std::erase_if(files_, [](const DataFile& file) { return file.is_empty(); });
    if (files_.empty())
      fail({spec.location(), ": the table has no rows; check the job that wrote it"});
  }

  [[nodiscard]] const std::vector<DataFile>& all() const { return files_; }
  [[nodiscard]] const std::vector<SourceFile>& listing() const { return listing_; }
  [[nodiscard]] Index passed_over() const { return passed_over_; }
  [[nodiscard]] Index beyond_snapshot() const { return beyond_snapshot_; }
  [[nodiscard]] bool is_prepared() const { return !options().prepared.empty(); }

  /// Must be called before any file is read. Later calls do nothing.
  void read_footers() const {
    if (has_footers_) return;
    const std::scoped_lock lock{mutex_};
    if (has_footers_) return;
    std::vector<SourceFile> csv;
    for (const DataFile& file : files_) {
      if (file.is_csv()) csv.push_back(file.source());
    }
    CsvFiles converter{*spec_, std::move(csv), cache_};
    parallel_for(join({"opening ", files_.size(), " files"}), files_.size(), threads(),
                 [&](std::size_t i) {
                   files_[i].read_footer(
                       schemas_, [&](const SourceFile& file) { return converter.convert(file); });
                 });
    if (converter.uses_the_cache()) cache_.trim();
    has_footers_ = true;
  }

  /// The cache entry for data derived from rows with this `fingerprint`. Files with equal footers
  /// can differ, so the key includes their paths and times, or their bytes for a prepared table.
  [[nodiscard]] Cache entry(std::uint64_t fingerprint) const {
    if (is_prepared()) return prepared_entry(hash_words(fingerprint, content_));
    std::uint64_t subject = spec_->hash();
    for (const std::string& place : spec_->locations) {
      subject = hash_step(
          subject,
          hash_bytes(is_uri(place) ? place
                                   : weakly_canonical(std::filesystem::absolute(place)).native()));
    }
    return {cache_, subject, hash_step(versions(), fingerprint)};
  }

 private:
  [[nodiscard]] const TableOptions& options() const { return spec_->options; }

  [[nodiscard]] Index threads() const {
    return std::ranges::all_of(files_, &DataFile::is_remote) ? max_requests : spec_->threads();
  }

  [[nodiscard]] std::uint64_t versions() const {
    std::uint64_t state = 0;
    for (const DataFile& file : files_) state = hash_words(state, file.source().version());
    return state;
  }

  [[nodiscard]] Cache prepared_entry(std::uint64_t name) const {
    if (is_uri(options().prepared)) return {cache_, name, 0, options().prepared};
    return {prepared_, name, 0};
  }

  void load_manifest() {
    std::vector<DataFile::Identity> identities;
    std::vector<Index> row_counts;
    KeyList schemas;
    const auto make = [&] {
      // S3 lists times in whole seconds. Wait one, so that any later overwrite has a newer time.
      if (std::ranges::any_of(files_,
                              [](const DataFile& file) { return file.source().remote != nullptr; }))
        std::this_thread::sleep_for(std::chrono::seconds{1});
      read_footers();
      std::vector<std::uint64_t> sums(files_.size());
      parallel_for("computing the checksums of the files", files_.size(), spec_->threads(),
                   [&](std::size_t i) { sums[i] = files_[i].content(); });
      content_ = checksum(as_bytes(std::span{sums}));
      for (const DataFile& file : files_) {
        identities.push_back(file.identity());
        row_counts.append_range(file.row_groups());
      }
      for (const Schema& schema : schemas_.all()) schemas.push_back(schema.to_bytes());
    };
    prepared_entry(hash_words(spec_->hash_as(FileFormat::by_name), versions(), 0))
        .once("manifest", make, content_, identities, row_counts, schemas.bytes, schemas.starts);
    if (has_footers_) return;

    std::vector<const Schema*> known;
    for (std::size_t i = 0; i < schemas.size(); ++i) {
      arrow::io::BufferReader bytes{std::make_shared<arrow::Buffer>(schemas[i])};
      const auto footer = read_footer(bytes).metadata;
      known.push_back(&schemas_.add(*footer, PandasIndex::of(*footer)));
    }
    std::span<const Index> rest{row_counts};
    for (std::size_t i = 0; i < files_.size(); ++i) {
      const DataFile::Identity& identity = identities.at(i);
      files_[i].restore(identity, *known.at(identity.schema), rest.first(identity.row_groups));
      rest = rest.subspan(identity.row_groups);
    }
  }

  /// Reports our own files among the data. The usual advice, to remove them, would destroy a run.
  void refuse_own_files(const std::vector<SourceFile>& files) const {
    const auto refuse_within = [&](const std::string& folder, const char* what) {
      if (folder.empty()) return;
      std::error_code ignored;
      const std::filesystem::path whole =
          is_uri(folder) ? std::filesystem::path{open_remote(folder).path}
                         : weakly_canonical(std::filesystem::absolute(folder), ignored);
      const std::string start = whole / "";
      for (const SourceFile& file : files) {
        if (!file.path.starts_with(start) || !is_digit(file.path[start.size()])) continue;
        fail({file.name, ": this belongs to ", what, ", which lies within the data; give ", what,
              " a folder elsewhere, and move it there"});
      }
    };
    refuse_within(options().cache, "the cache");
    refuse_within(options().prepared, "the prepared table");
    for (const SourceFile& file : files) {
      const std::string_view name = name_of(file.name);
      if (name.ends_with(".pt") || name == "metrics.jsonl" ||
          name.starts_with("events.out.tfevents")) {
        fail({file.name,
              ": this belongs to a training run, whose output folder lies within the data; move "
              "that folder elsewhere"});
      }
    }
  }

  void keep_snapshot(std::vector<SourceFile>& listed) {
    if (!spec_->snapshot) return;
    auto missing = spec_->snapshot->files;
    if (listed.size() == 1 && missing.size() == 1)
      listed[0].relative = missing.begin()->first;  // Renamed
    beyond_snapshot_ = static_cast<Index>(std::erase_if(
        listed, [&](const SourceFile& file) { return missing.erase(file.relative) == 0; }));
    if (missing.empty()) return;
    fail({spec_->location(), ": ", counted(missing.size(), "file has", "files have"),
          " left the table since its snapshot, such as ", missing.begin()->first,
          "; restore that and give the same locations, or start a new run"});
  }

  void require_as_in_snapshot() const {
    for (const DataFile& file : files_) {
      if (!spec_->snapshot ||
          spec_->snapshot->files.at(file.source().relative) == file.fingerprint())
        continue;
      fail({file.name(), ": ",
            file.is_csv() ? "the cells that the table reads differ from those in"
                          : "the file has changed since",
            " the table's snapshot; restore it, or start a new run"});
    }
  }

  const TableSpec* spec_;
  mutable CacheFolder cache_;
  mutable CacheFolder prepared_;
  mutable Schemas schemas_;
  std::vector<SourceFile> listing_;
  mutable std::vector<DataFile> files_;
  mutable std::mutex mutex_;
  mutable std::atomic<bool> has_footers_ = false;
  std::uint64_t content_ = 0;
  Index passed_over_ = 0;
  Index beyond_snapshot_ = 0;
};

}  // namespace ddpstream::detail
