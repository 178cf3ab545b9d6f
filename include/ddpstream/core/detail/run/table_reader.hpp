#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "ddpstream/core/detail/base/linkage.hpp"
#include "ddpstream/core/detail/base/shared.hpp"
#include "ddpstream/core/detail/run/description.hpp"

// The checks that a pipeline's tables must pass before their samples become batches.
namespace ddpstream::detail {

/// Stands for one loader: a Python `Loader`, or a C++ pipeline with `ToArrays` or `ToTensor`.
/// Loaders that are alive together probably feed one model, so their tables must agree.
class TableReader {
 public:
  /// Call it before each pass. With `measures`, the loader has `Normalize` with no argument.
  DDPSTREAM_LAZY
  void begin(const Description& description, bool measures) {
    auto own = std::make_shared<Entry>(Entry{.serial = serial_, .measures = measures});
    for (const auto& table : description.tables) own->tables.push_back(table());
    for (const auto& table : own->tables) table->require_clean();
    if (own->tables.empty()) return;

    // A comparison may read rows, so it runs without the lock.
    std::vector<std::shared_ptr<const Entry>> others{own};
    {
      const std::scoped_lock lock{registry().mutex};
      if (entry_) return;
      std::erase_if(registry().entries, [](const auto& entry) { return entry.expired(); });
      for (const auto& entry : registry().entries) others.push_back(entry.lock());
    }
    std::erase(others, nullptr);
    for (const auto& other : others) {
      other->serial < serial_ ? compare(*other, *own) : compare(*own, *other);
    }
    const std::scoped_lock lock{registry().mutex};
    registry().entries.emplace_back(entry_ = own);
  }

 private:
  struct Entry {
    std::uint64_t serial;
    bool measures;
    std::vector<Shared<const TableInfo>> tables{};
  };

  struct Registry {
    std::mutex mutex;
    std::vector<std::weak_ptr<const Entry>> entries;  // Of the loaders that have been read.
  };

  static Registry& registry() {
    static Registry all;
    return all;
  }

  /// An entry is compared with itself too, for the sources of a `Mix`.
  static void compare(const Entry& earlier, const Entry& later) {
    for (std::size_t i = 0; i < later.tables.size(); ++i) {
      for (std::size_t k = 0; k < (&earlier == &later ? i : earlier.tables.size()); ++k)
        later.tables[i]->require_same_encoding(*earlier.tables[k],
                                               earlier.measures && later.measures);
    }
  }

  std::uint64_t serial_ = next_serial();
  std::shared_ptr<const Entry> entry_;
};

/// What `Normalize` applies to a pipeline's batches. It was `given` that, or nothing.
DDPSTREAM_LAZY
Normalization normalization_for(const Description& description, std::optional<Normalization> given,
                                bool has_late_split) {
  if (!given && description.tables.size() != 1) {
    fail(
        {"Normalize measures by itself only in a pipeline of one table; give it the result of "
         "measure"});
  }
  for (const auto& table : description.tables)
    given = table()->normalization(given, has_late_split);
  return given.value_or(Normalization{});
}

}  // namespace ddpstream::detail
