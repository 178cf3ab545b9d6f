#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ddpstream/core/detail/run/description.hpp"
#include "ddpstream/core/pipeline.hpp"
#include "ddpstream/ddp/world.hpp"
#include "ddpstream/tensor/detail/digest.hpp"
#include "ddpstream/train/checkpoint.hpp"

// Checks that all ranks run the same job, each on different data.
namespace ddpstream {

/// The properties that determine a pipeline's samples and their order, under keys that begin with
/// `role`. They do not depend on the world size, the batch size or the workers.
template <class Node, detail::Marks M>
Metadata identity_of(const Pipeline<Node, M>& pipeline, const std::string& role) {
  const detail::Identity own = detail::description_of(pipeline.node()).identity();
  Metadata description;
  for (const char* part : {"data", "stages"}) description[role + " " + part] = own.parts().at(part);
  if (pipeline.plan().contiguous) description[role + " shard"] = "contiguous";
  if constexpr (Pipeline<Node, M>::indexed) {
    // The length of a Mix with named sources may change at a resume.
    if (!own.parts().contains(detail::weights_part))
      description[role + " samples"] = std::to_string(pipeline.samples());
  }
  return description;
}

/// The type and shape of each of a model's weights.
Metadata identity_of(const torch::nn::Module& model);

/// Throws on every rank, naming the difference, unless all pass the same description.
void require_agreement(const World& world, const Metadata& description);

/// Detects ranks that receive identical batches, whatever the source. `add` the first batches of an
/// epoch, and have every rank call `check` at the same step.
///
/// It hashes numbers, strings, tensors, ranges, tuples and aggregates of up to six members. Batches
/// that hold anything else always pass, as do batches that never change.
class BatchAudit {
 public:
  static constexpr Index batches = detail::audited_batches;  ///< `add` ignores any further batches.

  void add(const auto& batch, Index samples) {
    if (seen_ == batches) return;
    const detail::Digest digest = detail::digest(batch);
    const auto at = detail::to_size(2 * seen_++);
    record_[at] = digest.complete ? samples : 0;
    record_[at + 1] = static_cast<std::int64_t>(digest.hash);
  }

  void check(const World& world) const;

 private:
  std::vector<std::int64_t> record_ = std::vector<std::int64_t>(2 * batches);  // Size, hash, ...
  Index seen_ = 0;
};

}  // namespace ddpstream

#ifndef DDPSTREAM_COMPILED
#include "ddpstream/train/impl/audit.hpp"
#endif
