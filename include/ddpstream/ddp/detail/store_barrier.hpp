#pragma once

#include <algorithm>
#include <chrono>
#include <iterator>
#include <random>
#include <set>
#include <sstream>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include <torch/csrc/distributed/c10d/PrefixStore.hpp>

#include "ddpstream/core/error.hpp"
#include "ddpstream/core/shard.hpp"

// Barriers on a c10d store, which can name the ranks that did not arrive.
namespace ddpstream::detail {

using StorePointer = c10::intrusive_ptr<c10d::Store>;
using Deadline = std::chrono::steady_clock::time_point;

/// Polls `holds()` with exponential backoff. Returns false if the deadline passes first.
inline bool poll_until(Deadline deadline, const auto& holds) {
  for (std::chrono::milliseconds pause{1}; !holds();
       pause = std::min(2 * pause, std::chrono::milliseconds{100})) {
    if (std::chrono::steady_clock::now() >= deadline) return false;
    std::this_thread::sleep_for(pause);
  }
  return true;
}

inline void add_word(c10d::Store& store, const std::string& key, const std::string& word) {
  const std::string spaced = word + " ";
  store.append(key, {spaced.begin(), spaced.end()});
}

inline std::set<std::string> words_in(c10d::Store& store, const std::string& key) {
  std::istringstream text{store.get_to_str(key)};
  return {std::istream_iterator<std::string>{text}, {}};
}

/// Waits for all ranks at the barrier `name`, calling `meanwhile` at each poll. Returns an empty
/// string, or the ranks that missed the deadline: "rank 3" or "ranks 2, 3".
inline std::string store_barrier(c10d::Store& store, const std::string& name, Shard shard,
                                 Deadline deadline, const auto& meanwhile) {
  add_word(store, name + "/ranks", std::to_string(shard.rank()));
  store.add(name + "/count", 1);
  const auto all_arrived = [&] {
    meanwhile();
    return store.add(name + "/count", 0) >= shard.world_size();
  };
  if (poll_until(deadline, all_arrived)) return {};
  const std::set<std::string> present = words_in(store, name + "/ranks");
  std::vector<Index> absent;
  for (Index rank = 0; rank < shard.world_size(); ++rank) {
    if (!present.contains(std::to_string(rank))) absent.push_back(rank);
  }
  if (absent.empty()) return {};
  return (absent.size() == 1 ? "rank " : "ranks ") + listed(absent);
}

/// One attempt at a job, with a prefix of the store that no other attempt uses.
struct JobAttempt {
  StorePointer store;
  std::string absent;  ///< As returned by `store_barrier`.

  /// torchrun keeps its store when it restarts the ranks, and its agents' restart counts may
  /// differ. So rank 0 picks a random prefix, and sends it to each rank under a random key that the
  /// rank has just registered, which no earlier attempt can have set.
  static JobAttempt enter(const StorePointer& whole, Shard shard, Deadline deadline) {
    std::random_device random;
    std::string name = join({"ddpstream/", random(), "-", random(), "-", shard.rank()});
    const std::string requests = "ddpstream/askers";
    add_word(*whole, requests, name);
    if (shard.rank() > 0) {
      if (!poll_until(deadline, [&] { return whole->check({name}); }))
        return {.store = {}, .absent = "rank 0"};
      name = whole->get_to_str(name);
    }
    std::set<std::string> answered;
    const auto answer = [&] {
      if (shard.rank() > 0) return;
      for (const std::string& request : words_in(*whole, requests)) {
        if (answered.insert(request).second) whole->set(request, name);
      }
    };
    StorePointer own = c10::make_intrusive<c10d::PrefixStore>(name, whole);
    std::string absent = store_barrier(*own, "arrived", shard, deadline, answer);
    return {.store = std::move(own), .absent = std::move(absent)};
  }
};

}  // namespace ddpstream::detail
