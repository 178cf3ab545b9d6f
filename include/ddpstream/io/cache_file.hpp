#pragma once

#include <algorithm>
#include <filesystem>
#include <optional>
#include <ranges>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <unistd.h>

#include "ddpstream/core/detail/base/interrupt.hpp"
#include "ddpstream/core/detail/base/linkage.hpp"
#include "ddpstream/core/detail/base/mappable.hpp"
#include "ddpstream/io/cache_format.hpp"
#include "ddpstream/io/mapping.hpp"
#include "ddpstream/io/posix.hpp"
#include "ddpstream/io/storage.hpp"

namespace ddpstream::detail {

/// An open cache file, local or remote. Threads may read and write different parts concurrently.
///
/// Every read verifies the section's checksum. That replaces `fsync`: a file with holes after a
/// power cut is rejected like any other corrupt file.
class CacheFile {
 public:
  static constexpr Index worth_mapping = 1 << 20;

  /// The file is either empty, to be written, or complete. `path` is used in messages.
  CacheFile(std::filesystem::path path, std::uint64_t version, Descriptor descriptor)
      : path_{std::move(path)}, version_{version}, descriptor_{std::move(descriptor)} {}

  /// Returns nullopt if the file is missing, incomplete or of another version.
  DDPSTREAM_LAZY
  static std::optional<CacheFile> open(const std::filesystem::path& path, std::uint64_t version) {
    CacheFile file{path, version, Descriptor{}};
    if (is_uri(path.native())) {
      file.size_ = size_of_file(path).value_or(0);
    } else {
      file.descriptor_ =
          Descriptor{::open(path.c_str(), O_RDONLY | O_CLOEXEC)};  // NOLINT(*-vararg)
      file.size_ = lseek(file.descriptor_.get(), 0, SEEK_END);
    }
    auto sections = read_directory(
        file.size_, version, [&](Index at, std::span<std::byte> out) { file.read_at(at, out); });
    if (!sections) return std::nullopt;
    file.sections_ = std::move(*sections);
    return file;
  }

  /// Writes scratch data, which belongs to no section and has no checksum.
  void write_at(Index offset, std::span<const std::byte> bytes) const {
    check_interrupt();
    for (ssize_t done = 0; !bytes.empty(); bytes = bytes.subspan(to_size(done)), offset += done) {
      done = pwrite(descriptor_.get(), bytes.data(), bytes.size(), offset);
      if (done < 0 && errno == EINTR) done = 0;
      if (done >= 0) continue;
      fail({"cannot write ", path_.native(), ": ", std::generic_category().message(errno),
            "; give the cache another folder, or the table more memory"});
    }
  }

  void read_at(Index offset, std::span<std::byte> bytes) const {
    if (is_remote() && !bytes.empty())
      return storage_of(path_).read_at(path_, size_, offset, bytes);
    if (!read_all(descriptor_, offset, bytes, path_.native())) fail_corrupt();
  }

  /// Discards the scratch data. Call it before writing any section.
  void clear() const { checked(ftruncate(descriptor_.get(), 0), path_.native()); }

  /// Sets the number of sections, so that threads can then write them concurrently.
  DDPSTREAM_LAZY
  void expect(std::size_t sections) { sections_.resize(sections); }

  void write(std::size_t section, Index offset, std::span<const std::byte> bytes) {
    write_at(offset, bytes);
    sections_.at(section) = {.offset = offset, .size = length(bytes), .checksum = checksum(bytes)};
  }

  /// Adds one section per part: a trivially copyable value, or a vector or string of such values.
  void append(const auto&... parts) { (append_bytes(view_bytes(parts)), ...); }

  void finish() const {
    Index end = lseek(descriptor_.get(), 0, SEEK_END);
    for (const Section& section : sections_) end = std::max(end, section.offset + section.size);
    const auto directory = view_bytes(sections_);
    const Trailer trailer = Trailer::of(sections_, version_);
    write_at(end, directory);
    write_at(end + length(directory), view_bytes(trailer));
  }

  void read(std::size_t section, std::span<std::byte> bytes) const {
    if (section >= sections_.size() || sections_[section].size != length(bytes)) fail_corrupt();
    read_at(sections_[section].offset, bytes);
    if (checksum(bytes) != sections_[section].checksum) fail_corrupt();
  }

  /// Reads what `append` wrote, from the section `first` on.
  void load(std::size_t first, auto&... parts) const { (load_part(first++, parts), ...); }

  [[nodiscard]] std::size_t sections() const { return sections_.size(); }
  [[nodiscard]] Index size() const { return size_; }
  [[nodiscard]] Mapping map() const { return {descriptor_, path_.native()}; }

  /// Frees the descriptor. After that, only `find` can read the file.
  void close() { descriptor_ = Descriptor{}; }

  /// Verifies a section of the mapped file and returns a pointer to it.
  template <class T>
  [[nodiscard]] const T* find(std::size_t number, const Mapping& mapped) const {
    const Section& section = sections_.at(number);
    const auto bytes = view_bytes(mapped.bytes().data() + section.offset, to_size(section.size));
    if (checksum(bytes) != section.checksum) fail_corrupt();
    return reinterpret_cast<const T*>(bytes.data());  // NOLINT(*-reinterpret-cast)
  }

 private:
  [[nodiscard]] bool is_remote() const { return descriptor_.get() < 0; }

  /// The section is aligned, so that it can be mapped.
  DDPSTREAM_LAZY
  void append_bytes(std::span<const std::byte> bytes) {
    const Index offset =
        sections_.empty() ? 0 : pieces_in(sections_.back().offset + sections_.back().size, 8) * 8;
    sections_.emplace_back();
    write(sections_.size() - 1, offset, bytes);
  }

  template <class T>
  void load_part(std::size_t section, T& part) const {
    if (section >= sections_.size()) fail_corrupt();
    if constexpr (std::ranges::contiguous_range<T>)
      part.resize(to_size(sections_[section].size) / sizeof(part[0]));
    read(section, view_bytes(part));
  }

  template <class T>
  void load_part(std::size_t section, Mappable<T>& part) const {
    part = {};
    if (section >= sections_.size() || sections_[section].size < worth_mapping || is_remote())
      return load_part(section, part.own());
    const auto mapping = share<const Mapping>(map());
    part.adopt({find<T>(section, *mapping), to_size(sections_[section].size) / sizeof(T)},
               mapping.owner);
  }

  [[noreturn]] void fail_corrupt() const {
    remove_file(path_);
    fail({path_.native(),
          ": this file of the cache was damaged, and has been removed; start again"});
  }

  std::filesystem::path path_;
  std::uint64_t version_;
  Descriptor descriptor_;
  Index size_ = 0;  // Set only by `open`.
  std::vector<Section> sections_;
};

}  // namespace ddpstream::detail
