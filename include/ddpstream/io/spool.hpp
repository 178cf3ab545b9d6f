#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "ddpstream/core/detail/base/linkage.hpp"
#include "ddpstream/io/cache_folder.hpp"
#include "ddpstream/io/mapping.hpp"

namespace ddpstream::detail {

/// Bytes, and whatever holds them.
struct Content {
  std::string_view bytes;
  std::shared_ptr<const void> owner;

  DDPSTREAM_LAZY
  static Content of(Mapping mapping) {
    const auto held = std::make_shared<const Mapping>(std::move(mapping));
    return {held->bytes(), held};
  }
};

/// Collects bytes in memory, or beyond a limit in a temporary file, which it then maps.
class Spool {
 public:
  /// `expected` is about the final size.
  Spool(const CacheFolder& folder, Index limit, Index expected)
      : folder_{&folder}, limit_{expected > limit ? 0 : limit} {
    memory_.reserve(to_size(std::min(expected, limit_)));
  }

  void append(std::string_view bytes) {
    check_interrupt();
    if (file_.get() < 0 && length(memory_) + length(bytes) <= limit_) {
      memory_ += bytes;
      return;
    }
    if (file_.get() < 0) file_ = folder_->temporary_file();
    if (write_all(file_.get(), std::exchange(memory_, {})) && write_all(file_.get(), bytes)) return;
    fail({"cannot write a shard into ", folder_->root().native(), ": ",
          std::generic_category().message(errno),
          "; give the cache another folder, or the source more memory"});
  }

  DDPSTREAM_LAZY
  [[nodiscard]] Content finish() {
    if (file_.get() >= 0) return Content::of({file_, folder_->root().native()});
    const auto held = std::make_shared<const std::string>(std::move(memory_));
    return {*held, held};
  }

 private:
  const CacheFolder* folder_;
  Index limit_;
  std::string memory_;
  Descriptor file_;
};

}  // namespace ddpstream::detail
