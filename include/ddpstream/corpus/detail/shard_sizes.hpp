#pragma once

#include <algorithm>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "ddpstream/core/detail/base/linkage.hpp"
#include "ddpstream/io/shard_index.hpp"

namespace ddpstream::detail {

/// The number of samples in each of a user's local files.
DDPSTREAM_LAZY
std::vector<Index> cached_sizes(const std::vector<std::string>& paths, std::string_view version,
                                ShardOptions options,
                                const std::function<Index(std::size_t)>& count) {
  if (paths.empty()) return {};
  std::vector<ListedFile> files;
  Index largest = 0;
  for (const std::string& path : paths) {
    files.push_back(listed_file(path));
    largest = std::max(largest, files.back().size);
  }
  options.threads = std::clamp<Index>(options.memory.count() / (largest + 1), 1,
                                      threads_or_default(options.threads));
  const ShardIndex index{files, hash_words(hash_bytes(version), 0), options,
                         [&](const ShardIndex& /*index*/, std::size_t i) {
                           return CountedBlocks{{{.samples = count(i)}}};
                         }};
  std::vector<Index> sizes;
  // Nothing would ever load an empty shard, and so notice that its count is out of date.
  for (const BlockRecord& shard : index.records())
    sizes.push_back(shard.samples > 0 ? shard.samples : count(sizes.size()));
  return sizes;
}

}  // namespace ddpstream::detail
