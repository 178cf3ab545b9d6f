#pragma once

#include <string>
#include <utility>
#include <vector>

#include "ddpstream/core/any_sequence.hpp"
#include "ddpstream/core/detail/run/nodes.hpp"
#include "ddpstream/core/pipeline.hpp"
#include "ddpstream/corpus/detail/corpus.hpp"
#include "ddpstream/corpus/detail/line_block.hpp"
#include "ddpstream/corpus/detail/shard_sizes.hpp"
#include "ddpstream/corpus/detail/tar_block.hpp"
#include "ddpstream/corpus/detail/text_file.hpp"
#include "ddpstream/corpus/detail/token_file.hpp"
#include "ddpstream/io/locations.hpp"

// These functions are templates so that only a program which calls one compiles it.
namespace ddpstream {
namespace detail {

/// Either of the two sequences that `lines` may open.
template <class T>
class DescribedSequence : public AnySequence<T> {
 public:
  template <class S>
    requires(!std::same_as<S, DescribedSequence>)
  explicit DescribedSequence(const S& sequence)
      : AnySequence<T>{sequence}, description_{sequence.describe()} {}

  [[nodiscard]] Description describe() const { return description_; }

 private:
  Description description_;
};

}  // namespace detail

/// Starts a pipeline of `Document`s from Megatron's `.bin` and `.idx`, or from the flat files of
/// llm.c and nanoGPT. The files are mapped. One that changes while it is in use is an error.
template <class File = detail::TokenFile>
auto tokens(Locations files, TokenOptions options = {}) {
  using Opened = detail::Corpus<File>;
  return Pipeline{
      detail::LazyNode<Opened>{[places = std::move(files.list), own = std::move(options)] {
        return Opened{File::find(places), own};
      }}};
}

/// Starts a pipeline from the lines of text or JSONL, each a `std::string` without its line break.
/// Blank ones are left out. With the table layer, the files may be compressed and at a URI.
template <class File = detail::TextFile, class Block = detail::LineBlock>
auto lines(Locations files, ShardOptions options = {}) {
  using Opened = detail::DescribedSequence<Sample<detail::Corpus<File>>>;
  return Pipeline{
      detail::LazyNode<Opened>{[places = std::move(files.list), own = std::move(options)] {
        const std::vector<detail::ListedFile> found = detail::find_files(places);
        if (detail::can_be_mapped(found)) return Opened{detail::Corpus<File>{found, own}};
        return Opened{detail::ShardSequence{detail::open_byte_shards<Block>(found, own)}};
      }}};
}

/// Starts a pipeline of `TarSample`s from shards in WebDataset's layout, such as
/// `train-{0000..1023}.tar`. With the table layer, they may be compressed and at a URI.
template <class Block = detail::TarBlock<>>
auto tar(Locations files, ShardOptions options = {}) {
  return Pipeline{detail::LazyNode<detail::ShardSequence<Block>>{[places = std::move(files.list),
                                                                  own = std::move(options)] {
    return detail::ShardSequence{detail::open_byte_shards<Block>(detail::find_files(places), own)};
  }}};
}

/// The `sizes` for `from_shards`, counted once for a job and kept in the cache. The counts are made
/// again if a file or `version` changes, so give another `version` when you change `load`.
template <class Load>
std::vector<Index> shard_sizes(const Locations& files, const Load& load, std::string_view version,
                               const ShardOptions& options = {}) {
  return detail::cached_sizes(files.list, version, options,
                              [&](std::size_t i) { return detail::length(load(files.list[i])); });
}

}  // namespace ddpstream
