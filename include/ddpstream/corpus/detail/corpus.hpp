#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <filesystem>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ddpstream/core/concepts.hpp"
#include "ddpstream/core/detail/run/description.hpp"
#include "ddpstream/corpus/detail/file_watch.hpp"
#include "ddpstream/corpus/detail/find_files.hpp"
#include "ddpstream/io/cache.hpp"

namespace ddpstream::detail {

/// Memory-mapped files as an indexed sequence. `File` finds the start offset of each sample, and
/// decodes a sample from the bytes up to the next start.
///
/// The offsets are computed once and mapped from the cache. They run on through all files, with a
/// one-byte gap between files so that an empty sample belongs to one file. Each block's offsets,
/// and the next block's first, form one cache section, which is verified on first use.
template <class File>
class Corpus {
  static constexpr Index block_size = 8192;

 public:
  Corpus(const std::vector<ListedFile>& files, const File::Options& options)
      : state_{share<const State>(files, options)} {}

  [[nodiscard]] std::span<const Index> edges() const { return state_->edges; }
  [[nodiscard]] SampleId id(Index i) const { return static_cast<SampleId>(i); }

  [[nodiscard]] auto reader() const {
    return [this, watch = FileWatch{}](Index i) mutable {
      const auto [file, bytes] = state_->find(i);
      watch.check(state_->stamps, to_size(file - state_->files.data()));
      return file->sample(bytes, state_.owner);
    };
  }

  [[nodiscard]] const std::vector<FileStamp>& stamps() const { return state_->stamps; }

  [[nodiscard]] std::vector<Origin> origins(Index i) const {
    const File* file = state_->find(i).first;
    const auto earlier = std::views::iota(Index{0}, i + 1);
    const Index first = *std::ranges::partition_point(
        earlier, [&](Index k) { return state_->find(k).first != file; });
    return {{"", file->path(), i - first}};
  }

  /// The file and byte offset of sample `i`, for error messages.
  [[nodiscard]] std::string place_of(Index i) const {
    const auto [file, bytes] = state_->find(i);
    return join({file->path(), ", from byte ", bytes.begin() - file->bytes().begin()});
  }

  /// Depends on the samples' offsets and some of their bytes, and not on the files' paths.
  [[nodiscard]] Description describe() const {
    return {.data = {join({"a corpus with hash ", state_->totals.fingerprint >> 32U})}};
  }

  /// Loads `numbers` from the cache. If `name` is not cached yet, `pass()` computes them first.
  void cache_pass(const std::string& name, const auto& pass, std::vector<Index>& numbers) const {
    state_->cache.once(join({"packs-", hash_bytes(name) >> 1U}), pass, numbers);
  }

 private:
  struct State {
    State(const std::vector<ListedFile>& paths, const File::Options& options)
        : stamps{stamps_of(paths)},
          files{open_all(paths, options)},
          folder{options.cache, std::nullopt},
          cache{entry()},
          offsets{cache.file("offsets", [this](CacheFile& file) { index(file); })},
          mapped{offsets.map()},
          checked(offsets.sections()) {
      offsets.load(offsets.sections() - 1, totals);
      offsets.close();
      for (const File& file : files) bases.push_back(bases.back() + length(file.bytes()) + 1);
      while (edges.size() == 1 || edges.back() < totals.samples)
        edges.push_back(std::min(edges.back() + block_size, totals.samples));
    }

    static std::vector<FileStamp> stamps_of(const std::vector<ListedFile>& paths) {
      std::vector<FileStamp> all;
      all.reserve(paths.size());
      for (const ListedFile& file : paths) all.push_back(FileStamp::of(file.path));
      return all;
    }

    static std::vector<File> open_all(const std::vector<ListedFile>& paths,
                                      const File::Options& options) {
      std::vector<File> all;
      all.reserve(paths.size());
      for (const ListedFile& file : paths) {
        check_interrupt();
        all.emplace_back(file.path, options);
      }
      return all;
    }

    static std::uint64_t hash_of_start(std::string_view bytes) {
      return hash_bytes(bytes.substr(0, 4096));
    }

    /// A file may be rewritten within one mtime tick, so the version also hashes its first bytes.
    Cache entry() {
      std::uint64_t subject = block_size;
      std::uint64_t version = 0;
      for (const File& file : files) {
        subject = hash_words(subject, hash_bytes(std::filesystem::canonical(file.path()).native()),
                             file.settings());
        version = hash_words(version, file.version(), hash_of_start(file.bytes()));
      }
      return {folder, subject, version};
    }

    void index(CacheFile& out) const {
      Totals found;
      std::vector<Index> starts;
      Index bytes = 0;
      for (const File& file : files) bytes += length(file.bytes());
      ProgressMeter meter{join({"indexing ", files.size(), " files"}), bytes};
      const auto end_block = [&](Index next) {
        meter.advance_to(next);
        starts.push_back(next);
        out.append(starts);
        found.fingerprint = hash_words(found.fingerprint, checksum(view_bytes(starts)));
        starts.clear();
      };
      Index base = 0;
      bool lacks_eos = true;
      for (const File& file : files) {
        [[maybe_unused]] const Index before = found.samples;
        file.for_each_start([&](Index start) {
          if (length(starts) == block_size) end_block(base + start);
          if (starts.empty() || start == 0)
            found.fingerprint = hash_words(
                found.fingerprint,
                hash_of_start(file.bytes().substr(std::min(to_size(start), file.bytes().size()))));
          starts.push_back(base + start);
          ++found.samples;
        });
        base += length(file.bytes()) + 1;
        if constexpr (requires { file.lacks_eos(0); }) {
          lacks_eos = lacks_eos && file.lacks_eos(found.samples - before);
        } else {
          lacks_eos = false;
        }
      }
      if (lacks_eos && found.samples > 0) {
        fail({files[0].path(),
              ": no token is the eos that was given; check it and token_bytes, or ",
              "give -1 to make each file one document"});
      }
      end_block(base);
      out.append(found);
    }

    [[nodiscard]] std::pair<const File*, std::string_view> find(Index i) const {
      const std::size_t block = to_size(i / block_size);
      const Index* starts = checked[block].load(std::memory_order_acquire);
      if (starts == nullptr) checked[block] = starts = offsets.template find<Index>(block, mapped);
      const Index* start = starts + (i % block_size);
      const auto base = std::ranges::upper_bound(bases, *start) - 1;
      const File& file = files[to_size(base - bases.begin())];
      return {&file, file.bytes().substr(to_size(*start - *base), to_size(start[1] - *start))};
    }

    struct Totals {
      Index samples = 0;
      std::uint64_t fingerprint = 0;
    };

    std::vector<FileStamp> stamps;
    std::vector<File> files;
    CacheFolder folder;
    Cache cache;
    CacheFile offsets;
    Mapping mapped;
    mutable std::vector<std::atomic<const Index*>> checked;
    Totals totals;
    std::vector<Index> bases{0};
    std::vector<Index> edges{0};
  };

  Shared<const State> state_;
};

}  // namespace ddpstream::detail
