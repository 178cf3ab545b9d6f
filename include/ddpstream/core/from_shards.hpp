#pragma once

#include <algorithm>
#include <concepts>
#include <filesystem>
#include <functional>
#include <ranges>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "ddpstream/core/detail/base/parallel.hpp"
#include "ddpstream/core/detail/run/shard_store.hpp"
#include "ddpstream/core/pipeline.hpp"

namespace ddpstream {

struct FromShardsOptions {
  /// The number of samples in each shard. Without them, every shard is loaded once to count it.
  std::vector<Index> sizes{};

  /// The most that loaded shards may take in this process. A shard counts for the size of its file.
  Bytes memory = "1G";

  /// The threads that call `load` at a time. The default, 0, is one for each core, up to 8.
  Index threads = 0;
};

namespace detail {

/// A hash of names without the folder that they share, so that the data may be moved.
inline std::uint64_t hash_of_names(const std::vector<std::string>& names) {
  std::string_view common = names.at(0);
  for (const std::string& name : names)
    common = {common.begin(), std::ranges::mismatch(common, name).in1};
  std::uint64_t state = 0;
  for (const std::string_view name : names)
    state = hash_step(state, hash_bytes(name.substr(common.rfind('/') + 1)));
  return state;
}

/// A store in which each shard is one block. `load(i)` gives the shard with the `i`-th name.
template <class Block>
Shared<const ShardStore<Block>> whole_shards(std::vector<std::string> names,
                                             std::function<Block(std::size_t)> load,
                                             FromShardsOptions options) {
  if (names.empty()) fail({"the list of shards is empty; check the pattern that made it"});
  const Index threads = threads_or_default(options.threads);
  std::vector<Index> footprints(names.size());
  for (std::size_t i = 0; i < names.size(); ++i) {
    std::error_code no_file;
    const auto bytes = static_cast<Index>(std::filesystem::file_size(names[i], no_file));
    footprints[i] = no_file ? 1 : bytes + 1;
  }
  std::vector<Index>& sizes = options.sizes;
  if (sizes.empty()) {
    sizes.resize(names.size());
    const Index fitting = options.memory.count() / sum_of_largest(footprints, 1);
    parallel_for("counting the samples of the shards", names.size(),
                 std::clamp<Index>(fitting, 1, threads),
                 [&](std::size_t i) { sizes[i] = length(load(i)); });
  }
  if (sizes.size() != names.size())
    fail({"there are ", names.size(), " shards and ", sizes.size(), " sizes; give each one"});

  std::uint64_t fingerprint = hash_of_names(names);
  std::vector<ShardLayout::Block> blocks;
  std::vector<Index> used;
  const auto load_checked = [load, sizes, names](std::size_t shard) {
    Block block = load(shard);
    if (length(block) == sizes[shard]) return block;
    fail({names[shard], ": the shard has ", length(block), " samples, and ", sizes[shard],
          " were expected; correct its size if you gave that, or start again if it has changed"});
  };
  for (std::size_t i = 0; i < names.size(); ++i) {
    fingerprint =
        hash_words(fingerprint, at_least(0, "the size of a shard", sizes[i]), footprints[i]);
    if (sizes[i] == 0) {
      load_checked(i);  // No epoch would.
      continue;
    }
    blocks.push_back({.shard = static_cast<Index>(i), .samples = sizes[i]});
    used.push_back(footprints[i]);
  }
  const auto checked = [load_checked, blocks](std::size_t number) {
    return load_checked(to_size(blocks[number].shard));
  };
  return share<const ShardStore<Block>>(
      ShardLayout{blocks, std::move(names)},
      typename ShardStore<Block>::Settings{std::move(used), options.memory, threads, fingerprint,
                                           checked});
}

template <class T>
std::string shard_name([[maybe_unused]] const T& shard, [[maybe_unused]] std::size_t number) {
  if constexpr (std::convertible_to<T, std::filesystem::path>) {
    return std::filesystem::path{shard}.string();
  } else {
    return join({"shard ", number});
  }
}

}  // namespace detail

/// Starts an indexed pipeline from a list of shards, such as paths. `load(shard)` returns a shard's
/// samples as a `std::vector`, or anything else with `size()` and `[i]`. Threads call it
/// concurrently, ahead of the samples' use, and it must give the same samples each time.
template <std::ranges::input_range Shards, class Load>
auto from_shards(Shards&& shards, Load load, FromShardsOptions options = {}) {
  using Item = std::ranges::range_value_t<Shards>;
  using Block = std::remove_cvref_t<std::invoke_result_t<const Load&, const Item&>>;
  std::vector<Item> items;
  std::vector<std::string> names;
  for (const Item& shard : std::forward<Shards>(shards)) {
    names.push_back(detail::shard_name(shard, items.size()));
    items.push_back(shard);
  }
  const std::function<Block(std::size_t)> by_number =
      [items = std::move(items), load = std::move(load)](std::size_t i) { return load(items[i]); };
  return Pipeline{detail::LazyNode<detail::ShardSequence<Block>>{[=] {
    return detail::ShardSequence<Block>{detail::whole_shards(names, by_number, options)};
  }}};
}

}  // namespace ddpstream
