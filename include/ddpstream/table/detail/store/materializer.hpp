#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "ddpstream/io/shared_build.hpp"
#include "ddpstream/table/detail/source/footer.hpp"
#include "ddpstream/table/detail/source/listing.hpp"
#include "ddpstream/table/detail/source/part_writer.hpp"
#include "ddpstream/table/detail/spec/materialize_job.hpp"

namespace ddpstream::detail {

/// Fills the folder of a Materialize. Each part holds what became of one range of the source, and
/// `_source` says which source that is. One object serves one thread.
class Materializer {  // NOLINT(*-special-member-functions): its build points to its cache
 public:
  explicit Materializer(MaterializeJob job)
      : job_{std::move(job)},
        cache_{job_.settings.options.cache, std::nullopt},
        size_{source_size()},
        part_size_{std::clamp<Index>(size_ / 64, has(job_.marks, Marks::expands) ? 1 : 256, 4096)},
        build_{claimed_folder(), part_names(), cache_} {}

  static bool is_part(std::string_view name) {
    return name.starts_with("part-") && name.ends_with(".parquet");
  }

  [[nodiscard]] Index missing() const { return length(build_.missing()); }

  /// Builds one part. Returns false if others are building all that are missing.
  bool build_next() {
    return build_.build_next(std::bind_front(&Materializer::write_or_undo, this));
  }

  /// Returns once all parts are there. First `with_workers(report)` lets any other builders of this
  /// process work. One thread at a time may call `report()`, to update the progress on a terminal.
  void finish(const auto& with_workers) {
    ProgressMeter meter{"materialising into " + folder(), parts()};
    with_workers([&] { build_.report(meter); });
    build_.finish(std::bind_front(&Materializer::write_or_undo, this), meter);
    verify();
  }

  /// Makes the first samples of a few parts again, among those that have appeared since the last
  /// call.
  void verify() {
    std::vector<Index> fresh;
    for (Index part = 0; part < parts() && !job_.settings.version; ++part) {
      if (!build_.missing().contains(part) && trusted_.insert(part).second) fresh.push_back(part);
    }
    if (fresh.empty()) return;
    for (const Index part : std::set{fresh.front(), fresh[fresh.size() / 2], fresh.back()}) {
      if (footer_entry(part, check_entry) == recomputed_check(part)) continue;
      fail({folder(),
            ": Materialize has stored other samples here than its stages give now. If you have ",
            "changed them, choose another folder or delete this one. If they are not "
            "deterministic, or ",
            "round differently on this machine, give Materialize a version"});
    }
  }

  /// The samples that a Map has left out of a complete folder.
  [[nodiscard]] Index skipped() const {
    Index sum = 0;
    for (Index part = 0; part < parts(); ++part)
      sum += parse_number<Index>(footer_entry(part, skipped_entry)).value_or(0);
    return sum;
  }

 private:
  static constexpr Index checked_samples = 8;
  static constexpr const char* check_entry = "ddpstream-check";
  static constexpr const char* skipped_entry = "ddpstream-skipped";

  /// A pass over a range of the source.
  struct Pass {  // NOLINT(*-special-member-functions): the stream points to its members
    Pass(const MaterializeJob& job, ScanPart range, const Shared<SkipCounts>& skips) : part{range} {
      counters.skips = skips;
      next = job.open({.internal = {.plan = {}, .counters = &counters, .scan_part = &part}});
    }

    ScanPart part;
    EpochCounters counters;
    MaterializeJob::Next next;
  };

  [[nodiscard]] const std::string& folder() const { return job_.settings.folder; }
  [[nodiscard]] Index parts() const { return std::max<Index>(1, pieces_in(size_, part_size_)); }
  [[nodiscard]] Index source_size() const { return Pass{job_, {}, skips_}.part.size; }

  [[nodiscard]] ScanPart range_of(Index part) const {
    return {part * part_size_, std::min((part + 1) * part_size_, size_)};
  }

  /// They sort in their order.
  [[nodiscard]] std::string name_of(Index part) const {
    const std::string digits = std::to_string(part);
    const std::size_t width = std::max<std::size_t>(5, std::to_string(parts()).size());
    return join({"part-", std::string(width - digits.size(), '0'), digits, ".parquet"});
  }

