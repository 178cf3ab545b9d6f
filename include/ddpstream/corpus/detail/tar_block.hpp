#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "ddpstream/core/detail/base/linkage.hpp"
#include "ddpstream/corpus/detail/byte_shards.hpp"
#include "ddpstream/corpus/detail/tar_reader.hpp"
#include "ddpstream/corpus/tar_sample.hpp"
#include "ddpstream/io/paths.hpp"

namespace ddpstream::detail {

/// Some samples of a tar file, grouped as WebDataset does. It is a `Block` of `open_byte_shards`.
DDPSTREAM_LAZY
class TarBlock {
 public:
  struct Member {
    std::string extension;
    std::string_view data;
  };

  static constexpr std::string_view format = "tar";

  static constexpr bool is_small = true;

  /// Large shards have larger blocks, which need fewer requests.
  static Index block_bytes(Index shard) {
    return std::clamp<Index>(shard >> 9U, 16 << 10, 1 << 20);
  }

  static Index for_each_start(std::string_view bytes, const std::string& name, const auto& add) {
    const TarBlock all{{bytes, {}}, name, 0, true};
    if (!all.has_ended_)
      fail({name, ": the tar archive has no end marker; it is truncated, so copy it again"});
    if (all.size() == 0 && all.has_bare_names_)
      fail({name, ": no member has an extension, so there is no sample; name them as in 0007.jpg"});
    std::unordered_map<std::string_view, std::size_t> first_with_key;
    for (std::size_t i = 0; i < all.size(); ++i) {
      const std::size_t first = first_with_key.try_emplace(all.key(i), i).first->second;
      if (all.members(first)[0].extension != all.members(i)[0].extension) {
        fail({name, ": the members of the sample ", all.key(i), " are not next to each other; ",
              "write the archive with tar --sort=name"});
      }
      add(all.samples_[i].start);
    }
    return 0;
  }

  TarBlock(Content content, const std::string& name, Index /*detail*/, bool is_whole_file = false)
      : content_{std::move(content)}, url_{name} {
    TarReader reader{content_.bytes, name, is_whole_file};
    while (const auto member = reader.next()) add(*member);
    has_ended_ = reader.has_ended();
  }

  [[nodiscard]] std::size_t size() const { return samples_.size(); }
  [[nodiscard]] const std::string& url() const { return url_; }
  [[nodiscard]] const std::string& key(std::size_t i) const { return samples_[i].key; }

  [[nodiscard]] std::span<const Member> members(std::size_t i) const {
    return std::span{members_}.subspan(samples_[i].first, samples_[i].count);
  }

  TarSample operator[](std::size_t i) const {
    TarSample sample{key(i), url_, {}};
    for (const auto& [extension, data] : members(i)) sample.members.emplace(extension, data);
    return sample;
  }

 private:
  struct Sample {
    std::string key;
    Index start = 0;
    std::size_t first = 0;  // In `members_`.
    std::size_t count = 0;
  };

  /// Skips hidden files, such as macOS's `._7.jpg`, and WebDataset's `__meta__` files and folders.
  void add(const TarReader::Member& member) {
    const std::string_view top = member.name.substr(0, member.name.find('/'));
    const std::string_view base = name_of(member.name);
    if (base.starts_with('.') || (top.starts_with("__") && top.ends_with("__"))) return;
    const std::size_t dot = base.find('.');
    has_bare_names_ |= dot == std::string_view::npos;
    if (dot == std::string_view::npos) return;

    const std::string_view key = member.name.substr(0, member.name.size() - base.size() + dot);
    if (samples_.empty() || samples_.back().key != key)
      samples_.push_back({std::string{key}, member.start, members_.size()});
    std::string extension = lowered(base.substr(dot + 1));
    if (std::ranges::contains(members(size() - 1), extension, &Member::extension))
      fail({url_, ": the archive has ", member.name,
            " twice in a row; give each sample a key of its own"});
    if (++samples_.back().count > most_members)
      fail({url_, ": the sample ", key, " has more than ", most_members,
            " members; a key ends at the first dot of a file's name, so use no dot within it"});
    members_.push_back({std::move(extension), member.data});
  }

  static constexpr std::size_t most_members = 4096;

  Content content_;
  std::string url_;
  std::vector<Sample> samples_;
  std::vector<Member> members_;
  bool has_ended_ = false;
  bool has_bare_names_ = false;
};

}  // namespace ddpstream::detail
