#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ddpstream/core/detail/base/linkage.hpp"
#include "ddpstream/corpus/detail/codecs.hpp"
#include "ddpstream/io/shard_index.hpp"

// Shards whose samples follow each other as bytes, such as tar files and text. A plain file is cut
// into blocks at its samples' starts. A compressed one cannot seek, so it is one block.
namespace ddpstream::detail {

/// Returns false if a local file is no longer as it was listed.
inline bool read_range(const ListedFile& file, Index offset, std::span<std::byte> out) {
  if (is_uri(file.path)) {
    storage_of(file.path).read_at(file.path, file.size, offset, out);
    return true;
  }
  const Descriptor opened = open_path(file.path, O_RDONLY, file.path);
  return read_all(opened, offset, out, file.path) && listed_file(file.path).stamp == file.stamp;
}

/// All of a shard, decompressed if it needs that.
struct WholeShard {
  Content content;
  bool was_compressed = false;

  /// `expected` is its decompressed size, or 0 if that is unknown.
  DDPSTREAM_LAZY
  WholeShard(const ShardIndex& index, const ListedFile& file, Index expected)
      : content{is_uri(file.path) ? download(index, file) : Content::of(Mapping{file.path})} {
    const char* codec = codec_of(content.bytes);
    if (codec == nullptr) return;
    // Growing would copy, and memory that is reserved and never written costs nothing.
    Spool plain =
        index.spool(expected > 0 ? expected : std::min(5 * file.size, index.largest_in_memory()));
    storage_of(file.path).decompress(codec, content.bytes, file.path,
                                     [&](std::string_view bytes) { plain.append(bytes); });
    content = plain.finish();
    was_compressed = true;
  }

 private:
  DDPSTREAM_LAZY
  static Content download(const ShardIndex& index, const ListedFile& file) {
    Spool all = index.spool(file.size);
    std::string piece;
    for (Index offset = 0; offset < file.size; offset += length(piece)) {
      piece.resize(
          to_size(std::min({file.size - offset, index.largest_in_memory(), Index{8} << 20})));
      read_range(file, offset, view_bytes(piece));
      all.append(piece);
    }
    return all.finish();
  }
};

/// A `BlockRecord::detail` has this bit if its shard is compressed, and the format's own above it.
inline constexpr Index compressed_bit = 1;

inline std::uint64_t checksum_if_remote(const ListedFile& file, std::string_view bytes) {
  return is_uri(file.path) ? checksum(view_bytes(bytes)) : 0;
}

template <class Block>
CountedBlocks count_byte_shard(const ShardIndex& index, std::size_t shard) {
  const ListedFile& file = index.files()[shard];
  const WholeShard whole{index, file, 0};
  const std::string_view bytes = whole.content.bytes;
  const Index block_bytes = Block::block_bytes(length(bytes));
  std::vector<BlockRecord> blocks;
  const Index detail = Block::for_each_start(bytes, file.path, [&](Index start) {
    if (blocks.empty() || (!whole.was_compressed && start - blocks.back().offset >= block_bytes)) {
      check_interrupt();
      blocks.push_back({.offset = start});
    }
    ++blocks.back().samples;
  });
  for (std::size_t next = 1; BlockRecord& block : blocks) {
    const Index end = next < blocks.size() ? blocks[next++].offset : length(bytes);
    block.bytes = end - block.offset;
    const std::string_view own = bytes.substr(to_size(block.offset), to_size(block.bytes));
    const std::string_view prefix = own.substr(0, 1024);
    block.hash = checksum(view_bytes(prefix));
    block.checksum = checksum_if_remote(file, own);
    block.detail = (detail << 1U) | (whole.was_compressed ? compressed_bit : 0);
  }
  return {std::move(blocks)};
}

template <class Block>
Block load_byte_block(const ShardIndex& index, std::size_t number) {
  const BlockRecord& record = index.records()[number];
  const ListedFile& file = index.files()[to_size(record.shard)];
  const auto require = [&](bool unchanged) {
    if (!unchanged) index.fail_changed(record.shard);
  };
  Content content;
  if ((record.detail & compressed_bit) != 0) {
    require(is_uri(file.path) || listed_file(file.path).stamp == file.stamp);
    content = WholeShard{index, file, record.offset + record.bytes}.content;
    require(length(content.bytes) == record.offset + record.bytes);
    content.bytes.remove_prefix(to_size(record.offset));
  } else {
    const auto memory =
        std::make_shared_for_overwrite<char[]>(to_size(record.bytes));  // NOLINT(*-c-arrays)
    require(read_range(file, record.offset, view_bytes(memory.get(), to_size(record.bytes))));
    content = {{memory.get(), to_size(record.bytes)}, memory};
  }
  require(checksum_if_remote(file, content.bytes) == record.checksum);
  Block block{std::move(content), file.path, record.detail >> 1U};
  require(length(block) == record.samples);
  return block;
}

/// Besides its samples, a `Block` has:
///
/// - `format`, a name, and `block_bytes(shard)`, its size in a shard of so many bytes;
/// - `for_each_start(bytes, name, add)`, which checks a whole shard, calls `add` with the offset of
///   each sample, and returns a number;
/// - a constructor from some samples' bytes, the shard's name and that number.
template <class Block>
Shared<const ShardStore<Block>> open_byte_shards(std::vector<ListedFile> files,
                                                 const ShardOptions& options) {
  const auto index = share<const ShardIndex>(std::move(files), hash_bytes(Block::format), options,
                                             count_byte_shard<Block>);
  return index->template store<Block>(
      [index](std::size_t number) { return load_byte_block<Block>(*index, number); });
}

}  // namespace ddpstream::detail