  [[nodiscard]] std::vector<std::string> part_names() const {
    std::vector<std::string> names;
    while (length(names) < parts()) names.push_back(name_of(length(names)));
    return names;
  }

  /// Refuses a folder that has anything but the samples of this source.
  [[nodiscard]] const std::string& claimed_folder() const {
    if (folder().empty())
      fail({"the folder of Materialize is an empty text; give a path or a URI"});
    const Description& source = job_.source;
    const std::string own =
        join({"ddpstream-materialized-1\n", size_, " elements in parts of ", part_size_, "\n",
              source.data_text(), "\n", source.stages_text(), "\n", listed(source.details, " | "),
              "\nversion ", job_.settings.version.value_or("none"), "\n"});
    const std::filesystem::path note = path_in(folder(), "_source");
    // Another rank writes the note before any part, so it is asked for again after the listing.
    if (!size_of_file(note)) {
      if (names_in(folder()).empty()) write_atomically(note, own);
      if (!size_of_file(note))
        fail({folder(), ": the folder has other files; give Materialize one of its own"});
    }
    if (const std::string found = read_file(note); found != own) {
      fail({folder(),
            ": Materialize has stored another source or version here; choose another folder, or ",
            "delete this one. It has\n", found, "and this pipeline is\n", own});
    }
    return folder();
  }

  /// Adds the first samples of a pass, and returns their hash.
  static std::string add_checked(const Pass& pass, SampleColumn& samples, const auto& end_sample) {
    while (samples.size() < checked_samples) {
      const std::optional<Index> size = pass.next(samples);
      if (!size) break;
      end_sample(*size);
    }
    return std::to_string(samples.hash());
  }

  /// If the job stops, the failures that it has skipped may have had the same cause, such as an
  /// outage. Their parts go while this one is still claimed, so that no rank has seen them all.
  void write_or_undo(Index part, const Descriptor& file) {
    try {
      write(part, file);
    } catch (const Error&) {
      for (const Index other : std::exchange(with_skips_, {}))
        remove_file(path_in(folder(), name_of(other)));
      throw;
    }
  }

  void write(Index part, const Descriptor& file) {
    const Index failures = skips_->failures;
    const Pass pass{job_, range_of(part), skips_};
    PartWriter writer{file, path_in(folder(), name_of(part))};
    const std::string check =
        add_checked(pass, writer.samples(), std::bind_front(&PartWriter::end_sample, &writer));
    for (bool more = writer.samples().size() == checked_samples; more; check_interrupt()) {
      writer.flush_if_large();
      const std::optional<Index> size = pass.next(writer.samples());
      more = size.has_value();
      if (size) writer.end_sample(*size);
    }
    writer.close(
        {{check_entry, check}, {skipped_entry, std::to_string(skips_->failures - failures)}});
    trusted_.insert(part);
    if (skips_->failures > failures) with_skips_.push_back(part);
  }

  [[nodiscard]] std::string recomputed_check(Index part) const {
    SampleColumn samples;
    return add_checked(Pass{job_, range_of(part), share<SkipCounts>()}, samples,
                       [](Index /*size*/) {});
  }

  [[nodiscard]] std::string footer_entry(Index part, const char* name) const {
    Findings none;
    const SourceFile file =
        Listing::at(path_in(folder(), name_of(part)), none).files.begin()->second;
    try {
      const auto entries = read_footer(*file.open()).metadata->key_value_metadata();
      return entries ? entries->Get(name).ValueOr("") : "";
    } catch (const parquet::ParquetException& error) {
      fail({file.name, ": it cannot be read as Parquet (", error.what(),
            "); delete it, and it is made again"});
    }
  }

  MaterializeJob job_;
  CacheFolder cache_;
  Shared<SkipCounts> skips_ = share<SkipCounts>();
  Index size_;
  Index part_size_;
  SharedBuild build_;
  std::set<Index> trusted_;
  std::vector<Index> with_skips_;
};

}  // namespace ddpstream::detail
