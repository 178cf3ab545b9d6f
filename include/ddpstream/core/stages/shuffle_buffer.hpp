#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "ddpstream/core/detail/base/hash.hpp"
#include "ddpstream/core/detail/run/channel.hpp"
#include "ddpstream/core/random.hpp"
#include "ddpstream/core/stage.hpp"

namespace ddpstream {
namespace detail {

template <Stream S>
class BufferedStream {
 public:
  BufferedStream(S upstream, Index capacity, Random random)
      : upstream_{std::move(upstream)}, capacity_{capacity}, random_{random} {}

  std::optional<Sample<S>> next() {
    while (!drained_ && length(buffer_) < capacity_) {
      auto sample = upstream_.next();
      drained_ = !sample;
      if (sample) buffer_.push_back({.value = std::move(sample), .id = upstream_.id()});
    }
    if (buffer_.empty()) return std::nullopt;

    auto& chosen = buffer_[to_size(random_.below(length(buffer_)))];
    auto& last = buffer_.back();
    std::optional<Sample<S>> sample = std::move(chosen.value);
    id_ = std::exchange(chosen.id, last.id);
    // Emplacing asks less of a sample than assigning: a std::map's pairs cannot be assigned.
    if (&chosen != &last && last.value) chosen.value.emplace(std::move(*last.value));
    buffer_.pop_back();
    return sample;
  }

  [[nodiscard]] SampleId id() const { return id_; }

 private:
  S upstream_;
  Index capacity_;
  Random random_;
  std::vector<Message<Sample<S>>> buffer_;
  SampleId id_ = 0;
  bool drained_ = false;
};

}  // namespace detail

/// Shuffles a stream by holding `size` samples and giving out a random one at a time, in a new
/// order for every epoch. After `WorkerShard`, each worker has a buffer of that size.
class ShuffleBuffer : public Stage {
 public:
  ShuffleBuffer(std::integral auto seed, std::integral auto size)
      : seed_{static_cast<std::uint64_t>(seed)},
        size_{detail::at_least(1, "the size of a shuffle buffer", size)} {}

  static constexpr detail::Transition transition(detail::Facts /*p*/) {
    return {.rules = {detail::Rule::on_samples},
            .input = detail::Input::stream,
            .added = detail::Marks::varies | detail::Marks::shuffled};
  }

  template <Stream S>
  auto open(S upstream, const Context& context) const {
    // The rank stays out of the seed: ahead of RankShard, all ranks must agree on the order.
    const Random random{detail::hash_words(seed_, context.epoch, context.worker)};
    return detail::BufferedStream<S>{std::move(upstream), size_, random};
  }

  [[nodiscard]] std::string describe() const {
    return detail::join({"ShuffleBuffer seed ", seed_, " size ", size_});
  }

 private:
  std::uint64_t seed_;
  Index size_;
};

template <class P>
inline constexpr bool detail::dangles<P, ShuffleBuffer> = detail::CannotBeHeld<P>;

}  // namespace ddpstream
